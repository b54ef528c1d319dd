// Package intake is the one way into the logs. HTTP, NATS and sources each fill a [Batch], which checks
// names against the config, passes admission, and is appended to its shards' logs.
package intake

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/admission"
	"github.com/sluice/sluice/services/ingest/internal/problem"
	"github.com/sluice/sluice/services/ingest/internal/topics"
)

// Via is a way in.
type Via string

// The ways in.
const (
	ViaHTTP      Via = "http"
	ViaNATS      Via = "nats"
	ViaSource    Via = "source"
	ViaPagerDuty Via = "pagerduty"
	ViaAckLink   Via = "ack_link"
)

// Kind is what a batch holds.
type Kind string

// The kinds.
const (
	Messages Kind = "message"
	Commands Kind = "command"
	Controls Kind = "control"
)

// Log is where records of the kind go.
func (k Kind) Log() protocol.Log {
	if k == Commands {
		return protocol.LogCommands
	}
	return protocol.LogMain
}

// Intake holds the appenders of one replica.
type Intake struct {
	env       *service.Env
	gate      *admission.Gate
	appenders map[protocol.Log][]*journal.Appender
	// unstored bounds the bytes on their way to disk; past it, batches wait. It is below what an appender
	// will queue, so that a burst is slowed and not refused.
	unstored *semaphore.Weighted
	accepted *prometheus.CounterVec
	refused  *prometheus.CounterVec

	topics   *topics.Index
	skipped  prometheus.Counter
	skipLogs rate.Sometimes
}

// New returns an intake that stores nothing until it is Run.
func New(env *service.Env, gate *admission.Gate) *Intake {
	in := &Intake{
		env: env, gate: gate, appenders: map[protocol.Log][]*journal.Appender{}, unstored: semaphore.NewWeighted(env.Memory.Unstored),
		accepted: promauto.With(env.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_accepted_total", Help: "Messages, ticket commands and controls stored.",
		}, []string{"kind", "via"}),
		refused: promauto.With(env.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_refused_total", Help: "Submissions refused: whole requests, or single items where each is answered.",
		}, []string{"reason"}),
		topics: topics.New(env.Config.Current, env.Broker.Shards), skipLogs: rate.Sometimes{Interval: 10 * time.Second},
		skipped: promauto.With(env.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "sluice_skipped_copies_total", Help: "Copies of events that were not accepted, as their subscribers had no room.",
		}),
	}
	for code := range problem.Statuses {
		in.Refused(code, 0) // so that the first refusal shows as a rise
	}
	for _, log := range []protocol.Log{protocol.LogMain, protocol.LogCommands} {
		for shard := range env.Broker.Shards {
			in.appenders[log] = append(in.appenders[log], journal.NewAppender(env.Broker.Log(log, shard)))
		}
	}
	return in
}

// Run stores batches until ctx ends, and fails those that are left.
func (in *Intake) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, appenders := range in.appenders {
		for _, a := range appenders {
			running.Go(func() { a.Run(ctx) })
		}
	}
	running.Wait()
}

// Refused counts refusals. Whoever tells the sender calls it.
func (in *Intake) Refused(code wire.ProblemCode, n int) {
	in.refused.WithLabelValues(string(code)).Add(float64(n))
}

// countSkipped counts the copies that were skipped of an event that is stored. It takes nil for another item.
func (in *Intake) countSkipped(f *Fanout) {
	if f != nil && len(f.Skipped) > 0 {
		in.skipped.Add(float64(len(f.Skipped)))
		in.skipLogs.Do(func() {
			in.env.Log.Warn("a subscriber has no room, so its copies of events are skipped", "route", f.Skipped[0])
		})
	}
}

// CountChangeEvent counts one of PagerDuty's change events, which are accepted and not stored.
func (in *Intake) CountChangeEvent() {
	in.accepted.WithLabelValues("change", string(ViaPagerDuty)).Inc()
}

// BatchPool makes batches of one kind for one way in. It is safe for concurrent use.
type BatchPool struct {
	in        *Intake
	appenders []*journal.Appender
	accepted  prometheus.Counter
	free      sync.Pool
}

// BatchPool returns a new pool.
func (in *Intake) BatchPool(kind Kind, via Via) *BatchPool {
	p := &BatchPool{in: in, appenders: in.appenders[kind.Log()], accepted: in.accepted.WithLabelValues(string(kind), string(via))}
	p.free.New = func() any { return newBatch(p) }
	return p
}

// Batch returns an empty batch. Call it once all that will go in has arrived: an unknown name is
// looked up in the config as it stands after this call.
func (p *BatchPool) Batch() *Batch {
	b := p.free.Get().(*Batch)
	b.now, b.config, b.caller = p.in.env.Clock.Now(), p.in.env.Config.Current(), unrestricted
	return b
}
