package escalator

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

const (
	// dueTimeout is how long the stream may leave a call unanswered, and duePause the wait after a failure.
	dueTimeout = 5 * time.Second
	duePause   = 250 * time.Millisecond
	// scanLinger is how long the server keeps the consumer of a finished scan.
	scanLinger = 10 * time.Second
)

// natsDue is the JetStream stream of due events, as one owner's [dueStream]. It takes one call at a time.
type natsDue struct {
	broker *broker.Broker
	js     jetstream.JetStream // its own, as the default one never gives up on an acknowledgement
	leased func() bool
	log    *slog.Logger
	// failing keeps an outage to one line of the log.
	failing bool
}

func newNATSDue(b *broker.Broker, leased func() bool, log *slog.Logger) (*natsDue, error) {
	js, err := jetstream.New(b.Conn, jetstream.WithPublishAsyncTimeout(dueTimeout))
	return &natsDue{broker: b, js: js, leased: leased, log: log}, err
}

func (d *natsDue) close() { d.js.CleanupPublisher() }

// report pauses after a failure, and returns it.
func (d *natsDue) report(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil {
		if !d.failing {
			d.log.Warn("cannot store due events; trying again", "error", err)
		}
		d.failing = true
		_ = clock.Pause(ctx, duePause) // the caller checks ctx
	}
	return err
}

func (d *natsDue) publish(ctx context.Context, events []*wire.DueEvent) (last uint64, err error) {
	for window := range slices.Chunk(events, outbox.MaxSideBatch) {
		acks := make([]jetstream.PubAckFuture, 0, len(window))
		for _, e := range window {
			// Nothing fences this stream, so an owner that may have been replaced stays silent.
			if !d.leased() {
				err = journal.ErrNoLease
				break
			}
			var ack jetstream.PubAckFuture
			ack, err = d.js.PublishAsync(d.broker.Namespace.Due(e.Policy), ladder.EventJSON(e),
				jetstream.WithMsgID(e.ID), jetstream.WithRetryAttempts(0))
			if err != nil {
				break
			}
			acks = append(acks, ack)
		}
		for _, ack := range acks {
			select {
			case stored := <-ack.Ok():
				last = max(last, stored.Sequence)
			case failure := <-ack.Err():
				err = cmp.Or(err, failure)
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
		if err != nil {
			return 0, d.report(ctx, err)
		}
	}
	d.failing = false
	return last, nil
}

func (d *natsDue) scan(ctx context.Context, after uint64, seen func(seq uint64, id string)) error {
	return d.report(ctx, d.readIDs(ctx, after, seen))
}

var errScanInterrupted = errors.New("a delivery went missing while reading the due events")

func (d *natsDue) readIDs(ctx context.Context, after uint64, seen func(seq uint64, id string)) error {
	creating, cancel := context.WithTimeout(ctx, dueTimeout)
	defer cancel()
	consumer, err := d.broker.Due.CreateConsumer(creating, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1, HeadersOnly: true,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: scanLinger,
	})
	if err != nil {
		return err
	}
	pending := consumer.CachedInfo().NumPending
	if pending == 0 {
		return nil
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for delivered := uint64(1); delivered <= pending; delivered++ {
		msg, err := messages.Next(jetstream.NextMaxWait(dueTimeout))
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if meta.Sequence.Consumer != delivered {
			return errScanInterrupted
		}
		seen(meta.Sequence.Stream, msg.Headers().Get(jetstream.MsgIDHeader))
	}
	return nil
}
