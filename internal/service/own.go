package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// Role says which logs a service's shards work on. The fields are those of [journal.Shard].
type Role struct {
	Service                  wire.Service
	Input, Journal, Upstream protocol.Log
	Stateless, DelayCommits  bool
	// TailKinds, if set, gives each shard a Tail with the records of those kinds.
	TailKinds func(record.Kind) bool
}

func (r Role) shardName(shard int) string { return fmt.Sprintf("the %s of shard %d", r.Service, shard) }

// ErrRestart, from a stage's Step, has the shard recovered from its journal at once, and is no fault.
var ErrRestart = errors.New("restarting the shard")

// haltPause is how long a halted shard waits before it tries again, in case the operator has repaired it.
const haltPause = 15 * time.Second

// Own runs this replica's share of a service's shards until ctx ends, and then hands them over.
// run is called for each time that a shard is taken. It sets up, calls [Shard.Run], and returns its error.
func (e *Env) Own(ctx context.Context, role Role, run func(context.Context, *Shard) error) error {
	name, metrics := string(role.Service), newShardMetrics(e.Metrics, role.Service)
	renewing := e.Health.Watch(name, "renewing the "+name+"'s leases")
	defer renewing.Moved()
	keeper := lease.Keeper{
		Conn: e.Broker.Leases.Conn, Bucket: e.Broker.State, Namespace: e.Broker.Namespace, Service: role.Service,
		Shards: e.Broker.Shards, Replica: e.Replica, Timing: e.Leases, Log: e.Log.With("service", name),
		FreshReads: e.Broker.OnEmbeddedServer,
		Renewed: func(err error) {
			renewing.Tried(err)
			if err != nil {
				err = fmt.Errorf("cannot renew its leases: %w", err)
			}
			e.Health.Set(name, err)
		},
	}
	return keeper.Run(ctx, func(ctx context.Context, l *lease.Lease) {
		metrics.owned.Inc()
		defer metrics.owned.Dec()
		halt := e.Health.Watch(name, role.shardName(l.Shard))
		defer halt.Moved()
		for newShard(e, role, l, metrics, halt).runOnce(ctx, metrics, run) {
		}
	})
}

// runOnce runs one owner of a shard, and reports whether to start another under the same lease.
func (s *Shard) runOnce(ctx context.Context, m *shardMetrics, run func(context.Context, *Shard) error) (again bool) {
	l := s.Lease
	running, cancel := context.WithCancel(ctx)
	err := run(running, s)
	cancel()

	pause := haltPause
	switch {
	case err == nil || ctx.Err() != nil || errors.Is(err, context.Canceled):
		s.Log.Debug("left the shard")
		return false
	case errors.Is(err, journal.ErrFenced), errors.Is(err, journal.ErrNoLease), errors.Is(err, journal.ErrGap) && !l.Valid():
		s.Log.Warn("lost the shard", "reason", err)
		return false
	case errors.Is(err, ErrRestart):
		s.Log.Warn("recovering the shard", "reason", err)
		pause = 0
	default:
		if journal.Missing(err) || errors.Is(err, record.ErrCorrupt) {
			s.halt.Stopped(health.Damaged, broker.ExplainDamage(s.role.Journal, fmt.Errorf("it is halted: %w", err)))
		} else {
			s.halt.Stopped(health.Halted, err)
		}
		m.halted.Inc()
		defer m.halted.Dec()
	}
	select {
	case <-l.Yield():
		return false
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
