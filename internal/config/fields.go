package config

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"sync"
)

var (
	secretType = reflect.TypeFor[Secret]()
	bodyType   = reflect.TypeFor[json.RawMessage]()
	stdoutType = reflect.TypeFor[Stdout]()
)

// field is one key of a struct, as its tags describe it.
type field struct {
	key   string
	doc   string
	index int
	rule  rule
}

// rule is a parsed `rule` tag.
type rule struct {
	required bool
	positive bool // a duration or size must be above zero
	blank    bool // the text may be empty
	name     bool // the text must be a valid name
	names    bool // the map's keys must be valid names
	kind     bool // exactly one of the struct's fields with this rule is set
	operator bool // not for a route made through the API
	url      bool // only the scheme and host may be shown
	hide     bool // the values may not be shown
	short    bool // its value alone may be written for the whole struct
	template bool // a template may stand in place of one of enum
	// min and max bound a number, or the length of text, a list or a map. 0 is no bound.
	min, max int
	enum     []string
}

// ofMembers returns the part of a list's or map's rule that binds each member.
func (r rule) ofMembers() rule { return rule{hide: r.hide, blank: r.blank, enum: r.enum} }

var fieldCache sync.Map // reflect.Type to []field

func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	for i := range t.NumField() {
		tag := t.Field(i).Tag
		if key, _, _ := strings.Cut(tag.Get("json"), ","); key != "-" && key != "" {
			fields = append(fields, field{key, tag.Get("doc"), i, parseRule(tag.Get("rule"))})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

// shortField returns the field of a struct whose value alone may be written for it.
func shortField(t reflect.Type) (field, bool) {
	for _, f := range fieldsOf(t) {
		if f.rule.short {
			return f, true
		}
	}
	return field{}, false
}

func keysOf(t reflect.Type) []string {
	var keys []string
	for _, f := range fieldsOf(t) {
		keys = append(keys, f.key)
	}
	return keys
}

func parseRule(tag string) rule {
	var r rule
	flags := map[string]*bool{
		"required": &r.required, "positive": &r.positive, "blank": &r.blank, "name": &r.name, "names": &r.names,
		"kind": &r.kind, "operator": &r.operator, "url": &r.url, "hide": &r.hide, "short": &r.short, "template": &r.template,
	}
	for part := range strings.SplitSeq(tag, ",") {
		switch word, arg, _ := strings.Cut(part, "="); word {
		case "":
		case "min":
			r.min, _ = strconv.Atoi(arg)
		case "max":
			r.max, _ = strconv.Atoi(arg)
		case "enum":
			r.enum = strings.Split(arg, "|")
		default:
			*flags[word] = true
		}
	}
	return r
}
