package sluicetest_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/sluicetest"
	"github.com/sluice/sluice/pkg/wire"
)

const namedConfig = `
routes:
  texts: { connectors: [{ name: a, stdout: {} }] }
policies:
  support: { levels: [{ after: 1h, name: late }] }
`

// failures is a test that keeps its failures, in place of failing.
type failures struct {
	testing.TB
	text string
}

func (f *failures) Errorf(format string, args ...any) { f.text += fmt.Sprintf(format, args...) }

func (f *failures) Fatalf(format string, args ...any) {
	f.Errorf(format, args...)
	runtime.Goexit()
}

func TestAMistypedNameFailsTheTest(t *testing.T) {
	for want, use := range map[string]func(*sluicetest.Pipeline){
		`route "txets"; did you mean "texts"?`:      func(p *sluicetest.Pipeline) { p.Requests("txets") },
		`route "support"; the nearest is "texts"`:   func(p *sluicetest.Pipeline) { p.Requests("support") },
		`policy "supprot"; did you mean "support"?`: func(p *sluicetest.Pipeline) { p.Due("supprot") },
		`route "text"; did you mean "texts"?`:       func(p *sluicetest.Pipeline) { p.Respond("text", nil) },
	} {
		var got failures
		t.Run(want, func(t *testing.T) {
			got.TB = t
			p := sluicetest.Start(&got, namedConfig)
			var using sync.WaitGroup
			using.Go(func() { use(p) })
			using.Wait()
		})
		if !strings.Contains(got.text, want) {
			t.Errorf("the test's failures are %q, want %q", got.text, want)
		}
	}
}

func TestANameThatTheConfigOnceHadCanBeRead(t *testing.T) {
	p := sluicetest.Start(t, namedConfig)
	p.Respond("brief", nil)
	send(t, p, wire.Message{Route: "texts"})
	request(t, p, "sluice.ticket.support", `{"action": "open", "key": "T-1"}`)
	p.Advance(time.Hour)
	request(t, p, "sluice.ticket.support", `{"action": "resolve", "key": "T-1"}`)

	// This route comes and goes between two of the pipeline's calls.
	c := p.Client()
	_, err := c.Routes.Put(t.Context(), "brief", []byte(`{"connectors": [{"name": "a", "http": {"url": "https://a.example"}}]}`))
	must(t, err)
	_, err = c.Routes.Delete(t.Context(), "brief")
	must(t, err)
	_, err = c.Apply(t.Context(), "next.yaml", []byte(`routes: { other: { connectors: [{ name: a, stdout: {} }] } }`), false)
	must(t, err)

	if texts, brief, due := p.Requests("texts"), p.Requests("brief"), p.Due("support"); len(texts) != 1 || len(brief) != 0 || len(due) != 1 {
		t.Errorf("got %d and %d requests and %d due events, want 1, 0 and 1", len(texts), len(brief), len(due))
	}
}
