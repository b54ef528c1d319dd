package config

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/render"
)

// Redacted returns the route in the config's shape, for an API answer. Hidden
// replaces each plain secret, header and form value, all of a URL after its
// host, and each string of a JSON body that has text besides one template action.
func (r *Route) Redacted() json.RawMessage { return encode(r).appendJSON(nil, forPeople) }

// MarshalJSON is Redacted, so that no answer or log shows a secret by mistake.
func (r *Route) MarshalJSON() ([]byte, error) { return r.Redacted(), nil }

// StoredBytes is the size of the route as JSON, with its secrets.
func (r *Route) StoredBytes() int { return len(encode(r).appendJSON(nil, forStore)) }

// encode returns the canonical tree of one of the config's structs: equal
// settings give equal trees.
func encode[T any](v *T) *node { return encodeValue(reflect.ValueOf(v), rule{}) }

func encodeValue(v reflect.Value, r rule) *node {
	if v = reflect.Indirect(v); !v.IsValid() {
		return &node{}
	}
	switch value := v.Interface().(type) {
	case Secret:
		return encodeSecret(value, r)
	case json.RawMessage:
		return encodeBody(value)
	case encoding.TextMarshaler, int, bool:
		return &node{shape: scalar, text: fmt.Sprint(value), bare: v.Kind() == reflect.Int || v.Kind() == reflect.Bool}
	}
	n := &node{shape: mapping}
	switch v.Kind() {
	case reflect.Struct:
		for _, f := range fieldsOf(v.Type()) {
			if member := v.Field(f.index); f.rule.required || !isUnset(member) {
				n.put(f.key, encodeValue(member, f.rule))
			}
		}
	case reflect.Map:
		for key, member := range v.Seq2() {
			n.put(key.String(), encodeValue(member, r.ofMembers()))
		}
		slices.SortFunc(n.members, func(a, b *node) int { return strings.Compare(a.key, b.key) })
	case reflect.Slice:
		n.shape = list
		for _, member := range v.Seq2() {
			n.put("", encodeValue(member, r.ofMembers()))
		}
	default:
		return encodeText(v.String(), r)
	}
	return n
}

func (n *node) put(key string, member *node) {
	member.key = key
	n.members = append(n.members, member)
}

func isUnset(v reflect.Value) bool {
	return v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
}

func encodeText(text string, r rule) *node {
	n := &node{shape: scalar, text: text}
	if r.hide || r.url {
		n.shown = Hidden
	}
	if r.url {
		if origin, err := render.Origin(text); err == nil {
			n.shown = origin.String() + "/" + Hidden
		}
	}
	return n
}

func encodeSecret(s Secret, r rule) *node {
	n := &node{shape: mapping}
	switch {
	case s.IsPlain():
		r.hide = true
		return encodeText(*s.plain, r)
	case s.env != "":
		n.put("env", encodeText(s.env, rule{}))
	case s.file != "":
		n.put("file", encodeText(s.file, rule{}))
	}
	return n
}

// encodeBody hides a body's literal strings: some providers want their key there.
func encodeBody(raw json.RawMessage) *node {
	root, err := readJSON(raw)
	if err != nil {
		return &node{shape: invalid}
	}
	var hide func(*node)
	hide = func(n *node) {
		oneAction := strings.LastIndex(n.text, "{{") == 0 && strings.Index(n.text, "}}") == len(n.text)-2
		if n.shape == scalar && !n.bare && !oneAction {
			n.shown = Hidden
		}
		for _, m := range n.members {
			hide(m)
		}
	}
	hide(root)
	return root
}
