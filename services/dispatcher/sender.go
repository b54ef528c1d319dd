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
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
	"github.com/sluice/sluice/services/dispatcher/internal/route"
)

// maxIdleWorkers bounds the goroutines that are kept, with their grown stacks, for the next requests.
const maxIdleWorkers = 256

var errHandOver = errors.New("the dispatcher was stopping or handing the shard over, and no answer had come")

// sender makes a shard's attempts, each on a goroutine: load, render, connect, gate, write, and report.
type sender struct {
	ctx     context.Context // ends when the shard is given up
	sending context.Context // ends then too, or when a hand-over can wait no longer
	workers *sync.WaitGroup
	idle    chan *route.Attempt
	idlers  atomic.Int32
	sockets chan struct{} // the process's, with room for each socket that requests may have

	shard  *shard
	owned  *service.Shard
	clock  clock.Clock
	bodies *bodies.Shard
}

func (s *sender) launch(a *route.Attempt) {
	select {
	case s.idle <- a:
	default:
		s.workers.Go(func() { s.work(a) })
	}
}

func (s *sender) work(a *route.Attempt) {
	for decoder := new(record.Decoder); ; {
		select {
		case s.sockets <- struct{}{}:
			transport.Lend(-1)
			s.send(a, decoder)
			transport.Lend(+1)
			<-s.sockets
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
	attempt *route.Attempt
	request connector.Request
	result  route.Result
	lost    error // a body was not where it should be
}

func (s *sender) send(a *route.Attempt, decoder *record.Decoder) {
	f := &flight{sender: s, attempt: a, request: connector.Request{WebhookID: a.WebhookID, Route: a.Route, To: a.To}}
	f.result.Kind = connector.NotSent
	switch err := f.load(decoder); {
	case err == nil && !a.Revoked():
		f.result.Outcome = a.Connector.Send(s.sending, &f.request, f)
	case errors.Is(err, journal.ErrNotFound), errors.Is(err, record.ErrCorrupt):
		f.lost = err
	}
	s.owned.Owner.Post(f.finish)
}

func (f *flight) load(decoder *record.Decoder) error {
	defer decoder.Reset(nil)
	n, size := len(f.attempt.Bodies), 0
	f.request.Messages, f.result.IDs = make([]connector.Message, 0, n), make([]string, 0, n)
	err := f.bodies.Load(f.ctx, f.request.Route, f.attempt.Bodies, decoder, func(m *wire.Message) {
		f.request.Messages = append(f.request.Messages, connector.MessageOf(m))
		size += len(m.ID)
	})
	// The ids outlive the request, and must not keep its packs in memory.
	var all strings.Builder
	all.Grow(size)
	for _, m := range f.request.Messages {
		all.WriteString(m.ID)
		f.result.IDs = append(f.result.IDs, all.String()[all.Len()-len(m.ID):])
	}
	return err
}

var errGateShut = errors.New("the request was taken back, or the lease has lapsed")

func (f *flight) now() delayq.Instant { return f.shard.timeline.instant(f.clock.Now()) }

func (f *flight) Pass(ctx context.Context) error {
	now := f.now()
	f.result.Ready = now
	if now < f.attempt.At {
		if err := clock.Sleep(ctx, f.clock, f.shard.timeline.time(f.attempt.At)); err != nil {
			return err
		}
		now = f.now()
	}
	if !f.owned.Lease.Valid() || !f.attempt.Pass(now) {
		return errGateShut
	}
	return nil
}

func (f *flight) Wrote() {
	at := f.now()
	f.result.Wrote = at
	if f.attempt.Limited {
		f.owned.Owner.Post(func(now time.Time) { f.shard.routeOf(now, f.attempt).Wrote(f.attempt, at) })
	}
}

// finish runs on the shard's loop.
func (f *flight) finish(now time.Time) {
	if f.lost != nil && !f.attempt.Moved() {
		f.shard.failed = fmt.Errorf("%w: a body at %+v: %w", journal.ErrGap, f.attempt.Bodies[0], f.lost)
	}
	f.shard.routeOf(now, f.attempt).Finish(f.attempt, f.result)
}
