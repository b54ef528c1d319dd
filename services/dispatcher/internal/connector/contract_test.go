package connector

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
)

// farEnd is a connector's config and the real server that it sends to.
type farEnd struct {
	config  config.Connector
	options Options
	bodies  *inbox[string]
}

// A kind starts a far end that calls arrive with each request, before it answers.
var kinds = map[string]func(t *testing.T, arrive func(body string)) (config.Connector, Options){
	"http": func(t *testing.T, arrive func(string)) (config.Connector, Options) {
		return config.Connector{HTTP: &config.HTTP{URL: plain(relayBodies(t, arrive))}}, Options{}
	},
	"slack": func(t *testing.T, arrive func(string)) (config.Connector, Options) {
		return config.Connector{Slack: &config.Slack{URL: plain(relayBodies(t, arrive))}}, Options{}
	},
	"smtp": func(t *testing.T, arrive func(string)) (config.Connector, Options) {
		return config.Connector{SMTP: startMail(t, &mailServer{arrive: arrive}).config()}, Options{}
	},
	"nats": func(t *testing.T, arrive func(string)) (config.Connector, Options) {
		nc := startNATS(t, func(m *nats.Msg) {
			arrive(string(m.Data))
			_ = m.Respond(nil)
		})
		return config.Connector{NATS: &config.NATS{Subject: "out"}}, Options{NATS: nc}
	},
	"stdout": func(_ *testing.T, arrive func(string)) (config.Connector, Options) {
		return config.Connector{Stdout: &config.Stdout{}}, Options{Stdout: lineWriter(arrive)}
	},
}

func relayBodies(t *testing.T, arrive func(string)) string {
	return receive(t, func(_ http.ResponseWriter, r *http.Request) { arrive(string(must(io.ReadAll(r.Body)))) }).URL
}

type lineWriter func(string)

func (w lineWriter) Write(p []byte) (int, error) {
	w(strings.TrimSuffix(string(p), "\n"))
	return len(p), nil
}

// eachKind runs test for every kind of connector. If hold is not nil, the far end calls it before each answer.
func eachKind(t *testing.T, hold func(), test func(*testing.T, farEnd)) {
	for name, start := range kinds {
		t.Run(name, func(t *testing.T) {
			f := farEnd{bodies: &inbox[string]{}}
			f.config, f.options = start(t, func(body string) {
				f.bodies.add(body)
				if hold != nil {
					hold()
				}
			})
			test(t, f)
		})
	}
}

func (f farEnd) open(t *testing.T, r config.Route) Connector { return open(t, r, f.config, f.options) }

func TestEveryKindDeliversOnceAndOnlyAfterTheGate(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, f farEnd) {
		r := hello()
		payload := r.Messages[0].Payload
		g := &testGate{decide: func() error {
			if r.Messages != nil || string(payload) != `{"text":"hello"}` || len(f.bodies.all()) > 0 {
				t.Error("at the gate, the messages must be unchanged and let go, and nothing sent")
			}
			clear(payload) // the pack is the dispatcher's again
			return nil
		}}
		if out := f.open(t, config.Route{}).Send(t.Context(), r, g); out.Kind != Delivered {
			t.Fatal(out)
		}
		if g.passed.Load() != 1 || g.wrote.Load() != 1 || len(f.bodies.all()) != 1 {
			t.Fatalf("%d passes, %d writes, %d requests", g.passed.Load(), g.wrote.Load(), len(f.bodies.all()))
		}
		contains(t, f.bodies.last(), "hello")
	})
}

func TestEveryKindSendsNothingWhenRefusedOrCancelled(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, f farEnd) {
		c := f.open(t, config.Route{})
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for round := range 2 { // on a new connection, then on a kept one
			g := &testGate{decide: func() error { return errors.New("lease lost") }}
			if out := c.Send(t.Context(), hello(), g); out.Kind != NotSent || g.wrote.Load() != 0 {
				t.Fatalf("refused: %+v, %d writes", out, g.wrote.Load())
			}
			g = &testGate{}
			if out := c.Send(ended, hello(), g); out.Kind != NotSent || g.passed.Load() != 0 {
				t.Fatalf("cancelled: %+v, %d passes", out, g.passed.Load())
			}
			expect(t, c, hello(), Delivered)
			if n := len(f.bodies.all()); n != round+1 {
				t.Fatalf("%d requests arrived in %d rounds", n, round+1)
			}
		}
	})
}

func TestEveryKindIsSafeForConcurrentUse(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, f farEnd) {
		c := f.open(t, config.Route{})
		var wg sync.WaitGroup
		for sender := range 8 {
			wg.Go(func() {
				for i := range 10 {
					if out := c.Send(t.Context(), request(recipient, fmt.Sprintf(`"item-%d%d"`, sender, i)), &testGate{}); out.Kind != Delivered {
						t.Error(out)
					}
				}
			})
		}
		wg.Wait()
		if len(f.bodies.all()) != 80 {
			t.Fatalf("%d requests arrived", len(f.bodies.all()))
		}
		for i := range 80 {
			contains(t, strings.Join(f.bodies.all(), " "), fmt.Sprintf("item-%02d", i))
		}
	})
}

func TestEveryKindFinishesARequestInFlightAfterClose(t *testing.T) {
	closers := make(chan func(), 1)
	eachKind(t, func() { (<-closers)() }, func(t *testing.T, f farEnd) {
		c := f.open(t, config.Route{})
		closers <- c.Close
		expect(t, c, hello(), Delivered)
	})
}

func TestEveryKindGivesUpOnASilentReceiver(t *testing.T) {
	held := make(chan func(), 1)
	eachKind(t, func() { (<-held)() }, func(t *testing.T, f farEnd) {
		if f.config.Stdout != nil {
			return // a write has no answer to wait for
		}
		for _, cause := range []string{"interrupted", "timed out after 250ms"} {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			arrived, done := make(chan struct{}), make(chan struct{})
			held <- func() {
				close(arrived)
				if cause == "interrupted" {
					cancel()
				}
				<-done
			}
			c := f.open(t, config.Route{})
			if cause != "interrupted" {
				setTimeout(c, 250*time.Millisecond)
			}
			out := c.Send(ctx, hello(), &testGate{})
			close(done)
			select {
			case <-arrived:
			case <-held: // the time ran out before the request was there
			}
			if out.Kind != Retry || !strings.Contains(out.Detail, cause) {
				t.Errorf("got %+v, want a retry that says %q", out, cause)
			}
		}
	})
}

func setTimeout(c Connector, d time.Duration) {
	switch c := c.(type) {
	case *httpConnector:
		c.timeout = d
	case *smtpConnector:
		c.timeout = d
	case *natsConnector:
		c.timeout = d
	}
}

func TestEveryKindKeepsToMaxBytesAsSent(t *testing.T) {
	const limit = 2000
	eachKind(t, nil, func(t *testing.T, f farEnd) {
		c := f.open(t, bundled(limit))
		var payloads []string
		for i := range 40 {
			payloads = append(payloads, fmt.Sprintf(`{"text":"item-%02d %s"}`, i, strings.Repeat("<é\u0085", i%9)))
		}
		drain(t, c, payloads)
		bodies := f.bodies.all()
		if longest := len(slices.MaxFunc(bodies, func(a, b string) int { return len(a) - len(b) })); longest > limit || longest < limit*3/4 {
			t.Errorf("the longest of %d bodies has %d bytes", len(bodies), longest)
		}
		for i := range payloads {
			contains(t, strings.Join(bodies, " "), fmt.Sprintf("item-%02d", i))
		}

		large := `"` + strings.Repeat("x", limit) + `"`
		if out := expect(t, c, request(recipient, large, `"a"`, `"b"`), Oversize); out.Fits != 1 {
			t.Errorf("a large first message: %+v", out)
		}
		contains(t, expect(t, c, request(recipient, large), Dead).Detail, "bundle.max_bytes is 2000")
		if len(f.bodies.all()) != len(bodies) {
			t.Error("a request that was too large was sent")
		}
	})
}

func TestEveryKindCanBeCaptured(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, f farEnd) {
		var got inbox[wire.Request]
		c := open(t, bundled(0), f.config, Options{Capture: got.add})
		if out := c.Send(t.Context(), hello(), &testGate{decide: func() error { return errors.New("no") }}); out.Kind != NotSent {
			t.Fatal(out)
		}
		r := request(recipient, `"one"`, `"two"`)
		expect(t, c, r, Delivered)
		shown := got.last()
		if len(got.all()) != 1 || len(f.bodies.all()) != 0 || shown.Route != "r" || shown.Connector != "c" || shown.To != recipient ||
			shown.WebhookID != r.WebhookID || !slices.Equal(shown.MessageIDs, []string{"m0", "m1"}) || shown.Method == "" || shown.URL == "" {
			t.Fatalf("captured %+v, sent %q", got.all(), f.bodies.all())
		}
		contains(t, shown.Body, "one", "two")
	})
}

func TestEveryKindRepeatsABundleOnARouteThatNoLongerBundles(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, f farEnd) {
		expect(t, f.open(t, config.Route{}), request(recipient, `"one"`, `"two"`), Delivered)
		contains(t, f.bodies.last(), "one", "two")
	})
}
