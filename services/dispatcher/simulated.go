package dispatcher

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/reporter"
)

// StandIn takes the place of every receiver. If it returns nil, the request counts as delivered. Calls may overlap.
type StandIn func(wire.Request) *StandInAnswer

// StandInAnswer is classified as a receiver's would be. Its header's names are in canonical form.
type StandInAnswer struct {
	Status int
	Header http.Header
	Body   []byte
	// Delay is how long it takes, on the process's clock. At the connector's time-out or more, it never comes.
	Delay time.Duration
}

// RunSimulated is [Run] on a clock that its caller moves, with every request a dry run. It also answers [protocol.QueryDispatcherSettled].
func RunSimulated(ctx context.Context, env *service.Env, o Options, standIn StandIn) error {
	return run(ctx, env, o, func(owned *service.Shard, s *shard, reports *reporter.Reporter) connector.Options {
		simulated := &simulatedShard{owned: owned, shard: s, reporter: reports, clock: env.Clock, standIn: standIn, stopping: ctx.Done()}
		s.timeline.injected = true
		query.Handle(owned.Queries, protocol.QueryDispatcherSettled, simulated.awaitQuiescence)
		return connector.Options{Now: env.Clock.Now, Namespace: env.Broker.Namespace, DryRun: simulated.answer}
	})
}

// simulatedShard has a stand-in answer one shard's requests, and knows when that shard has nothing to do until the clock moves.
type simulatedShard struct {
	owned    *service.Shard
	shard    *shard
	reporter *reporter.Reporter
	clock    clock.Clock
	standIn  StandIn
	// stopping ends every wait, since a clean stop waits for requests in flight, and nobody moves the clock by then.
	stopping <-chan struct{}

	// hangingUntil has the time for which each slow request waits. It belongs to the shard's loop.
	hangingUntil []time.Time
}

func (s *simulatedShard) answer(ctx context.Context, r wire.Request, timeout time.Duration) *connector.Answer {
	a := s.standIn(r)
	if a == nil {
		return nil
	}
	if a.Delay > 0 && !s.hang(ctx, s.clock.Now().Add(min(a.Delay, timeout))) || a.Delay >= timeout {
		return &connector.Answer{TimedOut: true}
	}
	return &connector.Answer{Status: a.Status, Header: a.Header, Body: a.Body}
}

// hang waits for a time, and reports whether that came.
func (s *simulatedShard) hang(ctx context.Context, until time.Time) bool {
	// The timer is set before the request counts as hanging, so that whoever then moves the clock stops at it.
	timer := s.clock.NewTimer()
	timer.Set(until)
	defer timer.Set(time.Time{})
	s.owned.Owner.Post(func(time.Time) { s.hangingUntil = append(s.hangingUntil, until) })
	select {
	case <-timer.C():
		return true
	case <-s.stopping:
	case <-ctx.Done():
	}
	return false
}

// awaitQuiescence returns once nothing is left to do before the clock moves. What has ended may lead to notices, and those to more work.
func (s *simulatedShard) awaitQuiescence(ctx context.Context, none protocol.None) (protocol.None, error) {
	for {
		before := s.reporter.Progress()
		if _, err := query.OnLoop(ctx, s.owned.Queries, true, s.isQuiescent); err != nil {
			return none, err
		}
		if after, err := s.reporter.Sync(ctx); err != nil || after.Notices == before.Notices {
			return none, err
		}
	}
}

func (s *simulatedShard) isQuiescent(now time.Time) (protocol.None, bool) {
	s.hangingUntil = slices.DeleteFunc(s.hangingUntil, func(until time.Time) bool { return !until.After(now) })
	committed := s.shard.journal.Committed()
	return protocol.None{}, len(s.shard.edited) == 0 && s.shard.routes.quiescent(s.shard.at(now), committed, len(s.hangingUntil)) && s.shard.journal.Written() == committed
}
