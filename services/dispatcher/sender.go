package dispatcher

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/ledger"
	"github.com/sluice/sluice/services/dispatcher/internal/schedule"
)

// maxIdleWorkers bounds the goroutines that are kept, with their grown stacks, for the next requests.
const maxIdleWorkers = 256

// sender makes a shard's attempts, each on a goroutine: load, render, connect, gate, write, and report.
type sender struct {
	ctx     context.Context // the tenure's
	workers *sync.WaitGroup
	idle    chan *schedule.Attempt
	idlers  atomic.Int32
	places  chan struct{} // the process's, one for each socket that requests may have

	shard   *shard
	tenure  *service.Shard
	clock   clock.Clock
	bodies  *bodies.Shard
	events  *announcer
	metrics *metrics
}

func (s *sender) launch(a *schedule.Attempt) {
	select {
	case s.idle <- a:
	default:
		s.workers.Go(func() { s.work(a) })
	}
}

func (s *sender) work(a *schedule.Attempt) {
	for decoder := new(record.Decoder); ; {
		select {
		case s.places <- struct{}{}:
			s.send(a, decoder)
			<-s.places
		case <-s.ctx.Done():
			return
		}
		if s.idlers.Add(1) > maxIdleWorkers {
			s.idlers.Add(-1)
			return
		}
		select {
		case a = <-s.idle:
			s.idlers.Add(-1)
		case <-s.ctx.Done():
			return
		}
	}
}

// flight is one attempt in its sender's hands, and its [connector.Gate].
type flight struct {
	*sender
	attempt *schedule.Attempt
	request connector.Request
	ids     []string
	result  schedule.Result
	lost    error // a body was not where it should be
}

func (s *sender) send(a *schedule.Attempt, decoder *record.Decoder) {
	f := &flight{sender: s, attempt: a, request: connector.Request{WebhookID: a.WebhookID, Route: a.Route, To: a.To}}
	f.result.Kind = connector.NotSent
	switch err := f.load(decoder); {
	case err == nil && !a.Revoked():
		f.result.Outcome = a.Connector.Send(s.ctx, &f.request, f)
	case errors.Is(err, journal.ErrNotFound), errors.Is(err, record.ErrCorrupt):
		f.lost = err
	}
	s.tenure.Owner.Post(f.finish)
}

func (f *flight) load(decoder *record.Decoder) error {
	defer decoder.Reset(nil)
	n, size := len(f.attempt.Bodies), 0
	f.request.Messages, f.ids = make([]connector.Message, 0, n), make([]string, 0, n)
	err := f.bodies.Load(f.ctx, refs(f.attempt.Bodies), decoder, func(m *wire.Message) {
		f.request.Messages = append(f.request.Messages, connector.Message{ID: m.ID, Payload: m.Payload})
		size += len(m.ID)
	})
	// The ids outlive the request, and must not keep its packs in memory.
	var all strings.Builder
	all.Grow(size)
	for _, m := range f.request.Messages {
		all.WriteString(m.ID)
		f.ids = append(f.ids, all.String()[all.Len()-len(m.ID):])
	}
	return err
}

var errGateShut = errors.New("the request was taken back, or the lease has lapsed")

func (f *flight) now() delayq.Instant { return f.shard.instant(f.clock.Now()) }

func (f *flight) Pass(ctx context.Context) error {
	now := f.now()
	if f.result.Ready = now; now < f.attempt.At {
		if err := clock.Sleep(ctx, f.clock, f.shard.time(f.attempt.At)); err != nil {
			return err
		}
		now = f.now()
	}
	if !f.tenure.Lease.Valid() || !f.attempt.Pass(now) {
		return errGateShut
	}
	return nil
}

func (f *flight) Wrote() {
	at := f.now()
	if f.result.Wrote = at; f.attempt.Metered {
		f.tenure.Owner.Post(func(now time.Time) { f.shard.schedule.Wrote(f.shard.instant(now), f.attempt, at) })
	}
}

// finish runs on the shard's loop.
func (f *flight) finish(t time.Time) {
	a, now := f.attempt, f.shard.instant(t)
	if f.lost != nil && !a.Moved() {
		f.shard.failed = fmt.Errorf("%w: a body at %+v: %w", journal.ErrGap, a.Bodies[0], f.lost)
	}
	verdict := f.shard.schedule.Finish(now, a, f.result)
	if verdict == connector.NotSent {
		return
	}
	f.metrics.finished(verdict, a, f.result, now)
	f.events.announce(wire.OutcomeEvent{
		Outcome: verdict.String(), Route: a.Route, To: a.To, Connector: a.ConnectorName, WebhookID: a.WebhookID,
		IDs: f.ids, Status: f.result.Status, Answer: f.result.Detail, At: ledger.Time(now),
	})
	if verdict != connector.Delivered {
		f.events.log(f.tenure.Log, t, verdict, a, f.result)
	}
}

func refs(list []ledger.Body) []bodies.Ref {
	refs := make([]bodies.Ref, len(list))
	for i, b := range list {
		refs[i] = bodies.Ref{Side: b.Side, Location: record.Location{Seq: b.Seq, Offset: b.Offset, Size: b.Size}}
	}
	return refs
}
