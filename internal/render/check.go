package render

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template/parse"
)

// Reads says which top-level fields of its data a template can read.
type Reads struct {
	names map[string]bool
	whole bool // the data itself is used as a value
}

// Uses reports whether the template may read the top-level field. A caller
// need not build a field that is not used.
func (r *Reads) Uses(name string) bool { return r.whole || r.names[name] }

// Fields returns the top-level fields that the template names, sorted.
func (r *Reads) Fields() []string { return slices.Sorted(maps.Keys(r.names)) }

func (r *Reads) add(name string) {
	if r.names == nil {
		r.names = map[string]bool{}
	}
	r.names[name] = true
}

func (r *Reads) merge(o *Reads) {
	r.whole = r.whole || o.whole
	for name := range o.names {
		r.add(name)
	}
}

// check refuses what the evaluator does not run, and notes the fields read.
// top says whether dot is still the data itself.
func (t *Template) check(node parse.Node, top bool) error {
	switch n := node.(type) {
	case *parse.ListNode:
		if n != nil {
			return t.checkAll(n.Nodes, top)
		}
	case *parse.TextNode:
		return t.checkLiteral(n.Text)
	case *parse.ActionNode:
		return t.check(n.Pipe, top)
	case *parse.IfNode:
		return t.checkBranch(&n.BranchNode, top, top)
	case *parse.WithNode:
		return t.checkBranch(&n.BranchNode, top, false)
	case *parse.RangeNode:
		return t.checkBranch(&n.BranchNode, top, false)
	case *parse.PipeNode:
		for i, cmd := range n.Cmds {
			if err := t.checkCommand(cmd, i > 0, top); err != nil {
				return err
			}
		}
	case *parse.ChainNode:
		return t.check(n.Node, top)
	case *parse.FieldNode:
		if top {
			t.add(n.Ident[0])
		}
	case *parse.DotNode:
		t.whole = t.whole || top
	case *parse.VariableNode:
		if n.Ident[0] == "$" && len(n.Ident) > 1 {
			t.add(n.Ident[1])
		} else if n.Ident[0] == "$" {
			t.whole = true
		}
	case *parse.NumberNode:
		if !isNumber(n.Text) {
			return fmt.Errorf("bad template: write the number %s as in JSON, or put it in double quotes", n.Text)
		}
	case *parse.IdentifierNode:
		return t.checkCall(n.Ident, 0)
	case *parse.TemplateNode:
		return errNested
	}
	return nil
}

func (t *Template) checkAll(nodes []parse.Node, top bool) error {
	for _, node := range nodes {
		if err := t.check(node, top); err != nil {
			return err
		}
	}
	return nil
}

func (t *Template) checkBranch(n *parse.BranchNode, top, topInside bool) error {
	if err := t.check(n.List, topInside); err != nil {
		return err
	}
	return t.checkAll([]parse.Node{n.Pipe, n.ElseList}, top)
}

func (t *Template) checkCommand(cmd *parse.CommandNode, piped, top bool) error {
	args := len(cmd.Args) - 1
	if piped {
		args++
	}
	name, isCall := cmd.Args[0].(*parse.IdentifierNode)
	if !isCall {
		if args > 0 {
			return fmt.Errorf("bad template: %s is not a function, so it takes no arguments", cmd.Args[0])
		}
		return t.check(cmd.Args[0], top)
	}
	if err := t.checkCall(name.Ident, args); err != nil {
		return err
	}
	return t.checkAll(cmd.Args[1:], top)
}

func (t *Template) checkCall(name string, args int) error {
	f, ok := functions[name]
	switch {
	case !ok:
		return fmt.Errorf("bad template: no function %[1]q; a field starts with a dot, as in {{.%[1]s}}, and the functions are %s",
			name, strings.Join(slices.Sorted(maps.Keys(functions)), ", "))
	case args < f.args || args > f.args && !f.variadic:
		return fmt.Errorf("bad template: wrong number of arguments for %[1]s; write %[1]s %s", name, f.usage)
	case name == "urlquery" && t.escaping == inURL:
		return errors.New("bad template: values in a URL are escaped already; remove urlquery")
	case name == "html" && t.escaping == inHTML:
		return errors.New("bad template: values in HTML are escaped already; remove html")
	}
	return nil
}

func (t *Template) checkLiteral(text []byte) error {
	switch {
	case t.escaping == inHeader && bytes.ContainsFunc(text, breaksHeader):
		return errors.New("a header cannot hold a line break or other control character")
	case t.escaping == inURL:
		return checkURLLiteral(string(text))
	case t.escaping == inSubject && bytes.ContainsFunc(text, breaksSubject):
		return errors.New("a subject cannot hold a space or a wildcard")
	}
	return nil
}
