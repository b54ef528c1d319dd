package service

import (
	"context"
	"crypto/rand"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
)

// Shard is one shard of a service, from when this replica recovers it until it is handed over, lost or restarted.
type Shard struct {
	Index int
	Lease *lease.Lease
	Log   *slog.Logger
	// Owner is the loop. Other goroutines reach the stage through its Post.
	Owner *journal.Owner
	// Queries takes the stage's answers, before Run.
	Queries *query.Server
	// Tail is nil unless the role has TailKinds. The logs are then cut only as far as its reader allows.
	Tail *journal.Tail

	env  *Env
	role Role
	// halt stays stopped from one run of the shard to the next, until one has run for a while.
	halt      *health.Work
	recovered chan struct{}
}

func newShard(e *Env, role Role, l *lease.Lease, m *shardMetrics, halt *health.Work) *Shard {
	s := &Shard{
		Index: l.Shard, Lease: l, Log: e.Log.With("service", role.Service, "shard", l.Shard),
		env: e, role: role, halt: halt, recovered: make(chan struct{}),
	}
	logs := journal.Shard{
		Input: e.Broker.Log(role.Input, s.Index), Journal: e.Broker.Log(role.Journal, s.Index),
		Stateless: role.Stateless, DelayCommits: role.DelayCommits, GarbageAllowance: e.garbageAllowance(), Owner: rand.Text()[:13], Leased: l.Valid,
	}
	if role.Upstream != "" {
		logs.Upstream = e.Broker.Log(role.Upstream, s.Index)
	}
	if role.TailKinds != nil {
		s.Tail = journal.NewTail(logs.Journal, role.TailKinds)
		logs.Tail = s.Tail
	}
	began := time.Now()
	s.Owner = journal.NewOwner(logs, e.Clock, journal.Hooks{
		Ready: func() {
			s.Log.Debug("took the shard", "recovery", time.Since(began))
			close(s.recovered)
		},
		Committed: func(bytes int, took time.Duration) {
			m.commitBytes.Add(float64(bytes))
			m.commitSeconds.Observe(took.Seconds())
		},
		Quarantine: func(ctx context.Context, entry journal.Entry, reason error) error {
			seq, err := journal.Publish(ctx, e.Broker.Quarantine, entry.Data)
			if err == nil {
				m.quarantined.Inc()
				s.Log.Error("set an input pack aside", "log", role.Input, "seq", entry.Seq, "aside_seq", seq, "error", reason)
			}
			return err
		},
	})
	s.Queries = query.NewServer(s.Owner)
	return s
}

// Run recovers the stage and runs it, answering queries, until the shard is handed over or lost.
// The stage is stepped whenever the config changes, or the wall clock jumps.
func (s *Shard) Run(ctx context.Context, newStage func(*journal.Journal) journal.Stage) error {
	ctx, cancel := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	b := s.env.Broker
	group.Go(func() error {
		return s.Queries.Serve(ctx, b.Conn, protocol.QuerySubject(b.Namespace, s.role.Service, s.Index), s.Lease.Valid)
	})
	group.Go(func() error {
		for {
			stale := s.env.Config.Current().Stale()
			s.Owner.Post(func(time.Time) {})
			select {
			case <-stale:
			case <-s.Lease.ClockStepped():
			case <-ctx.Done():
				return nil
			}
		}
	})
	group.Go(func() error {
		s.watchLoop(ctx)
		return nil
	})
	group.Go(func() error {
		defer cancel()
		return s.Owner.Run(ctx, s.Lease.Yield(), newStage)
	})
	return group.Wait()
}
