package configcheck

import (
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/document"
	"github.com/sluice/sluice/internal/render"
)

const (
	// minRepeat keeps a forgotten ticket from flooding the due stream.
	minRepeat = config.Duration(100 * time.Millisecond)
	maxTo     = 255
)

func (c checker) policy(path string, p *config.Policy) {
	checkSize(c, path, p)
	if p.Repeat != 0 && p.Repeat < minRepeat {
		c.Add(document.Child(path, "repeat"), p.Repeat.String(), "must be at least %s", minRepeat)
	}
	if p.Source != nil {
		c.source(document.Child(path, "source"), p.Source)
		if p.Source.To != "" || p.Source.ID != "" {
			c.Add(document.Child(path, "source"), "", "to and id are for a route's source: a command has all its fields in its body")
		}
	}
	for i := range p.Levels {
		level, at := &p.Levels[i], document.Item(document.Child(path, "levels"), i)
		if i > 0 && level.After <= p.Levels[i-1].After {
			c.Add(at+".after", level.After.String(), "must be later than the level before, at %s: each counts from the ticket's opening", p.Levels[i-1].After)
		}
		if slices.ContainsFunc(p.Levels[:i], func(l config.Level) bool { return l.Name == level.Name }) {
			c.Add(at+".name", level.Name, "another level has this name")
		}
		if first := p.BreachLevel(); level.Breach && first != level {
			c.Add(at+".breach", "", "the level %s is the breach already; give each target, such as first response and resolution, a policy of its own", first.Name)
		}
		for j, n := range level.Notify {
			at := document.Item(at+".notify", j)
			if !strings.Contains(n.To, "{{") && utf8.RuneCountInString(n.To) > maxTo {
				c.Add(at+".to", "", "is longer than %d characters", maxTo)
			}
			c.template(at+".to", render.Text, n.To, dueFields)
			c.template(at+".text", render.Text, n.Text, dueFields)
			c.template(at+".when", render.Text, n.When, dueFields)
			if n.When != "" && !strings.Contains(n.When, "{{") {
				c.Add(at+".when", "", `must be a template that prints true or false, such as '{{eq .data.severity "critical"}}'`)
			}
			if n.To != "" && n.Route == "" {
				c.Add(at+".to", "", "goes only with route: a person's steps say where they are reached")
			}
		}
	}
}

func (c checker) calendar(path string, cal *config.Calendar) {
	checkSize(c, path, cal)
	_, err := cal.Compile()
	if spec, ok := errors.AsType[*calendar.SpecError](err); ok {
		c.Add(document.Child(path, spec.Field), "", "%s", spec.Reason)
	}
}
