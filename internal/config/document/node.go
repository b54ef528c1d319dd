// Package document holds YAML or JSON as a tree that keeps each value's line and exact text, and reads the struct tags
// that describe such a tree. It knows nothing of Sluice's settings.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
)

// maxDepth bounds the nesting of a config, request bodies included.
const maxDepth = 48

var errTooDeep = fmt.Errorf("nested more than %d deep", maxDepth)

// Node is a value as it is written, whether in YAML or in JSON.
type Node struct {
	Shape Shape
	Line  int
	// Column is where a YAML value starts on its line.
	Column int
	Key    string // its key in the mapping that holds it
	Text   string // a scalar's text, exactly as written
	// Bare marks a scalar that JSON writes without quotes: a number, true or false.
	Bare bool
	// Unquoted marks a YAML scalar written without quotes.
	Unquoted bool
	// HashValue marks a YAML key that is followed only by a word such as #ops, which YAML takes for a comment.
	HashValue bool
	// Shown, if set, replaces text wherever people may read it.
	Shown   string
	Members []*Node
}

type Shape uint8

const (
	Empty Shape = iota
	Scalar
	List
	Mapping
	// Invalid is a value whose problem has been reported already.
	Invalid
)

func (s Shape) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping of keys to values", "invalid"}[s]
}

func (n *Node) Get(key string) *Node {
	for _, m := range n.Members {
		if m.Key == key {
			return m
		}
	}
	return nil
}

// ReadJSON returns the tree of a JSON text. An error never quotes the text.
func ReadJSON(data []byte) (*Node, error) {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			before := data[:min(int(syntax.Offset), len(data))]
			return nil, fmt.Errorf("not valid JSON at line %d, byte %d", 1+bytes.Count(before, []byte("\n")), syntax.Offset)
		}
		return nil, err
	}
	return fromJSON(gjson.ParseBytes(data), 0)
}

func fromJSON(r gjson.Result, depth int) (n *Node, err error) {
	switch {
	case r.Type == gjson.Null:
		return &Node{}, nil
	case r.Type == gjson.String:
		return &Node{Shape: Scalar, Text: r.Str}, nil
	case r.Type != gjson.JSON:
		return &Node{Shape: Scalar, Text: r.Raw, Bare: true}, nil
	case depth == maxDepth:
		return nil, errTooDeep
	}
	n = &Node{Shape: List}
	if r.IsObject() {
		n.Shape = Mapping
	}
	r.ForEach(func(key, value gjson.Result) bool {
		var m *Node
		if m, err = fromJSON(value, depth+1); err == nil {
			m.Key = key.Str
			n.Members = append(n.Members, m)
		}
		return err == nil
	})
	return n, err
}

// JSON returns the tree as compact JSON, secrets included.
func (n *Node) JSON() []byte { return n.appendJSON(nil, false) }

// RedactedJSON is JSON with each node's Shown in place of its text.
func (n *Node) RedactedJSON() []byte { return n.appendJSON(nil, true) }

func (n *Node) appendJSON(dst []byte, redacted bool) []byte {
	switch {
	case n.Shape == Empty || n.Shape == Invalid:
		return append(dst, "null"...)
	case n.Shown != "" && redacted:
		return gjson.AppendJSONString(dst, n.Shown)
	case n.Bare:
		return append(dst, n.Text...)
	case n.Shape == Scalar:
		return gjson.AppendJSONString(dst, n.Text)
	}
	brackets := "[]"
	if n.Shape == Mapping {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i, m := range n.Members {
		if i > 0 {
			dst = append(dst, ',')
		}
		if n.Shape == Mapping {
			dst = append(gjson.AppendJSONString(dst, m.Key), ':')
		}
		dst = m.appendJSON(dst, redacted)
	}
	return append(dst, brackets[1])
}

func (n *Node) Put(key string, member *Node) {
	member.Key = key
	n.Members = append(n.Members, member)
}
