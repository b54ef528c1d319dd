// Package dispatcher sends each route's messages through its pool of connectors, each at exactly its rate.
// It reads the bundles log, journals to the progress log, and cuts both.
package dispatcher

import (
	"context"
	"io"
	"sync"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/internal/sockets"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/ledger"
	"github.com/sluice/sluice/services/dispatcher/internal/schedule"
)

// Retention says how long an ended message is remembered.
type Retention = ledger.Retention

// DefaultRetention is a day, or a shard's last million.
func DefaultRetention() Retention { return ledger.DefaultRetention() }

// Options are the dispatcher's own settings.
type Options struct {
	Retention Retention
	// Guard limits the addresses that routes made through the API may reach.
	Guard *guard.Guard
	// Stdout takes the lines of stdout connectors.
	Stdout io.Writer
	// Capture, if set, is handed each request in place of sending it.
	Capture func(wire.Request)
}

var role = service.Role{Service: wire.Dispatcher, Input: wire.LogBundles, Journal: wire.LogProgress, Upstream: wire.LogMain, Rests: true}

// Run dispatches this replica's share of the shards until ctx ends.
func Run(ctx context.Context, env *service.Env, o Options) error {
	metrics := newMetrics(env.Metrics)
	transports := connector.Options{Now: env.Clock.Now, NATS: env.Broker.Conn, Stdout: o.Stdout, Guard: o.Guard, Capture: o.Capture}
	connect := func(route string, r *config.Route, c *config.Connector) connector.Connector {
		return newConnector(route, r, c, transports)
	}
	// Each shard plans for a share of the sockets, which keeps its hanging routes from taking all. Only with more
	// shards than usual, or more routes than sockets, does a request have to wait for one of these places.
	places := make(chan struct{}, sockets.Requests())
	share := max(cap(places)/min(env.Broker.Shards, broker.DefaultShards), 1)
	return env.Own(ctx, role, func(ctx context.Context, tenure *service.Shard) error {
		var workers sync.WaitGroup
		defer workers.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		b, index := env.Broker, tenure.Index
		store := bodies.New(b.Packs, b.Log(wire.LogBundles, index), b.Log(wire.LogProgress, index), b.Log(wire.LogMain, index))
		s := &shard{
			index: index, shards: b.Shards, sockets: share, retention: o.Retention, config: env.Config.Current,
			leased: tenure.Lease.Valid,
		}
		events := newAnnouncer(b)
		workers.Go(func() { events.run(ctx) })
		out := &sender{
			ctx: ctx, workers: &workers, idle: make(chan *schedule.Attempt), shard: s, tenure: tenure,
			places: places, clock: env.Clock, bodies: store, events: events, metrics: metrics,
		}
		s.effects = schedule.Effects{Connect: connect, Launch: out.launch}
		s.answer(tenure.Queries, store)
		defer metrics.watch(s, tenure.Queries)()
		defer s.close()
		return tenure.Run(ctx, func(j *journal.Journal) journal.Stage { return s.open(j, env.Clock.Now()) })
	})
}
