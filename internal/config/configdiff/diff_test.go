package configdiff_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configdiff"
	ct "github.com/sluice/sluice/internal/config/configtest"
)

func TestADifferenceSaysWhenAQuotaStartsAfresh(t *testing.T) {
	connector := func(name, path string) string {
		return fmt.Sprintf("{ name: %s, quota: 100/d, http: { url: 'https://sms.example/%s' } }", name, path)
	}
	route := func(name string, connectors ...string) *config.Config {
		return ct.Parsed(fmt.Sprintf("routes: { %s: { connectors: [%s] } }", name, strings.Join(connectors, ", ")))
	}
	before := route("sms", connector("a", "one"))
	for name, c := range map[string]struct {
		after *config.Config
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
		_, note, _ := strings.Cut(configdiff.Diff(before, c.after).String(), "\n    note: ")
		if !strings.HasPrefix(note, c.want) || (note == "") != (c.want == "") {
			t.Errorf("%s: the note is %q, want %q", name, note, c.want)
		}
	}
}

func TestReplacingARouteSaysWhenItLosesItsSigningSecret(t *testing.T) {
	route := func(secret string) *config.Route {
		return ct.Parsed(fmt.Sprintf("routes: { r: { connectors: [{ name: a, http: { url: 'https://a.example', %s } }] } }", secret)).Routes["r"]
	}
	signed, unsigned := route("secret: { env: KEY }"), route("")
	if notes := configdiff.RouteNotes(signed, unsigned); len(notes) != 1 || !strings.Contains(notes[0], "a has lost its signing secret") {
		t.Errorf("the notes are %q", notes)
	}
	for _, pair := range [][2]*config.Route{{nil, unsigned}, {unsigned, unsigned}, {signed, signed}} {
		if notes := configdiff.RouteNotes(pair[0], pair[1]); notes != nil {
			t.Errorf("where none is lost, the notes are %q", notes)
		}
	}
}

func TestDiff(t *testing.T) {
	before := ct.Parsed(ct.Full)
	after := ct.Parsed(strings.NewReplacer("rate: 50/s", "rate: 80/s", "    ttl: 24h\n", "", "SECRET12", "other", "mail", "post", "SECRET13", "x", "60/s", "60/1s").Replace(ct.Full))
	want := `~ route ops-chat
    connectors.hook.slack.url: changed
~ route orders
    ttl: 1d -> (not set)
+ route post
~ route sms
    connectors.carrier-a.rate: 50/s -> 80/s
~ policy support
    levels.medium.notify: [{"route":"mail","to":"{{.data.assignee}}"}] -> [{"route":"post","to":"{{.data.assignee}}"}]
- route mail`
	if got := configdiff.Diff(before, after).String(); got != want {
		t.Errorf("got:\n%s", got)
	}
	if got := configdiff.Diff(before, ct.Parsed(ct.Full)).String(); got != "no changes" {
		t.Errorf("got:\n%s", got)
	}
}
