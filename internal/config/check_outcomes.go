package config

import "regexp/syntax"

func (c checker) outcome(path string, o Outcome, mail bool) {
	if o.Hold != 0 && o.Then != ThenThrottled && o.Then != "" {
		c.add(path+".hold", o.Hold.String(), "goes only with then: throttled")
	}
	ofAnswer := o.Status != 0 || o.BodyMatches != "" || len(o.Header) > 0
	switch {
	case o.Timeout && ofAnswer:
		c.add(path+".timeout", "", "a time-out has no answer to match: give it a rule of its own")
	case mail && len(o.Header) > 0:
		c.add(path+".header", "", "an SMTP reply has no headers: use status or body_matches")
	case !o.Timeout && !ofAnswer && !c.bad[path+".status"] && !c.bad[path+".body_matches"] && !c.bad[path+".header"] && !c.bad[path+".timeout"]:
		c.add(path, "", "would match every answer: give status, header, body_matches or timeout")
	}
	for name := range sorted(o.Header) {
		if !headerName.MatchString(name) {
			c.add(path+".header", name, headerNameRule)
		}
	}
}

// maxPatternSize bounds a route's patterns together. A few characters of repetition compile to
// thousands of instructions, which a dispatcher keeps in memory and runs on every answer.
const maxPatternSize = 20_000

// patterns checks each pattern of a route's outcomes without compiling it.
func (c checker) patterns(path string, r *Route) {
	size := 0
	check := func(at, src string) {
		if size > maxPatternSize {
			return
		}
		if pattern, err := syntax.Parse(src, syntax.Perl); err != nil {
			c.add(at, src, "%v", err)
		} else if size += patternSize(pattern); size > maxPatternSize {
			c.add(at, src, "the route's patterns are over %d characters with each {n} written out: use * or + instead", maxPatternSize)
		}
	}
	for i, conn := range r.Connectors {
		for j, o := range conn.Outcomes() {
			at := item(item(child(path, "connectors"), i)+"."+conn.Kind()+".outcomes", j)
			check(at+".body_matches", o.BodyMatches)
			for name, src := range sorted(o.Header) {
				check(child(at+".header", name), src)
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
