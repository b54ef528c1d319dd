package sluicetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/app"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/suggest"
	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/wire"
)

// Pipeline is a running Sluice. Its methods fail the test on an error, so call them from the test's goroutine.
// All but Conn, URL and Now first wait until all that can happen by now has.
type Pipeline struct {
	t         testing.TB
	app       app.Simulated
	conn      *nats.Conn
	client    *client.Client
	clock     *clock.Manual
	receivers *receivers
	names     map[config.Kind][]string // as last listed; a name is never taken away
}

// Option changes how a Pipeline starts.
type Option func(*Pipeline)

// At starts the clock at t, which matters under a calendar. By default it starts at the current second.
func At(t time.Time) Option { return func(p *Pipeline) { p.clock.Set(t) } }

// Start runs NATS and all four services with a config, until the test ends.
func Start[Text ~string | ~[]byte](t testing.TB, configYAML Text, options ...Option) *Pipeline {
	t.Helper()
	p := &Pipeline{t: t, clock: clock.NewManual(time.Now().UTC().Truncate(time.Second)), names: map[config.Kind][]string{}}
	p.receivers = newReceivers(p.clock.Now)
	for _, option := range options {
		option(p)
	}
	o := app.Defaults()
	var err error
	o.Config, err = configfile.Parse("config", []byte(configYAML))
	p.must(err)
	o.HTTP, o.NATSListen, o.Data, o.Shards = "127.0.0.1:0", "127.0.0.1:0", t.TempDir(), 1
	o.Log = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))

	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	t.Cleanup(stop)
	p.app, err = app.Simulation{Clock: p.clock, StandIn: p.receivers.answer}.Start(ctx, o)
	p.must(err)
	t.Cleanup(func() {
		stop()
		if err := p.app.Wait(); err != nil {
			t.Errorf("sluicetest: %v", err)
		}
	})
	p.conn, err = nats.Connect(p.app.NATSURL())
	p.must(err)
	t.Cleanup(p.conn.Close)
	p.client, err = client.New(p.URL(), client.Options{})
	p.must(err)
	t.Cleanup(p.client.Close)
	p.settle()
	return p
}

func (p *Pipeline) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("sluicetest: %v", err)
	}
}

// Conn is a client's connection to the embedded NATS. What is published on it is taken before the clock
// moves or a result is read, even if it asks for no reply.
func (p *Pipeline) Conn() *nats.Conn { return p.conn }

// Client is a client of the HTTP API, which may do anything. It runs on real time and does not move the clock, so to
// wait for a retry use [Pipeline.Advance], not its Wait.
func (p *Pipeline) Client() *client.Client {
	p.t.Helper()
	p.settle()
	return p.client
}

// URL is the root of the HTTP API.
func (p *Pipeline) URL() string { return p.app.URL() }

// Now is the time on the pipeline's clock.
func (p *Pipeline) Now() time.Time { return p.clock.Now() }

// Advance moves the clock on by d. It stops at each time on the way at which something is due, such as
// a level, a retry, a time-out or a rate's next slot, and returns once all that can happen has.
func (p *Pipeline) Advance(d time.Duration) {
	p.t.Helper()
	end := p.clock.Now().Add(d)
	for p.settle(); p.clock.Now().Before(end); p.settle() {
		next, ok := p.clock.Next()
		if !ok || next.After(end) {
			next = end
		}
		p.clock.Set(next)
	}
}

// settle waits until nothing can happen before the clock moves. A function given to Respond may have sent more, so it goes
// round again after any has run.
func (p *Pipeline) settle() {
	p.t.Helper()
	for again := true; again; again = p.receivers.responded() {
		p.must(p.conn.FlushTimeout(time.Minute))
		p.must(p.app.Settle(context.Background()))
	}
}

// Due returns a policy's due events so far, oldest first. It fails the test if the config has never had that policy.
func (p *Pipeline) Due(policy string) (events []wire.DueEvent) {
	p.t.Helper()
	p.settle()
	p.must(p.checkName(config.KindPolicy, policy))
	b := p.app.Broker()
	for seq := uint64(1); ; {
		msg, err := b.Due.GetMsg(context.Background(), seq, jetstream.WithGetMsgSubject(b.Namespace.Due(policy)))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return events
		}
		p.must(err)
		var e wire.DueEvent
		p.must(json.Unmarshal(msg.Data, &e))
		events, seq = append(events, e), msg.Sequence+1
	}
}

// Requests returns what a route has sent so far, oldest first and whatever the answer, with secrets masked.
// It fails the test if the config has never had that route.
func (p *Pipeline) Requests(route string) []wire.Request {
	p.t.Helper()
	p.settle()
	p.must(p.checkName(config.KindRoute, route))
	return p.receivers.requestsOf(route)
}

// Respond has respond answer each of a route's requests from now on, in place of any function given before.
// With nil, as at the start, each counts as delivered. The route need not exist yet, but the test fails at its end if it never did.
//
// Such functions run one at a time, on other goroutines than the test's. Of the pipeline they may use Now, Conn, URL,
// and a client that the test got before.
func (p *Pipeline) Respond(route string, respond func(wire.Request) Answer) {
	p.t.Helper()
	p.settle()
	p.receivers.set(route, respond)
	p.t.Cleanup(func() {
		p.t.Helper()
		if err := p.checkName(config.KindRoute, route); err != nil {
			p.t.Errorf("sluicetest: Respond: %v", err)
		}
	})
}

// checkName refuses a name that the config has never had, with which a test could pass by seeing nothing.
func (p *Pipeline) checkName(kind config.Kind, name string) error {
	if slices.Contains(p.names[kind], name) {
		return nil
	}
	names, err := p.app.Names(context.Background(), kind)
	p.names[kind] = names
	if err != nil || slices.Contains(names, name) {
		return err
	}
	return fmt.Errorf("the config has never had a %s %q; %s", kind, name, suggest.Hint(name, names))
}
