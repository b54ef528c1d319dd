// Package dispatcher sends each route's messages through its pool of connectors, each at exactly its rate.
// It reads the bundles log, journals to the progress log, and cuts those and the main log, where the payloads lie.
package dispatcher

import (
	"cmp"
	"context"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/internal/sockets"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
	"github.com/sluice/sluice/services/dispatcher/internal/dedupe"
	"github.com/sluice/sluice/services/dispatcher/internal/history"
	"github.com/sluice/sluice/services/dispatcher/internal/reporter"
	"github.com/sluice/sluice/services/dispatcher/internal/route"
)

// These are how long an ended message is remembered, and history kept.
const (
	DefaultRememberFor = 24 * time.Hour
	DefaultKeepHistory = 7 * 24 * time.Hour
)

// socketBytes is about what a request in flight takes beside its body: a goroutine, and a connection with TLS.
const socketBytes = 16 << 10

// Options are the dispatcher's own settings.
type Options struct {
	// RememberFor and RememberCount bound a shard's remembered ids. A count of 0 leaves that to memory.
	RememberFor   time.Duration
	RememberCount int
	// KeepHistory is how long history is kept, if its share of the store allows.
	KeepHistory time.Duration
	// Guard limits the addresses that routes made through the API may reach.
	Guard *guard.Guard
	// Stdout takes the lines of stdout connectors.
	Stdout io.Writer
}

func (o Options) rememberLimits(shards int, share int64) dedupe.Limits {
	// A count that the operator has asked for is given its memory.
	bytes := max(share, int64(o.RememberCount)*int64(shards)*dedupe.BytesPerID)
	return dedupe.Limits{
		For: o.RememberFor, Count: cmp.Or(o.RememberCount, math.MaxInt), Bytes: bytes, Share: bytes / int64(shards), Used: new(atomic.Int64),
	}
}

var role = service.Role{
	Service: wire.Dispatcher, Input: protocol.LogBundles, Journal: protocol.LogProgress, Upstream: protocol.LogMain, DelayCommits: true, TailKinds: event.IsReport,
}

// noticeSender publishes the messages that a shard has for on_end and on_health.
func noticeSender(main []journal.Log, shard int) *outbox.Sender {
	return &outbox.Sender{Writer: "dispatcher." + strconv.Itoa(shard), Main: main}
}

// Run dispatches this replica's share of the shards until ctx ends.
func Run(ctx context.Context, env *service.Env, o Options) error {
	network := connector.Options{Now: env.Clock.Now, Namespace: env.Broker.Namespace, Stdout: o.Stdout, Guard: o.Guard}
	return run(ctx, env, o, func(*service.Shard, *shard, *reporter.Reporter) connector.Options { return network })
}

// run is Run with the connectors' options left to connectorOptions, which is called each time that a shard is taken over.
func run(ctx context.Context, env *service.Env, o Options, connectorOptions func(*service.Shard, *shard, *reporter.Reporter) connector.Options) error {
	b, metrics := env.Broker, newMetrics(env.Metrics)
	storeShares, requests := env.Store(), int(min(int64(sockets.Requests()), env.Memory.Requests/socketBytes))
	remember := o.rememberLimits(b.Shards, min(storeShares.RememberedIDs, env.Memory.RememberedIDs))
	budget, answerBytes := route.NewBudget(env.Memory.Requests, requests), min(storeShares.Answers, env.Memory.Answers)/int64(b.Shards)
	// The budget lets every route have one request, so with very many routes a request may still have to wait for a socket.
	freeSockets := make(chan struct{}, requests)
	transport.Lend(requests)
	defer transport.Lend(-requests)

	return env.Own(ctx, role, func(ctx context.Context, owned *service.Shard) error {
		var workers sync.WaitGroup
		defer workers.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		index := owned.Index
		store := bodies.New(b.Packs, b.Log(protocol.LogBundles, index), b.Log(protocol.LogProgress, index), b.Log(protocol.LogMain, index))
		s := &shard{index: index, shards: b.Shards, remember: remember, config: env.Config.Current, leased: owned.Lease.Valid}
		sending, interrupt := context.WithCancelCause(ctx)
		defer interrupt(nil)
		s.handOver.interrupt = func() { interrupt(errHandOver) }
		out := &sender{
			ctx: ctx, sending: sending, workers: &workers, idle: make(chan *route.Attempt), shard: s, owned: owned, sockets: freeSockets, clock: env.Clock, bodies: store,
		}
		s.env = route.Env{Budget: budget, Random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), Launch: out.launch}
		s.env.AnswerRoom, s.memory = answerBytes, env.Memory
		s.answer(owned.Queries, store)

		past := history.New(b.Log(protocol.LogHistory, index), history.Limits{For: o.KeepHistory, Bytes: storeShares.History / int64(b.Shards)})
		reports := reporter.New(reporter.Config{
			Tail: owned.Tail, Bodies: store, History: past, Notices: noticeSender(b.MainLogs(), index), Listener: newAnnouncer(b, metrics, owned.Log), Log: owned.Log,
		}, env.Clock, env.Health.Watch("history", "writing the history, on_end and on_health of shard "+strconv.Itoa(index)))
		(&historyQueries{s, owned.Queries, store, past, reports}).register()
		transports := connectorOptions(owned, s, reports)
		s.env.Connect = func(route string, r *config.Route, c *config.Connector) connector.Connector {
			return newConnector(route, r, c, transports, b.Conn)
		}
		defer reports.Start(ctx)()

		defer metrics.watch(s, owned.Queries)()
		defer s.close()
		return owned.Run(ctx, func(j *journal.Journal) journal.Stage { return s.open(j, env.Clock.Now()) })
	})
}
