package config

import (
	"errors"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// minRepeat keeps a forgotten ticket from flooding the due stream.
	minRepeat = Duration(100 * time.Millisecond)
	maxTo     = 255
)

// checker holds a config to the rules that no one field's tag can state. It
// must cope with the zero values that the decoder leaves after a problem.
type checker struct {
	*report
	namespace wire.Namespace
}

// sorted iterates over a map in the order of its keys.
func sorted[V any](m map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}

func (c checker) config(cfg *Config) {
	for name, cal := range sorted(cfg.Calendars) {
		c.calendar(child("calendars", name), cal)
	}
	for name, l := range sorted(cfg.Limits) {
		c.limit(child("limits", name), l)
	}
	for name, r := range sorted(cfg.Routes) {
		path := child("routes", name)
		c.route(path, r)
		c.tenant(path, name, r)
		c.referToLimits(path, r, cfg.Limits)
		c.referToRoutes(path, name, r, func(name string) *Route { return cfg.Routes[name] }, maps.Keys(cfg.Routes))
		if r.Window != nil {
			refer(c, child(path, "window.calendar"), "calendar", r.Window.Calendar, cfg.Calendars)
		}
	}
	c.onCall(cfg)
	c.tokens(cfg.Tokens)
	keyOwners := map[string]string{}
	for name, p := range sorted(cfg.Policies) {
		path := child("policies", name)
		c.policy(path, p)
		c.recipients(path, p, cfg)
		refer(c, child(path, "calendar"), "calendar", p.Calendar, cfg.Calendars)
		for field, route := range p.routes() {
			refer(c, child(path, field), "route", route, cfg.Routes)
		}
		if !p.RoutingKey.IsZero() {
			key := string(encode(&p.RoutingKey).appendJSON(nil, forStore))
			if owner, taken := keyOwners[key]; taken {
				c.add(child(path, "routing_key"), "", "the policy %s has the same key, and a key selects one policy", owner)
			}
			keyOwners[key] = name
		}
	}
}

// routes yields each route that the policy names, after the field that names it.
func (p *Policy) routes() iter.Seq2[string, string] {
	return func(yield func(field, route string) bool) {
		if p.OnDue != "" && !yield("on_due", p.OnDue) || p.OnChange != "" && !yield("on_change", p.OnChange) {
			return
		}
		for i, level := range p.Levels {
			for j, n := range level.Notify {
				if n.Route != "" && !yield(item(item("levels", i)+".notify", j)+".route", n.Route) {
					return
				}
			}
		}
	}
}

func refer[V any](c checker, path, what, name string, known map[string]V) {
	if _, ok := known[name]; ok || name == "" {
		return
	}
	hint := ""
	if !c.full() {
		hint = suggest(name, slices.Sorted(maps.Keys(known)))
	}
	c.add(path, name, "no such %s; %s", what, hint)
}

func fits[T any](c checker, path string, entry *T) {
	if len(encode(entry).appendJSON(nil, forStore)) > MaxEntryBytes {
		c.add(path, "", "is larger than %s", Size(MaxEntryBytes))
	}
}

// Compile returns the calendar that c describes. A nil c gives nil: round the clock.
func (c *Calendar) Compile() (*calendar.Calendar, error) {
	if c == nil {
		return nil, nil
	}
	return calendar.New(calendar.Spec(*c))
}

func (c checker) calendar(path string, cal *Calendar) {
	fits(c, path, cal)
	_, err := cal.Compile()
	if spec, ok := errors.AsType[*calendar.SpecError](err); ok {
		c.add(child(path, spec.Field), "", "%s", spec.Reason)
	}
}

func (c checker) policy(path string, p *Policy) {
	fits(c, path, p)
	if p.Repeat != 0 && p.Repeat < minRepeat {
		c.add(child(path, "repeat"), p.Repeat.String(), "must be at least %s", minRepeat)
	}
	if p.Source != nil {
		c.source(child(path, "source"), p.Source)
		if p.Source.To != "" || p.Source.ID != "" {
			c.add(child(path, "source"), "", "to and id are for a route's source: a command has all its fields in its body")
		}
	}
	for i := range p.Levels {
		level, at := &p.Levels[i], item(child(path, "levels"), i)
		if i > 0 && level.After <= p.Levels[i-1].After {
			c.add(at+".after", level.After.String(), "must be later than the level before, at %s: each counts from the ticket's opening", p.Levels[i-1].After)
		}
		if slices.ContainsFunc(p.Levels[:i], func(l Level) bool { return l.Name == level.Name }) {
			c.add(at+".name", level.Name, "another level has this name")
		}
		if first := p.BreachLevel(); level.Breach && first != level {
			c.add(at+".breach", "", "the level %s is the breach already; give each target, such as first response and resolution, a policy of its own", first.Name)
		}
		for j, n := range level.Notify {
			at := item(at+".notify", j)
			if !strings.Contains(n.To, "{{") && utf8.RuneCountInString(n.To) > maxTo {
				c.add(at+".to", "", "is longer than %d characters", maxTo)
			}
			c.template(at+".to", render.Text, n.To, dueFields)
			c.template(at+".text", render.Text, n.Text, dueFields)
			c.template(at+".when", render.Text, n.When, dueFields)
			if n.When != "" && !strings.Contains(n.When, "{{") {
				c.add(at+".when", "", `must be a template that prints true or false, such as '{{eq .data.severity "critical"}}'`)
			}
			if n.To != "" && n.Route == "" {
				c.add(at+".to", "", "goes only with route: a person's steps say where they are reached")
			}
		}
	}
}

// The top-level fields that templates can read.
var (
	dueFields     = keysOf(reflect.TypeFor[wire.DueEvent]())
	requestFields = []string{"id", "to", "topic", "payload", "headers", "messages", "payloads"}
	sourceFields  = []string{"subject", "tokens", "headers", "payload"}
)

func (c checker) template(path string, compile func(string) (*render.Template, error), src string, known []string) {
	if t, err := compile(src); err != nil {
		c.add(path, "", "%v", err)
	} else {
		c.reads(path, t.Fields(), known)
	}
}

func (c checker) reads(path string, fields, known []string) {
	for _, name := range fields {
		if !slices.Contains(known, name) {
			c.add(path, "", "the template reads .%s, which is not one of .%s; %s", name, strings.Join(known, ", ."), suggestField(name, known))
		}
	}
}

func suggestField(name string, known []string) string {
	if meant, alike := Nearest(name, known); alike {
		return "did you mean ." + meant + "?"
	}
	for _, object := range []string{"payload", "answer"} {
		if slices.Contains(known, object) {
			return "did you mean ." + object + "." + name + "?"
		}
	}
	return "did you mean .data." + name + "?"
}

func (c checker) route(path string, r *Route) {
	fits(c, path, r)
	if r.Bundle != nil && r.Bundle.MaxBytes > MaxBundleBytes {
		c.add(child(path, "bundle.max_bytes"), r.Bundle.MaxBytes.String(), "must be at most %s", Size(MaxBundleBytes))
	}
	if r.Source != nil {
		c.source(child(path, "source"), r.Source)
	}
	c.subscribe(child(path, "subscribe"), r.Subscribe)
	c.history(child(path, "history"), r.History)
	if r.ContentType != "" {
		if err := wire.CheckContentType(r.ContentType); err != nil {
			c.add(child(path, "content_type"), r.ContentType, "%v", err)
		}
	}
	c.forwardHeaders(child(path, "forward_headers"), r.ForwardHeaders)
	names, active := map[string]bool{}, false
	for i := range r.Connectors {
		conn, at := &r.Connectors[i], item(child(path, "connectors"), i)
		if names[conn.Name] {
			c.add(at+".name", conn.Name, "another connector of this route has this name")
		}
		names[conn.Name], active = true, active || !conn.Standby
		c.connector(at, conn)
		c.reserve(at, conn.Pace())
	}
	c.patterns(path, r)
	if !active {
		c.add(child(path, "connectors"), "", "at least one connector must not be a standby")
	}
}

func (c checker) source(path string, s *Source) {
	if strings.ContainsAny(s.Stream, `.*>/\`) || hasSpace(s.Stream) {
		c.add(path+".stream", s.Stream, `a stream's name has no spaces and none of . * > / \`)
	}
	if s.Subject != "" && !validSubject(s.Subject) {
		c.add(path+".subject", s.Subject, "a subject is words joined by dots, with no spaces; * stands for a word, and a final > for the rest")
	}
	c.template(path+".to", render.Text, s.To, sourceFields)
	c.template(path+".id", render.Text, s.ID, sourceFields)
	if s.ID != "" && !IsTemplate(s.ID) {
		c.add(path+".id", s.ID, `is the same for every message, so only the first would be delivered; write a template, such as "{{.payload.order_id}}"`)
	}
}

// IsTemplate reports whether a setting's text has an action.
func IsTemplate(text string) bool { return strings.Contains(text, "{{") }

func hasSpace(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
}

func validSubject(subject string) bool {
	words := strings.Split(subject, ".")
	return !hasSpace(subject) && !slices.Contains(words, "") && !slices.Contains(words[:len(words)-1], ">")
}
