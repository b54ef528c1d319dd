package configfile

import (
	"encoding"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configcheck"
	"github.com/sluice/sluice/internal/config/document"
	"github.com/sluice/sluice/internal/suggest"
	"github.com/sluice/sluice/pkg/wire"
)

// anchorPrefix starts a top-level key that is ignored: a place for YAML anchors.
const anchorPrefix = "x-"

var (
	envName         = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	shellVariable   = regexp.MustCompile(`\$\{[A-Z_][A-Z0-9_]*(:?[-?][^}]*)?\}`)
	digitsAndCommas = regexp.MustCompile(`^[0-9,]{1,20}$`)
	booleans        = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
)

// decoder fills the config's types from nodes, by their tags. It goes on past
// a problem, leaving that field zero. It shows a value only once it knows that
// the value stands where no secret belongs.
type decoder struct {
	*configcheck.Report
	api bool // the input is a route sent to the API
}

func (d *decoder) decode(n *document.Node, v reflect.Value, path string, r document.Rule) {
	d.SetLine(path, n.Line)
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	unit, isUnit := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch {
	case n.Shape == document.Invalid:
		d.Silence(path)
	case r.Operator && d.api:
		d.Add(path, "", "only the config file may set this: it uses the server's own files or NATS connection")
	case v.Type() == stdoutType && (n.Shape == document.Empty || n.Text == "true"):
	case v.Type() == bodyType && n.Shape != document.Empty:
		d.body(n, v, path)
	case n.Shape == document.Empty:
		if r.Required || v.Type() == bodyType || v.Kind() != reflect.Map && v.Kind() != reflect.Slice {
			d.Add(path, "", "has no value")
		}
	case v.Type() == secretType:
		v.Set(reflect.ValueOf(d.secret(n, path, r)))
	case isUnit:
		d.unit(n, v, unit, path, r)
	case v.Kind() == reflect.Struct:
		d.object(n, v, path)
	case v.Kind() == reflect.Map:
		d.table(n, v, path, r)
	case v.Kind() == reflect.Slice:
		d.list(n, v, path, r)
	case v.Kind() == reflect.String:
		v.SetString(d.text(n, path, r))
	case v.Kind() == reflect.Int:
		v.SetInt(int64(d.integer(n, path, r)))
	case v.Kind() == reflect.Bool && d.is(document.Scalar, n, path):
		b, ok := booleans[strings.ToLower(n.Text)]
		v.SetBool(b)
		if !ok {
			d.Add(path, n.Text, "must be true or false")
		}
	}
}

func (d *decoder) is(want document.Shape, n *document.Node, path string) bool {
	if n.Shape != want {
		d.Add(path, "", "must be %s, not %s", want, n.Shape)
	}
	return n.Shape == want
}

// distinct returns a mapping's members, reporting each repeated key.
func (d *decoder) distinct(n *document.Node, path string) []*document.Node {
	seen := make(map[string]bool, len(n.Members))
	return slices.DeleteFunc(slices.Clone(n.Members), func(m *document.Node) bool {
		repeated := seen[m.Key]
		seen[m.Key] = true
		if repeated {
			d.AddAt(m.Line, document.Child(path, m.Key), "", "this key appears twice")
		}
		return repeated
	})
}

func (d *decoder) object(n *document.Node, v reflect.Value, path string) {
	if f, ok := document.ShortField(v.Type()); ok && n.Shape == document.Scalar {
		d.SetLine(document.Child(path, f.Key), n.Line)
		d.decode(n, v.Field(f.Index), path, f.Rule)
		return
	}
	if n.Shape != document.Mapping {
		d.Add(path, "", "must be %s, with the keys {%s}, not %s", document.Mapping, strings.Join(document.KeysOf(v.Type()), ", "), n.Shape)
		return
	}
	if level, ok := v.Addr().Interface().(*config.Level); ok {
		level.Priority = config.DefaultPriority
	}
	fields, given := document.FieldsOf(v.Type()), map[string]bool{}
	for _, m := range d.distinct(n, path) {
		i := slices.IndexFunc(fields, func(f document.Field) bool { return f.Key == m.Key })
		switch {
		case i >= 0 && d.api && m.Shape == document.Empty && !fields[i].Rule.Kind: // in JSON, null means absent
		case i >= 0:
			given[m.Key] = true
			d.decode(m, v.Field(fields[i].Index), document.Child(path, m.Key), fields[i].Rule)
		case v.Type() != reflect.TypeFor[config.Config]() || !strings.HasPrefix(m.Key, anchorPrefix):
			given[d.unknown(m, path, document.KeysOf(v.Type()))] = true
		}
	}
	var kinds []string
	chosen := 0
	for _, f := range fields {
		if f.Rule.Required && !given[f.Key] {
			d.Add(document.Child(path, f.Key), "", "is required")
		}
		if f.Rule.Kind {
			kinds = append(kinds, f.Key)
			if given[f.Key] {
				chosen++
			}
		}
	}
	if len(kinds) > 0 && chosen != 1 {
		d.AddAt(n.Line, path, "", "needs exactly one of "+strings.Join(kinds, ", "))
	}
}

// unknown reports a key that is not valid, and returns the one that was
// probably meant, which then is not reported as missing too.
func (d *decoder) unknown(n *document.Node, path string, valid []string) string {
	if d.Full() {
		d.AddAt(n.Line, path, "", "") // only counted
		return ""
	}
	// After a colon without its space comes a value, perhaps a secret.
	key, _, _ := strings.Cut(n.Key, ":")
	reason := "unknown key; " + suggest.Hint(key, valid)
	if trimmed := strings.TrimSpace(key); trimmed != key {
		key, reason = trimmed, "this key has a non-breaking or other stray space: retype the line's spaces"
	}
	d.AddAt(n.Line, document.Child(path, key), "", reason)
	meant, alike := suggest.Nearest(key, valid)
	if !alike {
		return ""
	}
	if _, written := d.Line(document.Child(path, meant)); !written {
		d.Silence(document.Child(path, meant))
	}
	return meant
}

func (d *decoder) table(n *document.Node, v reflect.Value, path string, r document.Rule) {
	if !d.is(document.Mapping, n, path) || !d.count(len(n.Members), path, r) {
		return
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(n.Members)))
	each := r.OfMembers()
	each.Blank = true
	for _, m := range d.distinct(n, path) {
		if r.Names && !wire.ValidName(m.Key) {
			d.AddAt(m.Line, path, m.Key, configcheck.NameRule)
			continue
		}
		member := reflect.New(v.Type().Elem()).Elem()
		d.decode(m, member, document.Child(path, m.Key), each)
		v.SetMapIndex(reflect.ValueOf(m.Key), member)
	}
}

// list also takes a single value as a list of one.
func (d *decoder) list(n *document.Node, v reflect.Value, path string, r document.Rule) {
	members := n.Members
	if n.Shape != document.List {
		if !standsAlone(v.Type().Elem()) {
			d.Add(path, "", "must be a list: start each entry with a dash")
			return
		}
		members = []*document.Node{n}
	}
	if v.Type().Elem() == rateType {
		members = rejoinNumbers(members)
	}
	if !d.count(len(members), path, r) {
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(members), len(members)))
	for i, m := range members {
		d.decode(m, v.Index(i), document.Item(path, i), r.OfMembers())
	}
}

// rejoinNumbers puts [20,000/d], which YAML splits at its comma, together again, so that the error is about what was typed.
func rejoinNumbers(members []*document.Node) (joined []*document.Node) {
	for _, m := range members {
		if len(joined) > 0 {
			last := *joined[len(joined)-1]
			if digitsAndCommas.MatchString(last.Text) && m.Line == last.Line && m.Column == last.Column+len(last.Text)+len(",") {
				last.Text += "," + m.Text
				joined[len(joined)-1] = &last
				continue
			}
		}
		joined = append(joined, m)
	}
	return joined
}

// standsAlone reports whether one value of type t may be written for a list of them.
func standsAlone(t reflect.Type) bool {
	return t.Kind() != reflect.Struct || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) || t == secretType
}

func (d *decoder) count(n int, path string, r document.Rule) bool {
	switch {
	case n < r.Min:
		d.Add(path, "", "needs at least %d", r.Min)
	case r.Max > 0 && n > r.Max:
		d.Add(path, "", "has %d entries, and may have at most %d", n, r.Max)
	default:
		return true
	}
	return false
}

func (d *decoder) text(n *document.Node, path string, r document.Rule) string {
	if !d.is(document.Scalar, n, path) {
		return ""
	}
	choice := slices.IndexFunc(r.Enum, func(s string) bool { return strings.EqualFold(s, n.Text) })
	switch {
	case choice >= 0:
		return r.Enum[choice]
	case r.Enum != nil && (!r.Template || !config.IsTemplate(n.Text)):
		d.Add(path, n.Text, "not a valid choice; %s", suggest.Hint(n.Text, r.Enum))
	case r.Name && !wire.ValidName(n.Text):
		d.Add(path, n.Text, configcheck.NameRule)
	case n.Text == "" && !r.Blank:
		d.Add(path, "", "is empty")
	case r.Max > 0 && utf8.RuneCountInString(n.Text) > r.Max:
		d.Add(path, "", "is longer than %d characters", r.Max)
	case strings.Contains(n.Text, config.Hidden):
		d.Add(path, "", "%s only stands for a secret in Sluice's answers: give the real value", config.Hidden)
	case shellVariable.MatchString(n.Text):
		d.Add(path, "", "${NAME} is not expanded: write a secret as { env: NAME }, and anything else in full")
	case strings.HasPrefix(n.Text, "“") && strings.HasSuffix(n.Text, "”") && n.Unquoted:
		d.Add(path, "", `is in curly quotes, which would become part of the value: use straight ones (")`)
	default:
		return n.Text
	}
	return ""
}

func (d *decoder) integer(n *document.Node, path string, r document.Rule) int {
	if !d.is(document.Scalar, n, path) {
		return 0
	}
	i, err := strconv.Atoi(strings.ReplaceAll(n.Text, "_", ""))
	if err != nil || i < r.Min || i > r.Max {
		d.Add(path, n.Text, "must be a whole number from %d to %d", r.Min, r.Max)
		return 0
	}
	return i
}

func (d *decoder) unit(n *document.Node, v reflect.Value, unit encoding.TextUnmarshaler, path string, r document.Rule) {
	if !d.is(document.Scalar, n, path) {
		return
	}
	if err := unit.UnmarshalText([]byte(n.Text)); err != nil {
		d.Add(path, n.Text, "%v", err)
	} else if r.Positive && v.IsZero() {
		d.Add(path, n.Text, "must be above zero, or left out")
	}
}

func (d *decoder) secret(n *document.Node, path string, r document.Rule) config.Secret {
	if n.Shape == document.Scalar {
		return config.Plain(d.text(n, path, r))
	}
	if n.Shape != document.Mapping || len(n.Members) != 1 {
		d.Add(path, "", "must be text, { env: NAME } or { file: PATH }")
		return config.Secret{}
	}
	ref := n.Members[0]
	switch {
	case ref.Key != "env" && ref.Key != "file":
		d.Silence(path)
		d.unknown(ref, path, []string{"env", "file"})
	case d.api:
		d.Add(document.Child(path, ref.Key), "", "only the config file may read the server's environment or files: give the value itself")
		d.Silence(path)
	case ref.Key == "file" && strings.ContainsFunc(ref.Text, unicode.IsControl):
		d.Add(path, "", `the file's name has a control character, as \n or \t gives between double quotes: write each backslash twice, or use single quotes`)
	case ref.Key == "file":
		return config.FromFile(d.text(ref, path, document.Rule{}))
	case envName.MatchString(ref.Text):
		return config.FromEnv(ref.Text)
	default:
		d.Add(path, "", "env takes the name of a variable, of letters, digits and _, with no $")
	}
	return config.Secret{}
}

func (d *decoder) body(n *document.Node, v reflect.Value, path string) {
	if n.Shape == document.Scalar && !strings.HasPrefix(strings.TrimSpace(n.Text), "{{") {
		d.Add(path, "", `would be sent as one JSON string: write the body as a mapping, such as { text: "{{.payload.text}}" }`)
		return
	}
	d.checkBody(n, path)
	v.SetBytes(n.JSON())
}

func (d *decoder) checkBody(n *document.Node, path string) {
	if n.HashValue {
		d.AddAt(n.Line, document.Child(path, n.Key), "", "would be sent as null, since # starts a comment: put the value in quotes, or write null")
	}
	switch n.Shape {
	case document.Scalar:
		d.text(n, path, document.Rule{Blank: true})
	case document.Mapping:
		d.distinct(n, path)
	}
	for _, m := range n.Members {
		d.checkBody(m, path)
	}
}

var (
	secretType = reflect.TypeFor[config.Secret]()
	bodyType   = reflect.TypeFor[json.RawMessage]()
	rateType   = reflect.TypeFor[config.Rate]()
	stdoutType = reflect.TypeFor[config.Stdout]()
)
