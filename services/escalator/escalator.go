// Package escalator raises unattended tickets through the levels of their policies.
//
// Each shard reads the commands log and keeps its tickets in the tickets log. It publishes due
// events to their stream, and notices and withdrawals to the main log. The rules are in
// internal/ladder, which [Simulate] runs too; stage.go makes them durable, through the outbox.
package escalator

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

// Run is one replica of the escalator. When ctx ends it hands its shards over, and returns.
func Run(ctx context.Context, env *service.Env) error {
	m := newMetrics(env.Metrics)
	role := service.Role{Service: wire.Escalator, Input: wire.LogCommands, Journal: wire.LogTickets}
	return env.Own(ctx, role, func(ctx context.Context, s *service.Shard) error {
		return (&tenure{env: env, shard: s, metrics: m}).run(ctx)
	})
}

// tenure joins a stage to the world for as long as this replica owns its shard.
type tenure struct {
	*stage
	env     *service.Env
	shard   *service.Shard
	metrics *metrics

	snapshot *config.Snapshot // that the book follows
	counted  ladder.Totals
}

func (t *tenure) run(ctx context.Context) error {
	b := t.env.Broker
	due, err := newNATSDue(b, t.shard.Lease.Valid, t.shard.Log)
	if err != nil {
		return err
	}
	defer due.close()
	main := make([]journal.Log, b.Shards)
	for i := range main {
		main[i] = b.Log(wire.LogMain, i)
	}
	sender := newSender(t.shard.Index, main, due)

	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	send := func(b *delivery) {
		sending.Go(func() {
			if sender.deliver(ctx, b) == nil { // it fails only as the tenure ends
				t.metrics.stored(b, t.env.Clock.Now())
				t.shard.Owner.Post(func(time.Time) { t.sent(b) })
			}
		})
	}
	book := ladder.New(func(c acklink.Claim) string { return acklink.URL(t.env.PublicURL(), b.Key, c) })

	t.answerQueries()
	defer t.metrics.recount(&t.counted, ladder.Totals{})
	return t.shard.Run(ctx, func(j *journal.Journal) journal.Stage {
		t.stage = newStage(j, book, b.Shards, send)
		t.followConfig()
		return t
	})
}

func (t *tenure) Consume(now time.Time, b *journal.Batch) {
	t.followConfig()
	t.stage.Consume(now, b)
}

func (t *tenure) Step(now time.Time) (time.Time, error) {
	t.followConfig()
	wake, err := t.stage.Step(now)
	t.metrics.recount(&t.counted, t.book.Totals())
	return wake, err
}

func (t *tenure) followConfig() {
	if current := t.env.Config.Current(); current != t.snapshot {
		t.snapshot = current
		if err := t.book.Configure(current); err != nil {
			t.shard.Log.Error("cannot use a policy", "error", err)
		}
	}
}

func (t *tenure) answerQueries() {
	queries := t.shard.Queries
	query.Answer(queries, wire.QueryTicket, func(_ time.Time, req wire.TicketRequest) (*wire.Ticket, bool) {
		return t.book.Ticket(req.Policy, req.Key), true
	})
	query.Answer(queries, wire.QueryTickets, func(_ time.Time, req wire.TicketsRequest) (wire.TicketsPage, bool) {
		return t.book.List(req), true
	})
	query.Answer(queries, wire.QueryTicketCounts, func(time.Time, wire.None) (map[string]wire.TicketCounts, bool) {
		return t.book.Counts(), true
	})
	query.Answer(queries, wire.QueryEscalatorSettled, func(now time.Time, _ wire.None) (wire.EscalatorSettled, bool) {
		return wire.EscalatorSettled{NextAt: t.wake()}, t.settled(now)
	})
}
