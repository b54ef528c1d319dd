package config

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/config/document"
	"github.com/sluice/sluice/internal/render"
)

// Redacted returns the route in the config's shape, for an API answer. Hidden
// replaces each plain secret, header and form value, all of a URL after its
// host, and each string of a JSON body that has text besides one template action.
func (r *Route) Redacted() json.RawMessage { return Encode(r).RedactedJSON() }

// MarshalJSON is Redacted, so that no answer or log shows a secret by mistake.
func (r *Route) MarshalJSON() ([]byte, error) { return r.Redacted(), nil }

// StoredBytes is the size of the route as JSON, with its secrets.
func (r *Route) StoredBytes() int { return len(Encode(r).JSON()) }

// Encode returns the canonical tree of one of the config's structs: equal
// settings give equal trees.
func Encode[T any](v *T) *document.Node { return encodeValue(reflect.ValueOf(v), document.Rule{}) }

func encodeValue(v reflect.Value, r document.Rule) *document.Node {
	if v = reflect.Indirect(v); !v.IsValid() {
		return &document.Node{}
	}
	switch value := v.Interface().(type) {
	case Secret:
		return encodeSecret(value, r)
	case json.RawMessage:
		return encodeBody(value)
	case encoding.TextMarshaler, int, bool:
		return &document.Node{Shape: document.Scalar, Text: fmt.Sprint(value), Bare: v.Kind() == reflect.Int || v.Kind() == reflect.Bool}
	}
	n := &document.Node{Shape: document.Mapping}
	switch v.Kind() {
	case reflect.Struct:
		for _, f := range document.FieldsOf(v.Type()) {
			if member := v.Field(f.Index); f.Rule.Required || !isUnset(member) {
				n.Put(f.Key, encodeValue(member, f.Rule))
			}
		}
	case reflect.Map:
		for key, member := range v.Seq2() {
			n.Put(key.String(), encodeValue(member, r.OfMembers()))
		}
		slices.SortFunc(n.Members, func(a, b *document.Node) int { return strings.Compare(a.Key, b.Key) })
	case reflect.Slice:
		n.Shape = document.List
		for _, member := range v.Seq2() {
			n.Put("", encodeValue(member, r.OfMembers()))
		}
	default:
		return encodeText(v.String(), r)
	}
	return n
}

func isUnset(v reflect.Value) bool {
	return v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
}

func encodeText(text string, r document.Rule) *document.Node {
	n := &document.Node{Shape: document.Scalar, Text: text}
	if r.Hide || r.URL {
		n.Shown = Hidden
	}
	if r.URL {
		if origin, err := render.Origin(text); err == nil {
			n.Shown = origin.String() + "/" + Hidden
		}
	}
	return n
}

func encodeSecret(s Secret, r document.Rule) *document.Node {
	n := &document.Node{Shape: document.Mapping}
	switch {
	case s.IsPlain():
		r.Hide = true
		return encodeText(*s.plain, r)
	case s.env != "":
		n.Put("env", encodeText(s.env, document.Rule{}))
	case s.file != "":
		n.Put("file", encodeText(s.file, document.Rule{}))
	}
	return n
}

// encodeBody hides a body's literal strings: some providers want their key there.
func encodeBody(raw json.RawMessage) *document.Node {
	root, err := document.ReadJSON(raw)
	if err != nil {
		return &document.Node{Shape: document.Invalid}
	}
	var hide func(*document.Node)
	hide = func(n *document.Node) {
		oneAction := strings.LastIndex(n.Text, "{{") == 0 && strings.Index(n.Text, "}}") == len(n.Text)-2
		if n.Shape == document.Scalar && !n.Bare && !oneAction {
			n.Shown = Hidden
		}
		for _, m := range n.Members {
			hide(m)
		}
	}
	hide(root)
	return root
}
