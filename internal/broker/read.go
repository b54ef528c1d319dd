package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/journal"
)

const (
	// consumerLinger is how long the server keeps the consumer of a reader that has died.
	consumerLinger = 30 * time.Second
	// readPatience is how long a reader goes without a consumer before it warns. It outlasts an election.
	readPatience = 15 * time.Second
)

var (
	errInterrupted = errors.New("a delivery went missing")
	errEnough      = errors.New("the reader has had enough")
)

// Read implements [journal.Log]. It uses a consumer that keeps no state worth having, and makes
// another after any trouble.
func (s *Stream) Read(ctx context.Context, from uint64, yield func(journal.Entry) bool) error {
	for {
		err := s.consume(ctx, &from, yield)
		if errors.Is(err, errEnough) {
			return nil
		}
		if errors.Is(err, journal.ErrGap) {
			return err
		}
		if stop := clock.Pause(ctx, retryPause); stop != nil {
			return stop
		}
		s.log.Debug("reading again", "from", from, "error", err)
	}
}

// newConsumer tries until ctx ends. It says so if that takes long, as nothing else shows an account's limit
// on consumers to be the reason why no work moves.
func (s *Stream) newConsumer(ctx context.Context, from uint64) (jetstream.Consumer, error) {
	for warnAt := time.Now().Add(readPatience); ; {
		consumer, err := call(ctx, s, func(ctx context.Context) (jetstream.Consumer, error) {
			return s.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
				DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from,
				AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: consumerLinger,
			})
		})
		if err == nil || ctx.Err() != nil {
			return consumer, err
		}
		if time.Now().After(warnAt) {
			s.log.Warn("cannot read the log; trying again", "error", err)
			warnAt = time.Now().Add(4 * readPatience)
		}
	}
}

func (s *Stream) consume(ctx context.Context, next *uint64, yield func(journal.Entry) bool) error {
	consumer, err := s.newConsumer(ctx, *next)
	if err != nil {
		return err
	}
	// Nobody waits for the answer: if the request is lost, the consumer expires by itself.
	defer func() {
		conn := s.js.Conn()
		_ = conn.PublishRequest(s.api+"CONSUMER.DELETE."+s.name+"."+consumer.CachedInfo().Name, conn.NewInbox(), nil)
	}()

	pulls, err := newPuller(s.js.Conn(), s.api, consumer.CachedInfo())
	if err != nil {
		return err
	}
	defer pulls.close()
	for n := uint64(1); ; n++ {
		msg, err := pulls.next(ctx)
		if err == nil {
			err = s.take(msg, n, next, yield)
		}
		if err != nil {
			return err
		}
	}
}

// take hands over a consumer's nth delivery, if it is the entry that is due.
func (s *Stream) take(msg *nats.Msg, n uint64, next *uint64, yield func(journal.Entry) bool) error {
	meta, err := msg.Metadata()
	switch {
	case err != nil:
		return err
	case meta.Sequence.Consumer != n || meta.Sequence.Stream < *next:
		return errInterrupted
	case meta.Sequence.Stream > *next:
		return fmt.Errorf("%w: %s has %d where %d was due", journal.ErrGap, s.name, meta.Sequence.Stream, *next)
	}
	*next++
	e := journal.Entry{Seq: meta.Sequence.Stream, Data: msg.Data, Time: meta.Timestamp, Dry: meta.NumPending == 0}
	if s.packs != nil {
		s.packs.Offer(s, e)
	}
	if !yield(e) {
		return errEnough
	}
	return nil
}
