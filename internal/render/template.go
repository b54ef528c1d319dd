// Package render fills Go templates from JSON, escaping each value for the
// place where it goes: [Text], [HTML], [Header], [URL], [Subject], [Form] or [JSON].
//
// Templates are parsed by text/template/parse and evaluated here, directly on
// the JSON text. Payloads are therefore never decoded, numbers keep their
// digits and objects their order, and every step is paid for from a budget in
// proportion to the data, so a template need not be trusted.
//
// Compiled templates are immutable and safe for concurrent use. The package
// does no I/O. No error quotes a template's literal text, which may be a secret.
package render

import (
	"errors"
	"fmt"
	"strings"
	"text/template/parse"
	"unicode"
)

// MaxSource is the size in bytes of the longest template.
const MaxSource = 64 << 10

// escaping says where a template's output goes, and so how its values are escaped.
type escaping uint8

const (
	inText escaping = iota
	inHTML
	inHeader
	inURL
	inSubject
)

// Template is a compiled template for text, HTML, a header value, a URL or a subject.
type Template struct {
	Reads
	escaping  escaping
	leastWork int // its budget, before what the data adds
	root      *parse.ListNode
}

// Text compiles a template whose values are inserted as they are.
func Text(src string) (*Template, error) { return compile(src, inText) }

// Condition is [Text] with a far smaller budget, for a template that is run for each of many subscribers while a sender waits.
func Condition(src string) (*Template, error) {
	t, err := compile(src, inText)
	if err == nil {
		t.leastWork = conditionWork
	}
	return t, err
}

// Header compiles a template for a header's value. Each control character in a
// value becomes a space, so a value cannot end the header.
func Header(src string) (*Template, error) { return compile(src, inHeader) }

func compile(src string, mode escaping) (*Template, error) {
	if len(src) > MaxSource {
		return nil, fmt.Errorf("a template is at most %d bytes", MaxSource)
	}
	tree := parse.New("")
	tree.Mode = parse.SkipFuncCheck // check has the better message
	defined := map[string]*parse.Tree{}
	if _, err := tree.Parse(src, "", "", defined); err != nil {
		_, reason, _ := strings.Cut(strings.TrimPrefix(err.Error(), "template: "), " ")
		if strings.HasPrefix(reason, "bad character") {
			reason += `; reach a field with such a name by index, as in {{index .payload "first-name"}}`
		}
		return nil, fmt.Errorf("bad template: %s", reason)
	}
	if len(defined) > 1 || defined[""] != tree {
		return nil, errNested
	}
	t := &Template{escaping: mode, leastWork: baseWork, root: tree.Root}
	if err := t.check(t.root, true); err != nil {
		return nil, err
	}
	return t, nil
}

var errNested = errors.New("bad template: define, block and template are not available")

// Render returns the template's output for data.
func (t *Template) Render(data Data) (string, error) {
	out, err := t.Append(make([]byte, 0, 64), data)
	return string(out), err
}

// Append appends the template's output for data to dst. On an error it returns
// dst as it was.
func (t *Template) Append(dst []byte, data Data) ([]byte, error) {
	r := newEvaluation(dst, data, t.escaping, t.leastWork)
	err := r.template(t)
	if err == nil && t.escaping == inURL {
		err = r.checkSegments()
	}
	if err != nil {
		return dst, err
	}
	return r.out, nil
}

// soleAction returns the template's pipeline if it is one action and nothing else.
func (t *Template) soleAction() *parse.PipeNode {
	if len(t.root.Nodes) == 1 {
		if action, ok := t.root.Nodes[0].(*parse.ActionNode); ok && len(action.Pipe.Decl) == 0 {
			return action.Pipe
		}
	}
	return nil
}

func breaksHeader(r rune) bool { return unicode.IsControl(r) && r != '\t' }

func headerText(s string) string {
	return strings.Map(func(r rune) rune {
		if breaksHeader(r) {
			return ' '
		}
		return r
	}, s)
}
