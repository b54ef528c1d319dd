// Package escalator raises unattended tickets through the levels of their policies.
//
// Each shard reads the commands log and keeps its tickets in the tickets log. It publishes due
// events to their stream, and notices and withdrawals to the main log. The rules are in
// internal/ladder, which [Simulate] runs too; stage.go makes them durable, through the outbox.
package escalator

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/internal/sla"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

var role = service.Role{Service: wire.Escalator, Input: protocol.LogCommands, Journal: protocol.LogTickets}

// sizeInNATS is about the memory that NATS needs for outbox entries of so many bytes, with so many events. There an event is
// JSON, and its id is remembered.
func sizeInNATS(bytes, events int) int64 { return int64(bytes + 600*events) }

// Run is one replica of the escalator. When ctx ends it hands its shards over, and returns.
func Run(ctx context.Context, env *service.Env) error {
	m := newMetrics(env.Metrics)
	return env.Own(ctx, role, func(ctx context.Context, s *service.Shard) error {
		return (&shardRunner{env: env, shard: s, metrics: m}).run(ctx)
	})
}

// shardRunner connects a stage to NATS, the config and the metrics, for as long as this replica owns its shard.
type shardRunner struct {
	*stage
	env     *service.Env
	shard   *service.Shard
	metrics *metrics

	snapshot *config.Snapshot // the config that the tickets were last given
	counted  gauges
}

func (t *shardRunner) run(ctx context.Context) error {
	b, store, mem := t.env.Broker, t.env.Store(), t.env.Memory
	due, err := newNATSDueStream(b, store.Due, t.shard.Lease.Valid, t.shard.Log)
	if err != nil {
		return err
	}
	defer due.close()
	shardOf := func(route string) int { return t.env.Config.Current().Shard(route, b.Shards) }
	sender := &outboxSender{main: mainSender(t.shard.Index, b.MainLogs()), due: due,
		message: func(ctx context.Context, req protocol.MessageRequest) (*wire.MessageStatus, error) {
			return query.Ask(ctx, b, protocol.QueryMessage, shardOf(req.Route), req)
		}}

	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outboxName := fmt.Sprintf("the outbox of the escalator of shard %d", t.shard.Index)
	send := func(d *pendingBatch) {
		sending.Go(func() {
			if d.isDueEvents() && t.env.Backpressure.Wait(ctx, sizeInNATS(d.bytes(), len(d.Items))) != nil {
				return
			}
			work := t.env.Health.Watch("outbox", outboxName)
			defer work.Moved()
			work.Waiting(d.waitReason())
			if err := sender.send(ctx, d); err != nil { // the shard is being left, or a main log is damaged
				work.Waiting(err)
				<-ctx.Done()
				return
			}
			t.metrics.stored(d, t.env.Clock.Now())
			t.shard.Owner.Post(func(now time.Time) { t.sent(now, d) })
		})
	}
	shares := newRouteShares(store.Capacity, b.Shards)
	sending.Go(func() {
		shares.run(ctx, func(ctx context.Context) ([]protocol.Usage, error) {
			return query.AskAll(ctx, b, protocol.QueryUsage, func(int) protocol.None { return protocol.None{} })
		})
	})
	awaitRoom := func(fired burst, resume func()) {
		size := sizeInNATS(fired.bytes, fired.timers)
		if fired.filled == nil && t.env.Backpressure.Allow(size) {
			resume()
			return
		}
		sending.Go(func() {
			_ = t.env.Backpressure.Wait(ctx, size) // it fails only once the shard is being left
			shares.awaitDrain(ctx, fired.filled)
			t.shard.Owner.Post(func(time.Time) { resume() })
		})
	}
	if t.shard.Index == 0 { // --max-store may have been lowered
		sending.Go(func() { due.trim(ctx) })
	}
	signer := acklink.NewSigner(b.Key)
	tickets := ladder.New(ladder.Options{
		AckURL:           func(c acklink.Claim) string { return signer.URL(t.env.PublicURL(), c) },
		MaxUnopenedBytes: t.share(store.Unopened, mem.Unopened), MaxArchiveBytes: t.share(store.Outcomes, mem.Outcomes),
	})

	t.answerQueries()
	defer t.metrics.updateGauges(&t.counted, gauges{})
	return t.shard.Run(ctx, func(j *journal.Journal) journal.Stage {
		t.stage = newStage(j, stageConfig{
			tickets: tickets, shards: b.Shards, shardOf: shardOf, send: send, awaitRoom: awaitRoom,
			maxDueDeferred: int(2 * mem.DueBacklog / int64(b.Shards)),
			routeShares:    shares, problems: newProblemLog(t.shard.Log, t.metrics),
		})
		t.followConfig(t.env.Clock.Now())
		return t
	})
}

// share is this shard's part of an allowance that is bounded both in the store and in memory, in bytes.
func (t *shardRunner) share(ofStore, ofMemory int64) int {
	return int(min(ofStore, ofMemory) / int64(t.env.Broker.Shards))
}

// usage is what each policy's tickets count for in the store, and in memory.
func (t *shardRunner) usage() (stored, held map[string]int64) {
	stored, held = map[string]int64{}, map[string]int64{}
	for policy, u := range t.tickets.Usages {
		stored[policy], held[policy] = u.Bytes, memory.Tickets(u.Tickets, u.Bytes)
	}
	return stored, held
}

func (t *shardRunner) Consume(now time.Time, b *journal.Batch) {
	t.followConfig(now)
	t.stage.Consume(now, b)
}

func (t *shardRunner) Step(now time.Time) (time.Time, error) {
	t.followConfig(now)
	var tickets int64
	for _, n := range t.tickets.Totals() {
		tickets += int64(n)
	}
	shards := int64(t.shards)
	t.maxDueBacklog = t.share(t.env.Store().DueBacklog, t.env.Memory.DueBacklog+tickets*shards*memory.DuePerTicket)
	wake, err := t.stage.Step(now)
	dueWaiting, _ := t.outbox.SideBacklog(dueLane)
	t.metrics.updateGauges(&t.counted, gauges{t.tickets.Totals(), dueWaiting})
	// Ingest takes more tickets only while as much of the store is free as they hold.
	live := t.journal.Own.Live()
	t.routeShares.reserve(2*live*shards, memory.Tickets(tickets, live)*shards)
	return wake, err
}

func (t *shardRunner) followConfig(now time.Time) {
	if current := t.env.Config.Current(); current != t.snapshot {
		t.snapshot = current
		if err := t.tickets.Configure(current, record.Instant(now)); err != nil {
			t.shard.Log.Error("cannot use a policy", "error", err)
		}
	}
}

func (t *shardRunner) answerQueries() {
	queries := t.shard.Queries
	query.Answer(queries, protocol.QueryTicket, func(now time.Time, req protocol.TicketRequest) (*wire.Ticket, bool) {
		return t.tickets.Ticket(req, record.Instant(now)), true
	})
	query.Answer(queries, protocol.QueryTickets, func(now time.Time, req protocol.TicketsRequest) (protocol.TicketsPage, bool) {
		return t.tickets.List(req, record.Instant(now)), true
	})
	query.Answer(queries, protocol.QueryTicketCounts, func(time.Time, protocol.None) (map[string]wire.TicketCounts, bool) {
		return t.tickets.Counts(), true
	})
	query.Answer(queries, protocol.QueryEscalatorStatus, func(now time.Time, _ protocol.None) (protocol.EscalatorStatus, bool) {
		status := t.status(now)
		stored, held := t.usage()
		_, status.Policies = memory.Largest(stored)
		status.Memory = t.env.Memory.Usage(held)
		return status, true
	})
	query.Handle(queries, protocol.QuerySLA, func(ctx context.Context, req wire.SLARequest) (protocol.SLATally, error) {
		outcomes, err := query.OnLoop(ctx, queries, protocol.QuerySLA.Consistent, func(now time.Time) (ladder.Outcomes, bool) {
			return t.tickets.Outcomes(record.Instant(now)), true
		})
		if err != nil {
			return protocol.SLATally{}, err
		}
		return tally(outcomes, req)
	})
	query.Answer(queries, protocol.QueryEscalatorSettled, func(now time.Time, _ protocol.None) (protocol.EscalatorSettled, bool) {
		return protocol.EscalatorSettled{NextAt: record.TimeOf(t.tickets.Next(false))}, t.isIdle(now)
	})
}

func tally(outcomes ladder.Outcomes, req wire.SLARequest) (protocol.SLATally, error) {
	t, err := sla.NewTally(req)
	if err != nil {
		return protocol.SLATally{}, err
	}
	for o := range outcomes.All {
		t.Add(o)
	}
	return t.Result(), nil
}
