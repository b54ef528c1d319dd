package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestADifferenceSaysWhenAQuotaStartsAfresh(t *testing.T) {
	connector := func(name, path string) string {
		return fmt.Sprintf("{ name: %s, quota: 100/d, http: { url: 'https://sms.example/%s' } }", name, path)
	}
	route := func(name string, connectors ...string) *Config {
		return parsed(fmt.Sprintf("routes: { %s: { connectors: [%s] } }", name, strings.Join(connectors, ", ")))
	}
	before := route("sms", connector("a", "one"))
	for name, c := range map[string]struct {
		after *Config
		want  string
	}{
		"renamed":                  {route("sms", connector("b", "one")), ""},
		"edited":                   {route("sms", connector("a", "two")), ""},
		"joined by another":        {route("sms", connector("a", "one"), connector("b", "two")), ""},
		"renamed beside a new one": {route("sms", connector("b", "two"), connector("c", "one")), ""},
		"replaced, with no quota":  {route("sms", "{ name: b, stdout: {} }"), ""},
		"an unrelated route":       {route("mail", connector("a", "two")), ""},
		"renamed and edited":       {route("sms", connector("b", "two")), "the quota of b starts afresh: what a has spent"},
		"its route renamed":        {route("texts", connector("a", "one")), "the quota of a starts afresh: what was spent in the route sms"},
	} {
		_, note, _ := strings.Cut(Diff(before, c.after).String(), "\n    note: ")
		if !strings.HasPrefix(note, c.want) || (note == "") != (c.want == "") {
			t.Errorf("%s: the note is %q, want %q", name, note, c.want)
		}
	}
}
