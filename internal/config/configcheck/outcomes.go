package configcheck

import (
	"regexp/syntax"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/document"
)

func (c checker) outcome(path string, o config.Outcome, mail bool) {
	if o.Hold != 0 && o.Then != config.ThenThrottled && o.Then != "" {
		c.Add(path+".hold", o.Hold.String(), "goes only with then: throttled")
	}
	ofAnswer := o.Status != 0 || o.BodyMatches != "" || len(o.Header) > 0
	switch {
	case o.Timeout && ofAnswer:
		c.Add(path+".timeout", "", "a time-out has no answer to match: give it a rule of its own")
	case mail && len(o.Header) > 0:
		c.Add(path+".header", "", "an SMTP reply has no headers: use status or body_matches")
	case !o.Timeout && !ofAnswer && !c.silenced[path+".status"] && !c.silenced[path+".body_matches"] && !c.silenced[path+".header"] && !c.silenced[path+".timeout"]:
		c.Add(path, "", "would match every answer: give status, header, body_matches or timeout")
	}
	for name := range config.Sorted(o.Header) {
		if !headerName.MatchString(name) {
			c.Add(path+".header", name, headerNameRule)
		}
	}
}

// maxPatternSize bounds a route's patterns together. A few characters of repetition compile to
// thousands of instructions, which a dispatcher keeps in memory and runs on every answer.
const maxPatternSize = 20_000

// patterns checks each pattern of a route's outcomes without compiling it.
func (c checker) patterns(path string, r *config.Route) {
	size := 0
	check := func(at, src string) {
		if size > maxPatternSize {
			return
		}
		if pattern, err := syntax.Parse(src, syntax.Perl); err != nil {
			c.Add(at, src, "%v", err)
		} else if size += patternSize(pattern); size > maxPatternSize {
			c.Add(at, src, "the route's patterns are over %d characters with each {n} written out: use * or + instead", maxPatternSize)
		}
	}
	for i, conn := range r.Connectors {
		for j, o := range conn.Outcomes() {
			at := document.Item(document.Item(document.Child(path, "connectors"), i)+"."+conn.Kind()+".outcomes", j)
			check(at+".body_matches", o.BodyMatches)
			for name, src := range config.Sorted(o.Header) {
				check(document.Child(at+".header", name), src)
			}
		}
	}
}

func patternSize(pattern *syntax.Regexp) int {
	size := 1
	if pattern.Op == syntax.OpLiteral {
		size = len(pattern.Rune)
	}
	for _, part := range pattern.Sub {
		size += max(pattern.Min, pattern.Max, 1) * patternSize(part)
	}
	return size
}
