package connector_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/httpout"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/natsout"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/slackout"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/smtpout"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/stdout"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

func TestMain(m *testing.M) { ct.Main(m) }

// process is what a connector is given by the process around it.
type process struct {
	connector.Options
	nats *nats.Conn
}

func (p process) open(t testing.TB, r config.Route, c config.Connector) connector.Connector {
	constructors := map[string]func(*connector.Spec) connector.Connector{
		"http": httpout.New, "slack": slackout.New, "smtp": smtpout.New, "stdout": stdout.New,
		"nats": func(s *connector.Spec) connector.Connector { return natsout.New(s, p.nats) },
	}
	return ct.Open(t, constructors[c.Kind()], r, c, p.Options)
}

func open(t testing.TB, r config.Route, c config.Connector, o connector.Options) connector.Connector {
	return process{Options: o}.open(t, r, c)
}

// farEnd is a connector's config and the real server that it sends to.
type farEnd struct {
	config  config.Connector
	process process
	bodies  *ct.Inbox[string]
}

// A kind starts a far end that calls arrive with each request, before it answers.
var kinds = map[string]func(t *testing.T, arrive func(body string)) (config.Connector, process){
	"http": func(t *testing.T, arrive func(string)) (config.Connector, process) {
		return config.Connector{HTTP: &config.HTTP{URL: config.Plain(relayBodies(t, arrive))}}, process{}
	},
	"http2": func(t *testing.T, arrive func(string)) (config.Connector, process) {
		return config.Connector{HTTP: &config.HTTP{URL: config.Plain(relayBodies(t, arrive)), HTTP2: true}}, process{}
	},
	"slack": func(t *testing.T, arrive func(string)) (config.Connector, process) {
		return config.Connector{Slack: &config.Slack{URL: config.Plain(relayBodies(t, arrive))}}, process{}
	},
	"smtp": func(t *testing.T, arrive func(string)) (config.Connector, process) {
		return config.Connector{SMTP: ct.StartMail(t, &ct.MailServer{Arrive: arrive}).Config()}, process{}
	},
	"nats": func(t *testing.T, arrive func(string)) (config.Connector, process) {
		nc := ct.StartNATS(t, func(m *nats.Msg) {
			arrive(string(m.Data))
			_ = m.Respond(nil)
		})
		return config.Connector{NATS: &config.NATS{Subject: "out"}}, process{nats: nc}
	},
	"stdout": func(_ *testing.T, arrive func(string)) (config.Connector, process) {
		return config.Connector{Stdout: &config.Stdout{}}, process{Options: connector.Options{Stdout: lineWriter(arrive)}}
	},
}

func relayBodies(t *testing.T, arrive func(string)) string {
	return ct.Receive(t, func(_ http.ResponseWriter, r *http.Request) { arrive(string(ct.Must(io.ReadAll(r.Body)))) }).URL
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
			f := farEnd{bodies: &ct.Inbox[string]{}}
			f.config, f.process = start(t, func(body string) {
				f.bodies.Add(body)
				if hold != nil {
					hold()
				}
			})
			test(t, f)
		})
	}
}

func (f farEnd) open(t *testing.T, r config.Route) connector.Connector {
	return f.process.open(t, r, f.config)
}

func TestEveryKindDeliversOnceAndOnlyAfterTheGate(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, f farEnd) {
		r := ct.Hello()
		payload := r.Messages[0].Payload
		g := &ct.Gate{Decide: func() error {
			if r.Messages != nil || string(payload) != `{"text":"hello"}` || len(f.bodies.All()) > 0 {
				t.Error("at the gate, the messages must be unchanged and let go, and nothing sent")
			}
			clear(payload) // the pack is the dispatcher's again
			return nil
		}}
		if out := f.open(t, config.Route{}).Send(t.Context(), r, g); out.Kind != connector.Delivered {
			t.Fatal(out)
		}
		if g.Passes.Load() != 1 || g.Writes.Load() != 1 || len(f.bodies.All()) != 1 {
			t.Fatalf("%d passes, %d writes, %d requests", g.Passes.Load(), g.Writes.Load(), len(f.bodies.All()))
		}
		ct.Contains(t, f.bodies.Last(), "hello")
	})
}

func TestEveryKindSendsNothingWhenRefusedOrCancelled(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, f farEnd) {
		c := f.open(t, config.Route{})
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for round := range 2 { // on a new connection, then on a kept one
			g := &ct.Gate{Decide: func() error { return errors.New("lease lost") }}
			if out := c.Send(t.Context(), ct.Hello(), g); out.Kind != connector.NotSent || g.Writes.Load() != 0 {
				t.Fatalf("refused: %+v, %d writes", out, g.Writes.Load())
			}
			g = &ct.Gate{}
			if out := c.Send(ended, ct.Hello(), g); out.Kind != connector.NotSent || g.Passes.Load() != 0 {
				t.Fatalf("cancelled: %+v, %d passes", out, g.Passes.Load())
			}
			ct.Expect(t, c, ct.Hello(), connector.Delivered)
			if n := len(f.bodies.All()); n != round+1 {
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
					if out := c.Send(t.Context(), ct.Request(ct.Recipient, fmt.Sprintf(`"item-%d%d"`, sender, i)), &ct.Gate{}); out.Kind != connector.Delivered {
						t.Error(out)
					}
				}
			})
		}
		wg.Wait()
		if len(f.bodies.All()) != 80 {
			t.Fatalf("%d requests arrived", len(f.bodies.All()))
		}
		for i := range 80 {
			ct.Contains(t, strings.Join(f.bodies.All(), " "), fmt.Sprintf("item-%02d", i))
		}
	})
}

func TestEveryKindFinishesARequestInFlightAfterClose(t *testing.T) {
	closers := make(chan func(), 1)
	eachKind(t, func() { (<-closers)() }, func(t *testing.T, f farEnd) {
		c := f.open(t, config.Route{})
		closers <- c.Close
		ct.Expect(t, c, ct.Hello(), connector.Delivered)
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
			if cause != "interrupted" {
				setTimeout(&f.config, config.Duration(250*time.Millisecond))
			}
			out := f.open(t, config.Route{}).Send(ctx, ct.Hello(), &ct.Gate{})
			close(done)
			select {
			case <-arrived:
			case <-held: // the time ran out before the request was there
			}
			if out.Kind != connector.Retry || !strings.Contains(out.Detail, cause) {
				t.Errorf("got %+v, want a retry that says %q", out, cause)
			}
		}
	})
}

func setTimeout(c *config.Connector, d config.Duration) {
	switch {
	case c.HTTP != nil:
		c.HTTP.Timeout = d
	case c.Slack != nil:
		c.Slack.Timeout = d
	case c.SMTP != nil:
		c.SMTP.Timeout = d
	case c.NATS != nil:
		c.NATS.Timeout = d
	}
}

func TestEveryKindKeepsToMaxBytesAsSent(t *testing.T) {
	const limit = 2000
	eachKind(t, nil, func(t *testing.T, f farEnd) {
		c := f.open(t, ct.Bundled(limit))
		var payloads []string
		for i := range 40 {
			payloads = append(payloads, fmt.Sprintf(`{"text":"item-%02d %s"}`, i, strings.Repeat("<é\u0085", i%9)))
		}
		ct.Drain(t, c, payloads)
		bodies := f.bodies.All()
		if longest := len(slices.MaxFunc(bodies, func(a, b string) int { return len(a) - len(b) })); longest > limit || longest < limit*3/4 {
			t.Errorf("the longest of %d bodies has %d bytes", len(bodies), longest)
		}
		for i := range payloads {
			ct.Contains(t, strings.Join(bodies, " "), fmt.Sprintf("item-%02d", i))
		}

		large := `"` + strings.Repeat("x", limit) + `"`
		if out := ct.Expect(t, c, ct.Request(ct.Recipient, large, `"a"`, `"b"`), connector.Oversize); out.Fits != 1 {
			t.Errorf("a large first message: %+v", out)
		}
		ct.Contains(t, ct.Expect(t, c, ct.Request(ct.Recipient, large), connector.Dead).Detail, "bundle.max_bytes is 2000")
		if len(f.bodies.All()) != len(bodies) {
			t.Error("a request that was too large was sent")
		}
	})
}

func TestEveryKindHasADryRun(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, f farEnd) {
		var got ct.Inbox[wire.Request]
		c := open(t, ct.Bundled(0), f.config, connector.Options{DryRun: connector.Observe(got.Add)})
		if out := c.Send(t.Context(), ct.Hello(), &ct.Gate{Decide: func() error { return errors.New("no") }}); out.Kind != connector.NotSent {
			t.Fatal(out)
		}
		r := ct.Request(ct.Recipient, `"one"`, `"two"`)
		ct.Expect(t, c, r, connector.Delivered)
		shown := got.Last()
		if len(got.All()) != 1 || len(f.bodies.All()) != 0 || shown.Route != "r" || shown.Connector != "c" || shown.To != ct.Recipient ||
			shown.WebhookID != r.WebhookID || !slices.Equal(shown.MessageIDs, []string{"m0", "m1"}) || shown.Method == "" || shown.URL == "" {
			t.Fatalf("shown %+v, sent %q", got.All(), f.bodies.All())
		}
		ct.Contains(t, shown.Body, "one", "two")
	})
}

func TestEveryKindRepeatsABundleOnARouteThatNoLongerBundles(t *testing.T) {
	eachKind(t, nil, func(t *testing.T, f farEnd) {
		ct.Expect(t, f.open(t, config.Route{}), ct.Request(ct.Recipient, `"one"`, `"two"`), connector.Delivered)
		ct.Contains(t, f.bodies.Last(), "one", "two")
	})
}

func TestRoutesFromTheAPIAreGuarded(t *testing.T) {
	r, mail := ct.Receive(t, grantToken), ct.StartMail(t, &ct.MailServer{})
	connectors := []config.Connector{
		{HTTP: &config.HTTP{URL: config.Plain(r.URL)}},
		{HTTP: &config.HTTP{URL: config.Plain(strings.Replace(r.URL, "127.0.0.1", "localhost", 1))}},
		{HTTP: &config.HTTP{URL: config.Plain(r.URL), OAuth2: &config.OAuth2{TokenURL: r.URL}}},
		{HTTP: &config.HTTP{URL: config.Plain(r.URL), HTTP2: true}},
		{Slack: &config.Slack{URL: config.Plain(r.URL)}},
		{SMTP: mail.Config()},
	}
	for _, c := range connectors {
		ct.Contains(t, ct.Expect(t, open(t, config.Route{FromAPI: true}, c, connector.Options{}), ct.Hello(), connector.Fault).Detail, "loopback")
	}
	if n := r.Conns.Load() + mail.Conns.Load(); n != 0 {
		t.Fatalf("%d connections got through", n)
	}
	allowed := connector.Options{Guard: guard.New([]netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")})}
	for _, c := range connectors {
		ct.Expect(t, open(t, config.Route{FromAPI: true}, c, allowed), ct.Hello(), connector.Delivered)
	}
}

func grantToken(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, `{"access_token":"access-token-value"}`)
}
