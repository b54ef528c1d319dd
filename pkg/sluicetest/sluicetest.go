// Package sluicetest runs the whole of Sluice inside a test, on a clock that the test moves.
//
// It is the real pipeline on an embedded NATS, with two differences: nothing is fsynced, and requests are
// captured and counted as delivered, never sent. It listens only on free loopback ports, and needs none
// of the config's secrets.
package sluicetest

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/app"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/pkg/wire"
)

// settleTimeout is real time, and only ends a test that would otherwise hang.
const settleTimeout = time.Minute

// Pipeline is a running Sluice. Its methods fail the test on an error, so call them from the test's goroutine.
type Pipeline struct {
	t     testing.TB
	app   *app.App
	conn  *nats.Conn
	clock *clock.Manual
	// settleIngest covers the publishes that nobody awaits a reply to.
	settleIngest func(context.Context) error

	mu       sync.Mutex
	requests map[string][]wire.Request
}

// Option changes how a Pipeline starts.
type Option func(*Pipeline)

// At starts the clock at t, which matters under a calendar. By default it starts at the current second.
func At(t time.Time) Option { return func(p *Pipeline) { p.clock.Set(t) } }

// Start runs NATS and all four services with a config, until the test ends.
func Start[Text ~string | ~[]byte](t testing.TB, configYAML Text, options ...Option) *Pipeline {
	t.Helper()
	p := &Pipeline{t: t, clock: clock.NewManual(time.Now().UTC().Truncate(time.Second)), requests: map[string][]wire.Request{}}
	for _, option := range options {
		option(p)
	}
	o := app.Defaults()
	var err error
	o.Config, err = configfile.Parse("config", []byte(configYAML))
	p.must(err)
	o.HTTP, o.NATSListen, o.Data, o.Shards, o.Throwaway = "127.0.0.1:0", "127.0.0.1:0", t.TempDir(), 1, true
	o.Clock, o.Capture = p.clock, p.capture
	o.IngestSettler = func(settle func(context.Context) error) { p.settleIngest = settle }
	o.Log = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))

	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	t.Cleanup(stop)
	p.app, err = app.Start(ctx, o)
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
	p.settle()
	return p
}

func (p *Pipeline) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("sluicetest: %v", err)
	}
}

func (p *Pipeline) capture(r wire.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests[r.Route] = append(p.requests[r.Route], r)
}

// Conn is a client's connection to the embedded NATS. What is published on it is taken before the clock
// moves or a result is read, even if it asks for no reply.
func (p *Pipeline) Conn() *nats.Conn { return p.conn }

// URL is the root of the HTTP API.
func (p *Pipeline) URL() string { return p.app.URL() }

// Now is the time on the pipeline's clock.
func (p *Pipeline) Now() time.Time { return p.clock.Now() }

// Advance moves the clock on by d. It stops at each time on the way at which something is due, a level,
// a scheduled message or a rate limit's next slot, and returns once all that can happen has.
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

// settle waits for the services in the order in which work passes through them.
func (p *Pipeline) settle() {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), settleTimeout)
	defer cancel()
	p.must(p.conn.FlushWithContext(ctx))
	p.must(p.settleIngest(ctx))
	_, err := query.Ask(ctx, p.app.Broker(), protocol.QueryEscalatorSettled, 0, protocol.None{})
	p.must(err)
	_, err = query.Ask(ctx, p.app.Broker(), protocol.QueryDispatcherSettled, 0, protocol.None{})
	p.must(err)
}

// Due returns a policy's due events so far, oldest first.
func (p *Pipeline) Due(policy string) (events []wire.DueEvent) {
	p.t.Helper()
	p.settle()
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

// Requests returns what a route would have sent so far, with secrets masked.
func (p *Pipeline) Requests(route string) []wire.Request {
	p.t.Helper()
	p.settle()
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests[route])
}
