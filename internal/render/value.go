package render

import (
	"fmt"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// Data is what a template reads: one JSON value, or values by name. Its JSON
// must be valid, and must not change while a template runs. Nothing is copied.
type Data struct {
	root   value
	fields []Field
}

// Object returns the data whose fields are those of a JSON object. Any other
// JSON value has no fields, and is reached as {{.}}.
func Object(raw []byte) Data { return Data{root: parseValue(raw)} }

// Fields returns the data that has these fields.
func Fields(fields ...Field) Data { return Data{root: value{kind: named}, fields: fields} }

// Field is a named value for [Fields].
type Field struct {
	name  string
	value value
}

// String returns a field that holds text.
func String(name, s string) Field { return Field{name, textValue(s)} }

// Raw returns a field that holds a JSON value. With no bytes, the field is missing.
func Raw(name string, raw []byte) Field { return Field{name, parseValue(raw)} }

// Headers returns a field that holds a JSON object, whose members a template finds by their names in any case.
func Headers(name string, object []byte) Field {
	f := Raw(name, object)
	f.value.anyCase = true
	return f
}

func (d Data) size() int {
	size := len(d.root.text)
	for _, f := range d.fields {
		size += len(f.value.text)
	}
	return size
}

// MissingError reports that a template needs a field that the data lacks.
type MissingError struct {
	Field string // as the template names it, such as ".payload.text"
	Null  bool   // the field is there, but null
}

func (e *MissingError) Error() string {
	if e.Null {
		return fmt.Sprintf("template field %s is null", e.Field)
	}
	return fmt.Sprintf("template field %s is missing", e.Field)
}

type kind uint8

const (
	missing kind = iota
	null
	boolean
	number
	str
	array
	object
	named // the Data made by Fields
)

func (k kind) String() string {
	return [...]string{"nothing", "null", "true or false", "a number", "text", "a list", "an object", "an object"}[k]
}

// value is a JSON value, or the lack of one.
type value struct {
	kind kind
	// anyCase marks an object whose names are those of headers.
	anyCase bool
	// text is the content of a string, and the JSON of anything else.
	text string
}

func textValue(s string) value { return value{kind: str, text: s} }
func intValue(n int) value     { return value{kind: number, text: strconv.Itoa(n)} }
func boolValue(b bool) value   { return value{kind: boolean, text: strconv.FormatBool(b)} }

// parseValue views raw without copying it. Output and errors are always
// copies, so the view does not outlive the call that renders it.
func parseValue(raw []byte) value {
	return valueOf(gjson.Parse(strings.TrimSpace(unsafe.String(unsafe.SliceData(raw), len(raw)))))
}

func valueOf(r gjson.Result) value {
	switch {
	case !r.Exists():
		return value{}
	case r.Type == gjson.Null:
		return value{kind: null, text: "null"}
	case r.Type == gjson.String:
		return textValue(r.Str)
	case r.Type == gjson.Number:
		return value{kind: number, text: r.Raw}
	case r.IsArray():
		return value{kind: array, text: r.Raw}
	case r.IsObject():
		return value{kind: object, text: r.Raw}
	}
	return boolValue(r.Bool())
}

// truthy is false for what is missing, null, false, zero or empty.
func (v value) truthy() bool {
	switch v.kind {
	case missing, null:
		return false
	case boolean:
		return v.text == "true"
	case number:
		rest := strings.TrimLeft(v.text, "-0.")
		return rest != "" && rest[0] != 'e' && rest[0] != 'E'
	case array, object:
		return len(strings.TrimSpace(v.text[1:])) > 1
	case str:
		return v.text != ""
	}
	return true
}

// each calls f with the members of an array or object, in order, until it
// returns false. An array's keys are its indexes.
func (v value) each(f func(key, member value) bool) {
	i := 0
	gjson.Parse(v.text).ForEach(func(key, member gjson.Result) bool {
		i++
		if v.kind == array {
			return f(intValue(i-1), valueOf(member))
		}
		return f(textValue(key.Str), valueOf(member))
	})
}

// member returns the member of an array or object that has this index or name.
func (v value) member(name string) (found value) {
	v.each(func(key, member value) bool {
		if key.text == name || v.anyCase && strings.EqualFold(key.text, name) {
			found = member
		}
		return found.kind == missing
	})
	return found
}

func (v value) appendJSON(dst []byte) []byte {
	if v.kind == str {
		return gjson.AppendJSONString(dst, v.text)
	}
	return append(dst, v.text...)
}

// isNumber reports whether s is exactly a JSON number.
func isNumber(s string) bool {
	r := gjson.Parse(s)
	return r.Type == gjson.Number && r.Raw == s && gjson.Valid(s)
}
