package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A file, with its aliases expanded, may weigh maxWeight: each value counts as
// its text and nodeWeight more.
const (
	maxWeight  = 32 << 20
	nodeWeight = 48
)

// ReadYAML returns the tree of a YAML file, and calls report for each problem. It returns nil if a problem leaves no
// tree.
func ReadYAML(data []byte, report func(line int, reason string)) *Node {
	data, err := ToUTF8(data)
	if err != nil {
		report(0, err.Error())
		return nil
	}
	data = []byte(lineEnds.Replace(string(data)))
	if line, reason := firstBadLine(data); line > 0 {
		report(line, reason)
		return nil
	}
	docs, err := documents(joinSurrogates(data))
	switch {
	case err != nil:
		line, reason := explainYAML(err, data)
		report(line, reason)
	case len(docs) == 0:
		report(0, "the file has no settings; `sluice init` writes a starter")
	case len(docs) > 1:
		report(docs[1].Line, "a second YAML document starts here: remove the --- above, and keep one set of routes")
	default:
		e := expander{report: report}
		if root := e.expand(docs[0], 0); !e.stopped {
			return root
		}
	}
	return nil
}

// lineEnds makes each line end an LF, as YAML does, so that lines are counted here as they are there.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func firstBadLine(data []byte) (number int, reason string) {
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return number, "this is not UTF-8 text: save the file as UTF-8"
		}
		if bytes.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' }) {
			return number, "this line has a control character, which may not show: retype it"
		}
	}
	return 0, ""
}

// surrogatePair also matches an escaped backslash, so that no pair is taken to start at its second half.
var surrogatePair = regexp.MustCompile(`(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}`)

// joinSurrogates spells out what a JSON file writes as a pair of escapes, such as an emoji. YAML has no such pairs.
func joinSurrogates(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return surrogatePair.ReplaceAllFunc(data, func(escape []byte) []byte {
		if string(escape) == `\\` {
			return escape
		}
		return []byte(gjson.Parse(`"` + string(escape) + `"`).Str)
	})
}

// documents returns the first two documents that are not empty.
func documents(data []byte) ([]*yaml.Node, error) {
	loader, err := yaml.NewLoader(bytes.NewReader(data), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
	var docs []*yaml.Node
	for err == nil && len(docs) < 2 {
		var doc yaml.Node
		if err = loader.Load(&doc); err == nil && len(doc.Content) == 1 && doc.Content[0].Tag != "!!null" {
			docs = append(docs, doc.Content[0])
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return docs, err
}

var (
	jsonStart    = regexp.MustCompile(`^\s*(\{|//)`)
	slashComment = regexp.MustCompile(`^\s*//`)
)

// explainYAML turns a syntax error into its line and a reason with the likely cure.
func explainYAML(err error, data []byte) (line int, reason string) {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return 0, "not valid YAML"
	}
	line, reason = syntax.Mark.Line, syntax.Message
	if strings.Contains(reason, "anchor") { // it would quote what may be a password
		return line, "an alias (*name) has no anchor; put a value that starts with * in quotes"
	}
	if strings.Contains(reason, "escape") || strings.Contains(reason, "hexadecimal") {
		return line, `a backslash between double quotes starts an escape: write it twice, as in "C:\\keys", or use single quotes`
	}
	lines := strings.Split(string(data), "\n")
	likeJSON := jsonStart.Match(data) // between braces, tabs are allowed
	if i := slices.IndexFunc(lines, slashComment.MatchString); likeJSON && i >= 0 {
		return i + 1, "// starts no comment here: remove the line"
	}
	for _, at := range []int{line, syntax.ContextMark.Line, line - 1} {
		if at < 1 || at > len(lines) {
			continue
		}
		text := strings.TrimLeft(lines[at-1], " ")
		switch {
		case strings.HasPrefix(text, "\t") && !likeJSON:
			return at, "this line is indented with a tab: YAML needs spaces"
		case strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII && unicode.IsSpace(r) }):
			return at, "this line has a non-breaking space, which YAML takes for a letter: retype its spaces"
		case strings.HasPrefix(text, "```"):
			return at, "this line is a Markdown fence: remove it"
		}
	}
	if strings.Contains(reason, "end of stream") || strings.Contains(reason, "expected ':'") || strings.Contains(reason, "expected ','") {
		line = max(syntax.ContextMark.Line, 1) // where the unfinished thing began
	}
	return line, "not valid YAML: " + reason + "; check the indentation, and put values with {{, : or # in quotes"
}

// hashValue matches a comment that reads as a value, such as #ops or #ff0000.
var hashValue = regexp.MustCompile(`^#[^\s#]+\s*$`)

// expander copies a YAML tree, following aliases and merge keys.
type expander struct {
	report  func(line int, reason string)
	weight  int
	stopped bool
}

func (e *expander) expand(y *yaml.Node, depth int) *Node {
	n := &Node{Line: y.Line, Column: y.Column}
	for y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	e.weight += nodeWeight + len(y.Value)
	switch {
	case e.stopped:
	case depth > maxDepth:
		e.stopped = true
		e.report(n.Line, errTooDeep.Error()+", or an alias holds itself")
	case e.weight > maxWeight:
		e.stopped = true
		e.report(n.Line, "the file has too many values, counting each use of an alias")
	case !strings.HasPrefix(y.Tag, "!!"):
		e.refuse(n, "YAML tags are not used here: put a value that starts with ! in quotes, and write a secret as { env: NAME }")
	case y.Kind == yaml.SequenceNode:
		n.Shape = List
		for _, m := range y.Content {
			n.Members = append(n.Members, e.expand(m, depth+1))
		}
	case y.Kind == yaml.MappingNode:
		e.expandMapping(n, y, depth)
	case y.Tag == "!!bool":
		n.Shape, n.Text = Scalar, y.Value
		n.Bare = y.Value == "true" || y.Value == "false"
	case y.Tag != "!!null":
		// Only what JSON also calls a number is one: 007 and +15550100 stay text.
		n.Shape, n.Text = Scalar, y.Value
		n.Unquoted = y.Style == 0
		n.Bare = (y.Tag == "!!int" || y.Tag == "!!float") && json.Valid([]byte(y.Value))
	}
	return n
}

func (e *expander) refuse(n *Node, reason string) {
	n.Shape = Invalid
	e.report(n.Line, reason)
}

func (e *expander) expandMapping(n *Node, y *yaml.Node, depth int) {
	n.Shape = Mapping
	var inherited []*Node
	own := map[string]bool{}
	for i := 0; i+1 < len(y.Content); i += 2 {
		key, value := y.Content[i], y.Content[i+1]
		e.weight += len(key.Value)
		switch {
		case key.Kind != yaml.ScalarNode:
			e.refuse(n, `a key must be text: put a template in quotes, as in "{{.to}}"`)
			return
		case y.Style&yaml.FlowStyle != 0 && value.Tag == "!!null" && value.Value == "" && key.Value != "stdout":
			// The key is not shown: it may be the rest of a password.
			e.refuse(n, "a key between { and } has no value: put a space after each colon, and put a value with a comma in quotes")
			return
		}
		m := e.expand(value, depth+1)
		if key.Tag == "!!merge" {
			inherited = append(inherited, e.merged(m)...)
			continue
		}
		m.HashValue = m.Shape == Empty && value.Value == "" && hashValue.MatchString(key.LineComment+value.LineComment)
		m.Key, m.Line, own[key.Value] = key.Value, key.Line, true
		n.Members = append(n.Members, m)
	}
	for _, m := range inherited {
		if !own[m.Key] {
			own[m.Key] = true
			n.Members = append(n.Members, m)
		}
	}
}

// merged returns the members that the value of a << key brings in.
func (e *expander) merged(n *Node) (members []*Node) {
	sources := []*Node{n}
	if n.Shape == List {
		sources = n.Members
	}
	for _, source := range sources {
		if source.Shape == Mapping {
			members = append(members, source.Members...)
		} else if source.Shape != Invalid && !e.stopped {
			e.refuse(source, "<< needs a mapping, or a list of them")
		}
	}
	return members
}

// ToUTF8 follows and drops a byte-order mark. Text without one is left as it is.
func ToUTF8(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(xunicode.BOMOverride(transform.Nop), data)
	return data, err
}
