package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// maxBodyDepth bounds the nesting of a JSON body.
const maxBodyDepth = 64

// Body is a compiled request body: fixed bytes with templates between them.
type Body struct {
	Reads
	form         bool
	placeholders []placeholder
	tail         []byte // the fixed bytes after the last placeholder
}

type placeholder struct {
	before   []byte
	template *Template
}

// FormField is one field of a form.
type FormField struct {
	Name, Value string
	Literal     bool // Value is sent as it is, and is not a template
}

// Form compiles an application/x-www-form-urlencoded body, with its fields in
// the order given.
func Form(fields []FormField) (*Body, error) {
	b := &Body{form: true}
	for i, f := range fields {
		if i > 0 {
			b.tail = append(b.tail, '&')
		}
		b.tail = append(append(b.tail, url.QueryEscape(f.Name)...), '=')
		if f.Literal {
			b.tail = append(b.tail, url.QueryEscape(f.Value)...)
		} else if err := b.addPlaceholder(f.Value); err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	return b, nil
}

// JSON compiles a JSON body whose string values are templates. A string that
// is exactly one action takes the type of that action's value; any other stays
// a string. Keys are not templates, and keep their order.
func JSON(tree []byte) (*Body, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, tree); err != nil {
		return nil, fmt.Errorf("the body is not JSON: %w", err)
	}
	b := &Body{}
	if err := b.addJSON(gjson.Parse(compact.String()), 0); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Body) addJSON(v gjson.Result, depth int) (err error) {
	switch {
	case v.Type == gjson.String && strings.Contains(v.Str, "{{"):
		return b.addPlaceholder(v.Str)
	case v.Type != gjson.JSON:
		b.tail = append(b.tail, v.Raw...)
		return nil
	case depth == maxBodyDepth:
		return fmt.Errorf("a body is nested at most %d deep", maxBodyDepth)
	}
	b.tail = append(b.tail, v.Raw[0])
	n := 0
	v.ForEach(func(key, member gjson.Result) bool {
		if n > 0 {
			b.tail = append(b.tail, ',')
		}
		name := strconv.Itoa(n)
		if v.IsObject() {
			name = key.Str
			b.tail = append(append(b.tail, key.Raw...), ':')
		}
		if err = b.addJSON(member, depth+1); err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
		n++
		return err == nil
	})
	b.tail = append(b.tail, v.Raw[len(v.Raw)-1])
	return err
}

func (b *Body) addPlaceholder(src string) error {
	t, err := Text(src)
	if err != nil {
		return err
	}
	b.merge(&t.Reads)
	b.placeholders, b.tail = append(b.placeholders, placeholder{b.tail, t}), nil
	return nil
}

// Append appends the body for data to dst. On an error it returns dst as it was.
func (b *Body) Append(dst []byte, data Data) ([]byte, error) {
	r := newEvaluation(dst, data, inText, baseWork)
	for _, h := range b.placeholders {
		r.out = append(r.out, h.before...)
		r.limit += len(h.before)
		if err := b.fill(&r, h.template); err != nil {
			return dst, err
		}
	}
	return append(r.out, b.tail...), nil
}

func (b *Body) fill(r *evaluation, t *Template) error {
	r.dropVars(0)
	if pipe := t.soleAction(); pipe != nil && !b.form {
		v, err := r.pipeline(pipe, r.data.root)
		if err != nil {
			return err
		}
		if v.kind == missing {
			return missingError(pipe, v)
		}
		r.out = v.appendJSON(r.out)
		return r.spend(len(v.text))
	}
	begin := len(r.out)
	if err := r.template(t); err != nil {
		return err
	}
	text := string(r.out[begin:])
	if b.form {
		r.out = append(r.out[:begin], url.QueryEscape(text)...)
	} else {
		r.out = gjson.AppendJSONString(r.out[:begin], text)
	}
	return r.spend(len(text))
}
