package render

import (
	"errors"
	"fmt"
	"text/template/parse"

	"github.com/tidwall/gjson"
)

// An evaluation's limits grow with its data. Work is counted in bytes scanned or
// written, and each step costs stepWork besides.
const (
	baseOutput    = 1 << 20
	outputPerByte = 8
	baseWork      = 16 << 20
	workPerByte   = 128
	stepWork      = 32

	// conditionWork takes the place of baseWork in a [Condition].
	conditionWork = 128 << 10

	// maxLine bounds a URL or a header value.
	maxLine = 64 << 10
)

// ErrTooLarge and ErrTooSlow report that a template went past its limits.
var (
	ErrTooLarge = errors.New("the template's output is too large")
	ErrTooSlow  = errors.New("the template takes too many steps")
)

var (
	errBreak    = errors.New("break")
	errContinue = errors.New("continue")
)

// evaluation is the state of one rendering.
type evaluation struct {
	data     Data
	escaping escaping
	out      []byte
	start    int // where this evaluation's output begins in out
	limit    int // the most bytes of output, or of any one value
	work     int // what is left of the budget
	vars     []Field
	url      urlState
	html     htmlState
}

func newEvaluation(dst []byte, data Data, mode escaping, leastWork int) evaluation {
	size := data.size()
	r := evaluation{data: data, escaping: mode, out: dst, start: len(dst), limit: maxLine, work: leastWork + workPerByte*size}
	if mode == inText || mode == inHTML {
		r.limit = baseOutput + outputPerByte*size
	}
	return r
}

// spend pays for one step that touches n bytes.
func (r *evaluation) spend(n int) error {
	r.work -= stepWork + n
	switch {
	case len(r.out)-r.start > r.limit:
		return ErrTooLarge
	case r.work < 0:
		return ErrTooSlow
	}
	return nil
}

func (r *evaluation) template(t *Template) error { return r.list(t.root, r.data.root) }

func (r *evaluation) list(list *parse.ListNode, dot value) error {
	if list == nil {
		return nil
	}
	for _, node := range list.Nodes {
		if err := r.node(node, dot); err != nil {
			return err
		}
	}
	return nil
}

func (r *evaluation) node(node parse.Node, dot value) error {
	switch n := node.(type) {
	case *parse.TextNode:
		switch r.escaping {
		case inURL:
			r.url.literal(n.Text)
		case inHTML:
			r.html.literal(n.Text)
		}
		r.out = append(r.out, n.Text...)
		return r.spend(len(n.Text))
	case *parse.ActionNode:
		return r.action(n.Pipe, dot)
	case *parse.IfNode:
		return r.branch(&n.BranchNode, dot)
	case *parse.WithNode:
		return r.branch(&n.BranchNode, dot)
	case *parse.RangeNode:
		return r.loop(n, dot)
	case *parse.BreakNode:
		return errBreak
	case *parse.ContinueNode:
		return errContinue
	}
	return nil
}

func (r *evaluation) action(pipe *parse.PipeNode, dot value) error {
	v, err := r.pipeline(pipe, dot)
	if err != nil || len(pipe.Decl) > 0 {
		return err
	}
	if v.kind == missing || v.kind == null {
		return missingError(pipe, v)
	}
	switch r.escaping {
	case inText:
		r.out = append(r.out, v.text...)
	case inHTML:
		r.out = append(r.out, r.html.escape(v.text)...)
	case inHeader:
		r.out = append(r.out, headerText(v.text)...)
	case inURL:
		r.appendURLValue(pipe, v.text)
	case inSubject:
		r.out = appendToken(r.out, v.text)
	}
	return r.spend(len(v.text))
}

func missingError(node parse.Node, v value) error {
	return &MissingError{Field: node.String(), Null: v.kind == null}
}

// branch runs an if or a with.
func (r *evaluation) branch(n *parse.BranchNode, dot value) error {
	defer r.dropVars(len(r.vars))
	v, err := r.pipeline(n.Pipe, dot)
	switch {
	case err != nil:
		return err
	case !v.truthy():
		return r.list(n.ElseList, dot)
	case n.NodeType == parse.NodeWith:
		return r.list(n.List, v)
	}
	return r.list(n.List, dot)
}

func (r *evaluation) loop(n *parse.RangeNode, dot value) error {
	defer r.dropVars(len(r.vars))
	v, err := r.pipeline(n.Pipe, dot)
	switch {
	case err != nil:
		return err
	case v.kind == missing:
		return missingError(n.Pipe, v)
	case v.kind != array && v.kind != object && v.kind != null:
		return fmt.Errorf("template: range needs a list or an object, and %s is %s", n.Pipe, v.kind)
	case !v.truthy():
		return r.list(n.ElseList, dot)
	}
	decl, scope := n.Pipe.Decl, len(r.vars)
	v.each(func(key, member value) bool {
		if len(decl) > 1 {
			r.assign(decl[0].Ident[0], key)
		}
		if len(decl) > 0 {
			r.assign(decl[len(decl)-1].Ident[0], member)
		}
		if err = r.spend(len(key.text) + len(member.text)); err == nil {
			err = r.list(n.List, member)
		}
		r.dropVars(scope)
		return err == nil || errors.Is(err, errContinue)
	})
	if errors.Is(err, errBreak) || errors.Is(err, errContinue) {
		return nil
	}
	return err
}

func (r *evaluation) dropVars(keep int) { r.vars = r.vars[:keep] }

// variable returns the innermost variable of that name, or nil.
func (r *evaluation) variable(name string) *value {
	r.work -= len(r.vars)
	for i := len(r.vars) - 1; i >= 0; i-- {
		if r.vars[i].name == name {
			return &r.vars[i].value
		}
	}
	return nil
}

func (r *evaluation) assign(name string, v value) {
	if held := r.variable(name); held != nil {
		*held = v
	} else {
		r.vars = append(r.vars, Field{name, v})
	}
}

// pipeline returns a value of any kind but named.
func (r *evaluation) pipeline(pipe *parse.PipeNode, dot value) (v value, err error) {
	for i, cmd := range pipe.Cmds {
		name, isCall := cmd.Args[0].(*parse.IdentifierNode)
		switch {
		case !isCall:
			v, err = r.operand(cmd.Args[0], dot)
		case i == 0:
			v, err = r.call(name.Ident, cmd.Args[1:], dot, nil, value{})
		default:
			v, err = r.call(name.Ident, cmd.Args[1:], dot, pipe.Cmds[i-1], v)
		}
		if err != nil {
			return value{}, err
		}
	}
	for _, decl := range pipe.Decl {
		if pipe.IsAssign {
			r.assign(decl.Ident[0], v)
		} else {
			r.vars = append(r.vars, Field{decl.Ident[0], v})
		}
	}
	return v, nil
}

// call runs a function. If from is not nil, it produced piped, the last argument.
func (r *evaluation) call(name string, nodes []parse.Node, dot value, from parse.Node, piped value) (value, error) {
	f := functions[name]
	args := make([]value, 0, len(nodes)+1)
	for i := 0; i < len(nodes) || i == len(nodes) && from != nil; i++ {
		node, arg, err := from, piped, error(nil)
		if i < len(nodes) {
			node = nodes[i]
			arg, err = r.operand(node, dot)
		}
		if err == nil {
			err = r.spend(len(arg.text))
		}
		switch {
		case err != nil:
			return value{}, err
		case arg.kind < f.accepts:
			return value{}, missingError(node, arg)
		case f.shortCircuits != nil && f.shortCircuits(arg):
			return arg, nil
		}
		args = append(args, arg)
	}
	v, err := f.call(args, r.limit)
	switch {
	case err != nil:
		return value{}, fmt.Errorf("template: %s: %w", name, err)
	case len(v.text) > r.limit && v.kind == str:
		return value{}, ErrTooLarge
	}
	return v, r.spend(len(v.text))
}

func (r *evaluation) operand(node parse.Node, dot value) (value, error) {
	switch n := node.(type) {
	case *parse.FieldNode:
		return r.path(dot, n.Ident)
	case *parse.DotNode:
		return r.path(dot, nil)
	case *parse.VariableNode:
		var v value
		if held := r.variable(n.Ident[0]); held != nil {
			v = *held
		} else if n.Ident[0] == "$" {
			v = r.data.root
		}
		return r.path(v, n.Ident[1:])
	case *parse.ChainNode:
		v, err := r.operand(n.Node, dot)
		if err != nil {
			return value{}, err
		}
		return r.path(v, n.Field)
	case *parse.PipeNode:
		return r.pipeline(n, dot)
	case *parse.StringNode:
		return textValue(n.Text), r.spend(0)
	case *parse.NumberNode:
		return value{kind: number, text: n.Text}, r.spend(0)
	case *parse.BoolNode:
		return boolValue(n.True), r.spend(0)
	}
	return value{kind: null, text: "null"}, r.spend(0)
}

// path follows field names down from v. They are identifiers, which mean
// nothing special to gjson.
func (r *evaluation) path(v value, names []string) (value, error) {
	scanned := 0
	for _, name := range names {
		switch v.kind {
		case named:
			v = r.data.field(name)
		case object:
			scanned += len(v.text)
			if v.anyCase {
				v = v.member(name)
			} else {
				v = valueOf(gjson.Get(v.text, name))
			}
		default:
			v = value{}
		}
		scanned++
	}
	if v.kind == named {
		v = r.data.object()
		scanned += len(v.text)
	}
	return v, r.spend(scanned)
}

func (d Data) field(name string) value {
	for _, f := range d.fields {
		if f.name == name {
			return f.value
		}
	}
	return value{}
}

func (d Data) object() value {
	out := []byte{'{'}
	for _, f := range d.fields {
		if f.value.kind == missing {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = f.value.appendJSON(append(gjson.AppendJSONString(out, f.name), ':'))
	}
	return value{kind: object, text: string(append(out, '}'))}
}
