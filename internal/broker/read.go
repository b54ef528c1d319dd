package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/journal"
)

const (
	// consumerExpiry is how long the server keeps the consumer of a reader that has died.
	consumerExpiry = 30 * time.Second
)

var (
	errInterrupted  = errors.New("a delivery went missing")
	errNotDelivered = errors.New("NATS holds the next entry, but does not deliver it")
	errStopReading  = errors.New("the reader has stopped")
)

// reader is one call of [Stream.Read].
type reader struct {
	*Stream
	next  uint64
	yield func(journal.Entry) bool
	work  *health.Work

	measured bool   // since its consumer was made
	overdue  uint64 // next, if the log had reached that entry at the last heartbeat
}

// Read implements [journal.Log]. It uses a consumer that keeps no state worth having, and makes
// another after any trouble.
func (s *Stream) Read(ctx context.Context, from uint64, yield func(journal.Entry) bool) error {
	r := &reader{Stream: s, next: from, yield: yield, work: s.health.Watch(storePart, "reading "+s.name)}
	defer r.work.Moved()
	for {
		consumer, err := s.newConsumer(ctx, r.next, "")
		r.measured = false
		if err == nil {
			err = s.consume(ctx, consumer, func() error { return r.checkIdle(ctx) }, r.take)
		}
		if errors.Is(err, errStopReading) {
			return nil
		}
		if errors.Is(err, journal.ErrGap) {
			return err
		}
		if stop := clock.Pause(ctx, retryPause); stop != nil {
			return stop
		}
		r.work.Tried(explain(err))
	}
}

// newConsumer makes one that starts at that sequence, for a subject or with "" for all.
func (s *Stream) newConsumer(ctx context.Context, from uint64, subject string) (*jetstream.ConsumerInfo, error) {
	return call(ctx, s, func(ctx context.Context) (*jetstream.ConsumerInfo, error) {
		consumer, err := s.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from, FilterSubject: subject,
			AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: s.consumerReplicas, InactiveThreshold: consumerExpiry,
		})
		if err != nil {
			return nil, err
		}
		return consumer.CachedInfo(), nil
	})
}

// consume hands over a consumer's deliveries in order until there is an error, and deletes it. idle is the [puller]'s.
func (s *Stream) consume(ctx context.Context, consumer *jetstream.ConsumerInfo, idle func() error, take func(*nats.Msg, *nats.MsgMetadata) error) error {
	// Nobody waits for the answer: if the request is lost, the consumer expires by itself.
	defer func() {
		conn := s.js.Conn()
		_ = conn.PublishRequest(s.api+"CONSUMER.DELETE."+s.name+"."+consumer.Name, conn.NewInbox(), nil)
	}()

	pulls, err := newPuller(s.js.Conn(), s.api, consumer)
	if err != nil {
		return err
	}
	defer pulls.close()
	pulls.idle = idle
	for n := uint64(1); ; n++ {
		msg, meta, err := pulls.nth(ctx, n)
		if err != nil {
			return err
		}
		if err := take(msg, meta); err != nil {
			return err
		}
	}
}

// take hands over a delivery, if it is the entry that is due.
func (r *reader) take(msg *nats.Msg, meta *nats.MsgMetadata) error {
	if err := r.highWater.check(r.next); err != nil {
		return err
	}
	switch {
	case meta.Sequence.Stream < r.next:
		return errInterrupted
	case meta.Sequence.Stream > r.next:
		return fmt.Errorf("%w: %s has %d where %d was due", journal.ErrGap, r.name, meta.Sequence.Stream, r.next)
	}
	r.next++
	r.work.Moved()
	e := journal.Entry{Seq: meta.Sequence.Stream, Data: msg.Data, Time: meta.Timestamp, Dry: meta.NumPending == 0}
	if r.packs != nil {
		r.packs.Offer(r.Stream, e)
	}
	if !r.yield(e) {
		return errStopReading
	}
	return nil
}

// checkIdle tells a log that has nothing new from one that cannot deliver it. To a consumer they look the same,
// but the log's writers know how far it has reached, and tell other processes through the [DamageDetector].
func (r *reader) checkIdle(ctx context.Context) error {
	if !r.measured {
		_, err := r.Extent(ctx)
		r.measured = err == nil
	}
	switch {
	case r.highWater.check(r.next) != nil:
		return r.highWater.check(r.next)
	case r.highWater.reached.Load() < r.next:
		r.work.Moved()
		return nil
	case r.overdue != r.next:
		r.overdue = r.next // it may be on its way, so the next heartbeat decides
		return nil
	}
	_, err := r.Get(ctx, r.next)
	r.overdue = 0
	if errors.Is(err, journal.ErrNotFound) {
		return fmt.Errorf("%w: %s cannot produce entry %d", journal.ErrGap, r.name, r.next)
	}
	return cmp.Or(err, errNotDelivered)
}
