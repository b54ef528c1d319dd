package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

const (
	// pullBytes bounds what a reader has asked for and not yet handed over. Much more could get the
	// connection dropped as a slow consumer.
	pullBytes = 4 << 20
	// readHeartbeat is how often an idle consumer says that it is there. After two missed, another is made.
	readHeartbeat = time.Second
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

	// The callback form is used, as the client's iterator allocates room for a million messages to pull by bytes.
	ctx, stop := context.WithCancelCause(ctx)
	var taking sync.Mutex
	var delivered uint64
	var ended error // what a delivery ended the read with, which outranks trouble that came meanwhile
	pulling, err := consumer.Consume(func(msg jetstream.Msg) {
		taking.Lock()
		defer taking.Unlock()
		if delivered++; ctx.Err() == nil {
			if ended = s.take(msg, delivered, next, yield); ended != nil {
				stop(ended)
			}
		}
	}, jetstream.PullMaxBytes(pullBytes), jetstream.PullHeartbeat(readHeartbeat),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) { stop(err) }))
	if err != nil {
		stop(err)
		return err
	}
	<-ctx.Done()
	pulling.Stop()
	taking.Lock() // so that yield has returned, and is never called again
	defer taking.Unlock()
	return cmp.Or(ended, context.Cause(ctx))
}

// take hands over a consumer's nth delivery, if it is the entry that is due.
func (s *Stream) take(msg jetstream.Msg, n uint64, next *uint64, yield func(journal.Entry) bool) error {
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
	if s.packs != nil {
		if p, err := record.DecodePack(msg.Data()); err == nil {
			s.packs.Put(s, meta.Sequence.Stream, p.Records)
		}
	}
	if !yield(journal.Entry{Seq: meta.Sequence.Stream, Data: msg.Data(), Time: meta.Timestamp, Dry: meta.NumPending == 0}) {
		return errEnough
	}
	return nil
}
