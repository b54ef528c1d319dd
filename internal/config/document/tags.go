package document

import (
	"reflect"
	"strconv"
	"strings"
	"sync"
)

// Field is one key of a struct, as its tags describe it.
type Field struct {
	Key   string
	Doc   string
	Index int
	Rule  Rule
}

// Rule is a parsed `rule` tag.
type Rule struct {
	Required bool
	Positive bool // a duration or size must be above zero
	Blank    bool // the text may be empty
	Name     bool // the text must be a valid name
	Names    bool // the map's keys must be valid names
	Kind     bool // exactly one of the struct's fields with this rule is set
	Operator bool // not for a route made through the API
	URL      bool // only the scheme and host may be shown
	Hide     bool // the values may not be shown
	Short    bool // its value alone may be written for the whole struct
	Template bool // a template may stand in place of one of enum
	// Min and Max bound a number, or the length of text, a list or a map. 0 is no bound.
	Min, Max int
	Enum     []string
}

// OfMembers returns the part of a list's or map's rule that binds each member.
func (r Rule) OfMembers() Rule { return Rule{Hide: r.Hide, Blank: r.Blank, Enum: r.Enum} }

var fieldCache sync.Map // reflect.Type to []field

func FieldsOf(t reflect.Type) []Field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]Field)
	}
	var fields []Field
	for i := range t.NumField() {
		tag := t.Field(i).Tag
		if key, _, _ := strings.Cut(tag.Get("json"), ","); key != "-" && key != "" {
			fields = append(fields, Field{key, tag.Get("doc"), i, parseRule(tag.Get("rule"))})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

// ShortField returns the field of a struct whose value alone may be written for it.
func ShortField(t reflect.Type) (Field, bool) {
	for _, f := range FieldsOf(t) {
		if f.Rule.Short {
			return f, true
		}
	}
	return Field{}, false
}

func KeysOf(t reflect.Type) []string {
	var keys []string
	for _, f := range FieldsOf(t) {
		keys = append(keys, f.Key)
	}
	return keys
}

func parseRule(tag string) Rule {
	var r Rule
	flags := map[string]*bool{
		"required": &r.Required, "positive": &r.Positive, "blank": &r.Blank, "name": &r.Name, "names": &r.Names,
		"kind": &r.Kind, "operator": &r.Operator, "url": &r.URL, "hide": &r.Hide, "short": &r.Short, "template": &r.Template,
	}
	for part := range strings.SplitSeq(tag, ",") {
		switch word, arg, _ := strings.Cut(part, "="); word {
		case "":
		case "min":
			r.Min, _ = strconv.Atoi(arg)
		case "max":
			r.Max, _ = strconv.Atoi(arg)
		case "enum":
			r.Enum = strings.Split(arg, "|")
		default:
			*flags[word] = true
		}
	}
	return r
}
