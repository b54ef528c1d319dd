package render

import (
	"slices"
	"text/template/parse"
)

// Each is the step of a [Path] that range takes: to any item or member.
const Each = ""

// maxPath is how many steps of a path are kept.
const maxPath = 8

// Path leads from the data to a value that a template reads.
type Path struct {
	Steps []string
	// Required means that rendering is sure to fail without that value.
	Required bool
}

// Paths returns what the template reads by field names, by index with a literal key, and through
// with, range and variables. It does not follow a value through any other function.
func (t *Template) Paths() []Path {
	data := origin{known: true}
	tr := tracer{vars: []binding{{"$", data}}}
	tr.list(t.root, data, true)
	return tr.paths
}

// Paths returns those of all the body's templates.
func (b *Body) Paths() (paths []Path) {
	for _, h := range b.placeholders {
		paths = append(paths, h.template.Paths()...)
	}
	return paths
}

// origin is where in the data a value comes from, if that is known.
type origin struct {
	steps []string
	known bool
	// unsure marks a value that came through a variable, which a branch may have assigned.
	unsure bool
}

func (o origin) step(names ...string) origin {
	o.steps = slices.Concat(o.steps, names)
	o.known = o.known && len(o.steps) <= maxPath
	if !o.known {
		return origin{}
	}
	return o
}

type binding struct {
	name string
	origin
}

type tracer struct {
	vars  []binding
	paths []Path
}

func (tr *tracer) add(o origin, required bool) {
	if o.known && len(o.steps) > 0 {
		tr.paths = append(tr.paths, Path{o.steps, required && !o.unsure})
	}
}

// list traces nodes; always says that they run whatever the data is.
func (tr *tracer) list(list *parse.ListNode, dot origin, always bool) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.ActionNode:
			o := tr.pipe(n.Pipe, dot, always)
			tr.add(o, always && len(n.Pipe.Decl) == 0)
			tr.bind(n.Pipe, o)
		case *parse.IfNode:
			tr.branch(&n.BranchNode, dot, always)
		case *parse.WithNode:
			tr.branch(&n.BranchNode, dot, always)
		case *parse.RangeNode:
			tr.branch(&n.BranchNode, dot, always)
		}
	}
}

func (tr *tracer) branch(n *parse.BranchNode, dot origin, always bool) {
	scope, o := len(tr.vars), tr.pipe(n.Pipe, dot, always)
	tr.add(o, false)
	if n.NodeType == parse.NodeRange {
		o = o.step(Each)
	}
	tr.bind(n.Pipe, o)
	if n.NodeType == parse.NodeIf {
		o = dot
	}
	tr.list(n.List, o, false)
	tr.list(n.ElseList, dot, false)
	tr.vars = tr.vars[:scope]
}

// bind gives the value to the pipeline's last variable; one before it is a range's key.
func (tr *tracer) bind(pipe *parse.PipeNode, o origin) {
	for _, v := range slices.Backward(pipe.Decl) {
		tr.vars, o = append(tr.vars, binding{v.Ident[0], o}), origin{}
	}
}

// pipe returns the origin of a pipeline's result, which the caller notes.
func (tr *tracer) pipe(pipe *parse.PipeNode, dot origin, always bool) (result origin) {
	for i, cmd := range pipe.Cmds {
		name, isCall := cmd.Args[0].(*parse.IdentifierNode)
		if !isCall {
			result = tr.value(cmd.Args[0], dot, always)
			continue
		}
		f := functions[name.Ident]
		if i > 0 {
			tr.add(result, always && f.accepts > missing)
		}
		result = origin{}
		for j, arg := range cmd.Args[1:] {
			key, isKey := arg.(*parse.StringNode)
			switch indexes := name.Ident == "index" && i == 0; {
			case indexes && j == 0:
				result = tr.value(arg, dot, always)
			case indexes && isKey:
				result = result.step(key.Text)
			default:
				tr.add(result, false)
				result = origin{}
				tr.add(tr.value(arg, dot, always && f.shortCircuits == nil), always && f.accepts > missing)
			}
		}
	}
	return result
}

func (tr *tracer) value(node parse.Node, dot origin, always bool) origin {
	switch n := node.(type) {
	case *parse.DotNode:
		return dot
	case *parse.FieldNode:
		return dot.step(n.Ident...)
	case *parse.ChainNode:
		return tr.value(n.Node, dot, always).step(n.Field...)
	case *parse.PipeNode:
		return tr.pipe(n, dot, always)
	case *parse.VariableNode:
		for _, v := range slices.Backward(tr.vars) {
			if v.name == n.Ident[0] {
				o := v.step(n.Ident[1:]...)
				o.unsure = true
				return o
			}
		}
	}
	return origin{}
}
