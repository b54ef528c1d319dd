// Package source delivers what arrives on the streams that routes and policies name as their source.
//
// Each source has a durable consumer, and a registration in the state bucket. One replica reads it: the holder of the
// lease on its name's shard. The lease serves only to keep the order. Nothing is lost or stored twice without it, as
// a message is acknowledged only once it is on disk, and has an id by which a second delivery is dropped.
package source

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
)

// retryPause is the wait after any failure to read a source.
const retryPause = 500 * time.Millisecond

// Sources reads those of the sources whose leases this replica holds.
type Sources struct {
	env       *service.Env
	in        *intake.Intake
	batches   *intake.BatchPool
	commands  *intake.BatchPool
	oversized oversized
	// configured says that the config names a source.
	configured atomic.Bool

	mu sync.Mutex
	// registered is the config that the registrations were last brought in line with.
	registered *config.Snapshot
}

// New returns sources that are not read until Run.
func New(env *service.Env, in *intake.Intake) *Sources {
	return &Sources{
		env: env, in: in, batches: in.BatchPool(intake.Messages, intake.ViaSource), commands: in.BatchPool(intake.Commands, intake.ViaSource),
		oversized: oversized{byRoute: map[string]map[uint64]bool{}},
	}
}

// Run follows the config until ctx ends, and holds leases only while it names a source.
// What has been read when ctx ends is still stored, until working ends.
func (s *Sources) Run(ctx, working context.Context) {
	var keeper *task
	defer func() { keeper.stop() }()
	sourced := map[string]bool{}
	for last := (*config.Snapshot)(nil); ctx.Err() == nil; {
		current := s.env.Config.Current()
		for name, source := range changedSources(last, current) {
			sourced[name] = true
			if source == nil {
				delete(sourced, name)
			}
		}
		last = current
		s.configured.Store(len(sourced) > 0)
		var retry <-chan time.Time
		if !s.register(ctx) {
			retry = time.After(10 * retryPause)
		}
		if len(sourced) == 0 {
			keeper.stop()
			keeper = nil
		} else if keeper == nil {
			keeper = start(ctx, func(ctx context.Context) { s.keepLeases(ctx, working) })
		}
		select {
		case <-current.Stale():
		case <-retry:
		case <-ctx.Done():
		}
	}
}

func (s *Sources) keepLeases(ctx, working context.Context) {
	b := s.env.Broker
	log := s.env.Log.With("service", wire.Ingest)
	renewing := s.env.Health.Watch("source", "renewing the leases on sources")
	defer renewing.Moved()
	keeper := lease.Keeper{
		Conn: b.Leases.Conn, Bucket: b.State, Namespace: b.Namespace, Service: wire.Ingest, Shards: b.Shards,
		Replica: s.env.Replica, Timing: s.env.Leases, Log: log, FreshReads: b.OnEmbeddedServer, Renewed: renewing.Tried,
	}
	for ctx.Err() == nil {
		renewing.Tried(keeper.Run(ctx, func(held context.Context, l *lease.Lease) { s.runShard(held, working, l) }))
		_ = clock.Pause(ctx, retryPause) // the loop's condition sees the same end
	}
}

// runShard runs a reader for each source of the shard's routes, until the shard is lost, or another replica asks for it.
func (s *Sources) runShard(held, working context.Context, l *lease.Lease) {
	ctx, cancel := context.WithCancel(held)
	readers, failures := map[string]*task{}, &readErrors{lease: l, byName: map[string]string{}}
	defer func() {
		cancel()
		for _, r := range readers {
			r.stop()
		}
	}()
	for last := (*config.Snapshot)(nil); ; {
		current := s.env.Config.Current()
		for name, source := range changedSources(last, current) {
			if current.Shard(name, s.env.Broker.Shards) != l.Shard {
				continue
			}
			readers[name].stop()
			delete(readers, name)
			if source != nil {
				r := &reader{
					Sources: s, name: name, source: *source, working: working, errors: failures, refusals: rate.Sometimes{First: 10, Interval: time.Second},
				}
				readers[name] = start(ctx, r.run)
			}
		}
		last = current
		select {
		case <-current.Stale():
		case <-l.Yield():
			return
		case <-ctx.Done():
			return
		}
	}
}

// changedSources has, by name, the sources that differ from those in last, which may be nil; nil for one that is gone.
func changedSources(last, current *config.Snapshot) map[string]*config.Source {
	changed := map[string]*config.Source{}
	compare := func(name string) {
		if before, now := sourceOf(last, name), sourceOf(current, name); (now == nil) != (before == nil) || now != nil && *now != *before {
			changed[name] = now
		}
	}
	for name := range current.ChangedRoutes(last) {
		compare(name)
	}
	for _, cfg := range [...]*config.Snapshot{last, current} {
		if cfg != nil {
			for name := range cfg.Policies() {
				compare(policyPrefix + name)
			}
		}
	}
	return changed
}

// sourceOf returns the source with a name, or nil. cfg may be nil.
func sourceOf(cfg *config.Snapshot, name string) *config.Source {
	switch policy, isPolicy := strings.CutPrefix(name, policyPrefix); {
	case cfg == nil:
	case isPolicy && cfg.Policy(policy) != nil:
		return cfg.Policy(policy).Source
	case cfg.Route(name) != nil:
		return cfg.Route(name).Source
	}
	return nil
}

// task is a goroutine with an owner.
type task struct {
	cancel context.CancelFunc
	done   sync.WaitGroup
}

func start(ctx context.Context, run func(context.Context)) *task {
	t := &task{}
	ctx, t.cancel = context.WithCancel(ctx)
	t.done.Go(func() { run(ctx) })
	return t
}

// stop ends the task, if there is one, and waits for it.
func (t *task) stop() {
	if t != nil {
		t.cancel()
		t.done.Wait()
	}
}
