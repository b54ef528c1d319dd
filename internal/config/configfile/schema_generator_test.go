package configfile

import (
	"encoding/json"
	"reflect"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/document"
)

// schema is the part of JSON Schema that describes the config.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     int                `json:"minimum,omitempty"`
	Maximum     int                `json:"maximum,omitempty"`
	MaxLength   int                `json:"maxLength,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	MinItems    int                `json:"minItems,omitempty"`
	MaxItems    int                `json:"maxItems,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterned   map[string]*schema `json:"patternProperties,omitempty"`
	Values      *schema            `json:"additionalProperties,omitempty"`
	Names       *schema            `json:"propertyNames,omitempty"`
	Required    []string           `json:"required,omitempty"`
	OneOf       []*schema          `json:"oneOf,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Defs        map[string]*schema `json:"$defs,omitempty"`

	never bool // the schema that nothing matches
}

func (s *schema) MarshalJSON() ([]byte, error) {
	if s.never {
		return []byte("false"), nil
	}
	type fields schema
	return json.Marshal((*fields)(s))
}

const nameSyntax = `^[A-Za-z0-9_-]{1,64}$`

// Schema returns the config's JSON Schema, for editors. A route is at
// #/$defs/Route. It knows each key and its bounds, but not the rules between keys.
func Schema() []byte {
	text := []string{"string"}
	reference := func(key string) *schema {
		return &schema{Type: []string{"object"}, Properties: map[string]*schema{key: {Type: text}}, Required: []string{key}, Values: &schema{never: true}}
	}
	defs := definitions{
		"Duration": {Type: text, Pattern: `^(0|` + config.DurationSyntax + `)$`},
		"Rate":     {Type: text, Pattern: `^` + config.NumberSyntax + ` */ *[0-9a-zµ. ]+$`},
		"Size":     {Type: []string{"string", "integer"}, Pattern: `^` + config.SizeSyntax + `$`},
		"Reserve":  {Type: []string{"string", "integer"}, Pattern: `^` + config.NumberSyntax + ` ?%?$`},
		"Secret":   {AnyOf: []*schema{{Type: []string{"string", "number", "boolean"}}, reference("env"), reference("file")}},
		"Stdout":   {Type: []string{"object", "null"}, Values: &schema{never: true}},
	}
	root := defs.object(reflect.TypeFor[config.Config]())
	root.Dialect, root.Title, root.Defs = "https://json-schema.org/draft/2020-12/schema", "Sluice config", defs
	root.Patterned = map[string]*schema{"^" + anchorPrefix: {Description: "Ignored: a place for YAML anchors."}}
	data, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		panic(err) // the tree holds only strings and numbers
	}
	return append(data, '\n')
}

// definitions holds a schema for each named type.
type definitions map[string]*schema

func (defs definitions) of(t reflect.Type, r document.Rule) *schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.Struct && defs[t.Name()] == nil {
		defs[t.Name()] = defs.object(t)
		if f, ok := document.ShortField(t); ok {
			defs[t.Name()] = &schema{AnyOf: []*schema{defs[t.Name()], defs.of(t.Field(f.Index).Type, f.Rule)}}
		}
	}
	switch {
	case defs[t.Name()] != nil:
		return &schema{Ref: "#/$defs/" + t.Name()}
	case t == bodyType:
		return &schema{Type: []string{"object", "array", "string"}}
	case t.Kind() == reflect.Map:
		s := &schema{Type: []string{"object"}, Values: defs.of(t.Elem(), document.Rule{})}
		if r.Names {
			s.Type, s.Names = append(s.Type, "null"), &schema{Pattern: nameSyntax}
		}
		return s
	case t.Kind() == reflect.Slice:
		s := &schema{Type: []string{"array"}, Items: defs.of(t.Elem(), document.Rule{Enum: r.Enum}), MinItems: r.Min, MaxItems: r.Max}
		if standsAlone(t.Elem()) {
			return &schema{AnyOf: []*schema{s, s.Items}}
		}
		return s
	case t.Kind() == reflect.Int:
		return &schema{Type: []string{"integer"}, Minimum: r.Min, Maximum: r.Max}
	case t.Kind() == reflect.Bool:
		return &schema{Type: []string{"boolean"}}
	case r.Enum != nil && r.Template:
		return &schema{AnyOf: []*schema{{Enum: r.Enum}, {Type: []string{"string"}, Pattern: `\{\{`}}}
	case r.Enum != nil:
		return &schema{Enum: r.Enum}
	case r.Name:
		return &schema{Type: []string{"string", "integer"}, Pattern: nameSyntax}
	}
	// An editor reads an unquoted +15550100 as a number.
	return &schema{Type: []string{"string", "number"}, MaxLength: r.Max}
}

func (defs definitions) object(t reflect.Type) *schema {
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Values: &schema{never: true}}
	for _, f := range document.FieldsOf(t) {
		s.Properties[f.Key] = defs.of(t.Field(f.Index).Type, f.Rule)
		s.Properties[f.Key].Description = f.Doc
		if f.Rule.Required {
			s.Required = append(s.Required, f.Key)
		}
		if f.Rule.Kind {
			s.OneOf = append(s.OneOf, &schema{Required: []string{f.Key}})
		}
	}
	return s
}
