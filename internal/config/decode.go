package config

import (
	"encoding"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/pkg/wire"
)

const (
	nameRule = "a name is 1 to 64 letters, digits, _ or -"
	// anchorPrefix starts a top-level key that is ignored: a place for YAML anchors.
	anchorPrefix = "x-"
)

var (
	envName       = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	shellVariable = regexp.MustCompile(`\$\{[A-Z_][A-Z0-9_]*(:?[-?][^}]*)?\}`)
	booleans      = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
)

// decoder fills the config's types from nodes, by their tags. It goes on past
// a problem, leaving that field zero. It shows a value only once it knows that
// the value stands where no secret belongs.
type decoder struct {
	*report
	api bool // the input is a route sent to the API
}

func (d *decoder) decode(n *node, v reflect.Value, path string, r rule) {
	d.lines[path] = n.line
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	unit, isUnit := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch {
	case n.shape == invalid:
		d.bad[path] = true
	case r.operator && d.api:
		d.add(path, "", "only the config file may set this: it uses the server's own files or NATS connection")
	case v.Type() == stdoutType && (n.shape == empty || n.text == "true"):
	case v.Type() == bodyType && n.shape != empty:
		d.body(n, v, path)
	case n.shape == empty:
		if r.required || v.Type() == bodyType || v.Kind() != reflect.Map && v.Kind() != reflect.Slice {
			d.add(path, "", "has no value")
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
	case v.Kind() == reflect.Bool && d.is(scalar, n, path):
		b, ok := booleans[strings.ToLower(n.text)]
		if v.SetBool(b); !ok {
			d.add(path, n.text, "must be true or false")
		}
	}
}

func (d *decoder) is(want shape, n *node, path string) bool {
	if n.shape != want {
		d.add(path, "", "must be %s, not %s", want, n.shape)
	}
	return n.shape == want
}

// distinct returns a mapping's members, reporting each repeated key.
func (d *decoder) distinct(n *node, path string) []*node {
	seen := make(map[string]bool, len(n.members))
	return slices.DeleteFunc(slices.Clone(n.members), func(m *node) bool {
		repeated := seen[m.key]
		if seen[m.key] = true; repeated {
			d.addAt(m.line, child(path, m.key), "", "this key appears twice")
		}
		return repeated
	})
}

func (d *decoder) object(n *node, v reflect.Value, path string) {
	if f, ok := shortField(v.Type()); ok && n.shape == scalar {
		d.lines[child(path, f.key)] = n.line
		d.decode(n, v.Field(f.index), path, f.rule)
		return
	}
	if n.shape != mapping {
		d.add(path, "", "must be %s, with the keys {%s}, not %s", mapping, strings.Join(keysOf(v.Type()), ", "), n.shape)
		return
	}
	if level, ok := v.Addr().Interface().(*Level); ok {
		level.Priority = DefaultPriority
	}
	fields, given := fieldsOf(v.Type()), map[string]bool{}
	for _, m := range d.distinct(n, path) {
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == m.key })
		switch {
		case i >= 0 && d.api && m.shape == empty && !fields[i].rule.kind: // in JSON, null means absent
		case i >= 0:
			given[m.key] = true
			d.decode(m, v.Field(fields[i].index), child(path, m.key), fields[i].rule)
		case v.Type() != reflect.TypeFor[Config]() || !strings.HasPrefix(m.key, anchorPrefix):
			given[d.unknown(m, path, keysOf(v.Type()))] = true
		}
	}
	var kinds []string
	chosen := 0
	for _, f := range fields {
		if f.rule.required && !given[f.key] {
			d.add(child(path, f.key), "", "is required")
		}
		if f.rule.kind {
			if kinds = append(kinds, f.key); given[f.key] {
				chosen++
			}
		}
	}
	if len(kinds) > 0 && chosen != 1 {
		d.addAt(n.line, path, "", "needs exactly one of "+strings.Join(kinds, ", "))
	}
}

// unknown reports a key that is not valid, and returns the one that was
// probably meant, which then is not reported as missing too.
func (d *decoder) unknown(n *node, path string, valid []string) string {
	if d.full() {
		d.err.More++
		return ""
	}
	// After a colon without its space comes a value, perhaps a secret.
	key, _, _ := strings.Cut(n.key, ":")
	reason := "unknown key; " + suggest(key, valid)
	if trimmed := strings.TrimSpace(key); trimmed != key {
		key, reason = trimmed, "this key has a non-breaking or other stray space: retype the line's spaces"
	}
	d.addAt(n.line, child(path, key), "", reason)
	meant, alike := Nearest(key, valid)
	if !alike {
		return ""
	}
	if _, written := d.lines[child(path, meant)]; !written {
		d.bad[child(path, meant)] = true
	}
	return meant
}

func (d *decoder) table(n *node, v reflect.Value, path string, r rule) {
	if !d.is(mapping, n, path) || !d.count(len(n.members), path, r) {
		return
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(n.members)))
	each := r.ofMembers()
	each.blank = true
	for _, m := range d.distinct(n, path) {
		if r.names && !wire.ValidName(m.key) {
			d.addAt(m.line, path, m.key, nameRule)
			continue
		}
		member := reflect.New(v.Type().Elem()).Elem()
		d.decode(m, member, child(path, m.key), each)
		v.SetMapIndex(reflect.ValueOf(m.key), member)
	}
}

// list also takes a single value as a list of one.
func (d *decoder) list(n *node, v reflect.Value, path string, r rule) {
	members := n.members
	if n.shape != list {
		if !standsAlone(v.Type().Elem()) {
			d.add(path, "", "must be a list: start each entry with a dash")
			return
		}
		members = []*node{n}
	}
	if !d.count(len(members), path, r) {
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(members), len(members)))
	for i, m := range members {
		d.decode(m, v.Index(i), item(path, i), r.ofMembers())
	}
}

// standsAlone reports whether one value of type t may be written for a list of them.
func standsAlone(t reflect.Type) bool {
	return t.Kind() != reflect.Struct || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) || t == secretType
}

func (d *decoder) count(n int, path string, r rule) bool {
	switch {
	case n < r.min:
		d.add(path, "", "needs at least %d", r.min)
	case r.max > 0 && n > r.max:
		d.add(path, "", "has %d entries, and may have at most %d", n, r.max)
	default:
		return true
	}
	return false
}

func (d *decoder) text(n *node, path string, r rule) string {
	if !d.is(scalar, n, path) {
		return ""
	}
	choice := slices.IndexFunc(r.enum, func(s string) bool { return strings.EqualFold(s, n.text) })
	switch {
	case choice >= 0:
		return r.enum[choice]
	case r.enum != nil && (!r.template || !IsTemplate(n.text)):
		d.add(path, n.text, "not a valid choice; %s", suggest(n.text, r.enum))
	case r.name && !wire.ValidName(n.text):
		d.add(path, n.text, nameRule)
	case n.text == "" && !r.blank:
		d.add(path, "", "is empty")
	case r.max > 0 && utf8.RuneCountInString(n.text) > r.max:
		d.add(path, "", "is longer than %d characters", r.max)
	case strings.Contains(n.text, Hidden):
		d.add(path, "", "%s only stands for a secret in Sluice's answers: give the real value", Hidden)
	case shellVariable.MatchString(n.text):
		d.add(path, "", "${NAME} is not expanded: write a secret as { env: NAME }, and anything else in full")
	case strings.HasPrefix(n.text, "“") && strings.HasSuffix(n.text, "”") && n.unquoted:
		d.add(path, "", `is in curly quotes, which would become part of the value: use straight ones (")`)
	default:
		return n.text
	}
	return ""
}

func (d *decoder) integer(n *node, path string, r rule) int {
	if !d.is(scalar, n, path) {
		return 0
	}
	i, err := strconv.Atoi(strings.ReplaceAll(n.text, "_", ""))
	if err != nil || i < r.min || i > r.max {
		d.add(path, n.text, "must be a whole number from %d to %d", r.min, r.max)
		return 0
	}
	return i
}

func (d *decoder) unit(n *node, v reflect.Value, unit encoding.TextUnmarshaler, path string, r rule) {
	if !d.is(scalar, n, path) {
		return
	}
	if err := unit.UnmarshalText([]byte(n.text)); err != nil {
		d.add(path, n.text, "%v", err)
	} else if r.positive && v.IsZero() {
		d.add(path, n.text, "must be above zero, or left out")
	}
}

func (d *decoder) secret(n *node, path string, r rule) Secret {
	if n.shape == scalar {
		return Plain(d.text(n, path, r))
	}
	if n.shape != mapping || len(n.members) != 1 {
		d.add(path, "", "must be text, { env: NAME } or { file: PATH }")
		return Secret{}
	}
	ref := n.members[0]
	switch {
	case ref.key != "env" && ref.key != "file":
		d.bad[path] = true
		d.unknown(ref, path, []string{"env", "file"})
	case d.api:
		d.add(child(path, ref.key), "", "only the config file may read the server's environment or files: give the value itself")
		d.bad[path] = true
	case ref.key == "file":
		return FromFile(d.text(ref, path, rule{}))
	case envName.MatchString(ref.text):
		return FromEnv(ref.text)
	default:
		d.add(path, "", "env takes the name of a variable, of letters, digits and _, with no $")
	}
	return Secret{}
}

func (d *decoder) body(n *node, v reflect.Value, path string) {
	if n.shape == scalar && !strings.HasPrefix(strings.TrimSpace(n.text), "{{") {
		d.add(path, "", `would be sent as one JSON string: write the body as a mapping, such as { text: "{{.payload.text}}" }`)
		return
	}
	d.checkBody(n, path)
	v.SetBytes(n.appendJSON(nil, forStore))
}

func (d *decoder) checkBody(n *node, path string) {
	switch n.shape {
	case scalar:
		d.text(n, path, rule{blank: true})
	case mapping:
		d.distinct(n, path)
	}
	for _, m := range n.members {
		d.checkBody(m, path)
	}
}
