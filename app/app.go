// Package app wires a process: its HTTP listener, its connection to NATS, the config and its services.
package app

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/bundler"
	"github.com/sluice/sluice/services/dispatcher"
	"github.com/sluice/sluice/services/escalator"
	"github.com/sluice/sluice/services/ingest"
)

// App is a running process.
type App struct {
	options  Options
	platform platform
	ingest   *ingest.Service // nil if the process does not run it
	env      service.Env
	http     *httpServer
	tls      *tls.Config      // nil for none
	server   *broker.Embedded // nil if another NATS was joined
	fsync    broker.Fsync
	board    *health.Board
	// freeDisk says how many more bytes the store's disk, or the joined NATS, would take.
	freeDisk func() (int64, error)

	ctx      context.Context
	fail     context.CancelCauseFunc
	services sync.WaitGroup // but for ingest, which stops after them
	started  []wire.Service
	closers  []func() // run last to first, once the services have stopped
	done     chan struct{}
	err      error
}

// process is the part of Health that stands for the process as a whole.
const process = "sluice"

var errStopping = errors.New("stopping")

// Start returns once the services are running. Until then, which may be long if NATS is not there,
// the probes are served and say so. The process stops cleanly when ctx ends.
func Start(ctx context.Context, o Options) (*App, error) { return machine.start(ctx, o) }

func (p platform) start(ctx context.Context, o Options) (*App, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	a := &App{options: o, platform: p, done: make(chan struct{})}
	a.ctx, a.fail = context.WithCancelCause(ctx)
	err := a.start()
	if err != nil {
		a.fail(err)
	}
	go a.stop(ctx)
	if err != nil {
		<-a.done
		return nil, err
	}
	return a, nil
}

// URL is where this process serves HTTP.
func (a *App) URL() string { return a.http.url }

// NATSURL is where clients reach the embedded NATS, or "" if there is none to reach.
func (a *App) NATSURL() string {
	if a.server == nil || a.options.NATSListen == "" {
		return ""
	}
	return a.server.URL()
}

// Broker is the process's connection to NATS, with its streams and buckets.
func (a *App) Broker() *broker.Broker { return a.env.Broker }

func (a *App) stop(parent context.Context) {
	<-a.ctx.Done()
	if cause := context.Cause(a.ctx); !errors.Is(cause, context.Cause(parent)) {
		a.err = cause
	}
	a.env.Health.Set(process, errStopping)
	a.services.Wait()
	a.close()
	close(a.done)
}

func (a *App) close() {
	for _, closer := range slices.Backward(a.closers) {
		closer()
	}
}

// background runs something until the services, and all that was opened later, have stopped.
func (a *App) background(run func(context.Context)) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(a.ctx))
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	a.closers = append(a.closers, running.Wait, cancel)
}

func (a *App) start() (err error) {
	o, registry := &a.options, prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	a.env = service.Env{Clock: a.platform.clock, Log: o.Log, Metrics: registry, Health: health.New(o.Log), Leases: lease.DefaultTiming()}
	a.env.Memory = memory.Divide(o.Memory, o.Services, o.NATS == "")
	a.env.Backpressure = memory.NewBackpressure(a.env.Memory, o.Log)
	a.env.Health.Set(process, health.ErrStarting)
	registry.MustRegister(a.env.Health)
	a.background(a.env.Health.Run)
	if a.tls, err = o.serverTLS(); err != nil {
		return err
	}
	if a.http, err = listen(o.HTTP, a.tls, a.env.Memory.Clients, a.env.Health, registry, o.Log); err != nil {
		return err
	}
	a.closers = append(a.closers, a.http.close)
	for _, step := range []func() error{a.serveProfiles, a.openBroker, a.shareProblems, a.checkFsync, a.sizeStore, a.upgradeStore, a.watchForDamage, a.sharePublicURL, a.openConfig} {
		if err := step(); err != nil {
			return err
		}
	}
	for _, s := range wire.Services() {
		a.run(s)
	}
	return a.awaitServices()
}

func (a *App) openBroker() (err error) {
	o, target := &a.options, a.options.target()
	host, _ := os.Hostname() // it only helps an operator tell replicas apart
	a.env.Replica = host + "-" + strings.ToLower(rand.Text()[:6])
	if o.NATS == "" {
		a.server, err = a.platform.embed(broker.EmbedOptions{
			Dir: o.Data, Listen: o.NATSListen, Namespace: o.Namespace, Token: o.Token, SendToken: o.SendToken, TLS: a.tls, Log: o.Log,
		})
		if err != nil {
			return err
		}
		a.closers = append(a.closers, a.server.Close)
		a.background(func(ctx context.Context) { a.server.Supervise(ctx, a.env.Health) })
		// The lock on the data folder shows the last process of this name to be dead, so its leases need not run out.
		target, a.env.Replica = a.server.Target(), "embedded"
	}
	a.env.Broker, err = broker.Open(a.ctx, broker.Options{
		Target: target, Namespace: o.Namespace, Shards: o.Shards, Replicas: o.Replicas, CacheBytes: int(a.env.Memory.Packs), Log: o.Log, Health: a.env.Health,
	})
	if err == nil {
		a.closers = append(a.closers, a.env.Broker.Close)
	}
	return err
}

// run starts a service, if it is this process's to run and has not been started.
func (a *App) run(s wire.Service) {
	o := &a.options
	if !o.runs(s) || slices.Contains(a.started, s) {
		return
	}
	a.started = append(a.started, s)
	a.env.Health.Set(string(s), health.ErrStarting)
	ended := func(err error) {
		if err != nil && a.ctx.Err() == nil {
			a.fail(fmt.Errorf("%s: %w", s, err))
		}
	}
	switch addresses := guard.New(o.AllowNetworks); s {
	case wire.Ingest:
		a.ingest = ingest.New(&a.env, ingest.Options{
			Mount: a.http.mount, Token: o.Token, SendToken: o.SendToken, Guard: addresses, Version: o.Version, PortalOrigins: o.PortalOrigins,
			FreeDisk: a.freeDisk, Fsync: a.fsyncState, Problems: a.board.Problems, NewChecker: dispatcher.NewChecker,
		})
		// It goes on taking work while a stopping dispatcher waits for a slow receiver.
		a.background(func(ctx context.Context) { ended(a.ingest.Run(ctx)) })
	case wire.Bundler:
		a.services.Go(func() { ended(bundler.Run(a.ctx, &a.env)) })
	case wire.Dispatcher:
		a.services.Go(func() {
			ended(a.platform.runDispatcher(a.ctx, &a.env, dispatcher.Options{
				RememberFor: o.RememberFor, RememberCount: o.RememberCount, KeepHistory: o.KeepHistory, Guard: addresses, Stdout: o.Stdout,
			}))
		})
	case wire.Escalator:
		a.services.Go(func() { ended(escalator.Run(a.ctx, &a.env)) })
	}
}

func (a *App) awaitServices() error {
	for a.env.Health.Set(process, nil); ; {
		starting, changed := a.env.Health.Starting()
		if !starting {
			return nil
		}
		select {
		case <-changed:
		case <-a.ctx.Done():
			return context.Cause(a.ctx)
		}
	}
}
