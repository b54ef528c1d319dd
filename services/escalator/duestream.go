package escalator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

const (
	// dueTimeout is how long the stream may leave a call unanswered, and dueRetryDelay the wait after a failure.
	dueTimeout    = 5 * time.Second
	dueRetryDelay = 250 * time.Millisecond
	// scanConsumerTTL is how long the server keeps the consumer of a finished scan.
	scanConsumerTTL = 10 * time.Second
	// An atomic batch costs the server a few fsyncs, where plain publishes cost one each. It pays from minAtomicBatch events on.
	minAtomicBatch = 16
	// maxWindowBytes bounds what is published before the acknowledgements are awaited.
	maxWindowBytes = 4 << 20
)

// natsDueStream is the JetStream stream of due events, as one owner's [dueStream]. Its calls must not overlap.
type natsDueStream struct {
	broker *broker.Broker
	js     jetstream.JetStream // its own, as the default one never gives up on an acknowledgement
	leased func() bool
	log    *slog.Logger
	// share is the bytes that the stream may hold. It is trimmed once this shard has added trimEvery.
	share, trimEvery, untrimmed int64
	// atomic says that the stream takes atomic batches. One that an earlier release or an older server made does not.
	atomic bool
	// failing keeps an outage to one line of the log.
	failing bool
}

func newNATSDueStream(b *broker.Broker, share int64, leased func() bool, log *slog.Logger) (*natsDueStream, error) {
	js, err := jetstream.New(b.Conn, jetstream.WithPublishAsyncTimeout(dueTimeout))
	if limit := b.DueConfig.MaxBytes; limit > 0 {
		share = min(share, limit/4*3) // at its own limit the stream refuses new events
	}
	return &natsDueStream{
		broker: b, js: js, leased: leased, log: log,
		share: share, trimEvery: share / 8 / int64(b.Shards), atomic: b.DueConfig.AllowAtomicPublish,
	}, err
}

func (d *natsDueStream) close() { d.js.CleanupPublisher() }

// backOff logs the first of a run of failures, pauses after each, and returns err.
func (d *natsDueStream) backOff(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil {
		if !d.failing {
			d.log.Warn("cannot store due events; trying again", "error", err)
		}
		d.failing = true
		_ = clock.Pause(ctx, dueRetryDelay) // the caller checks ctx
	}
	return err
}

func (d *natsDueStream) publish(ctx context.Context, events []*wire.DueEvent) (last uint64, err error) {
	for len(events) > 0 {
		var window []*nats.Msg
		for size := int64(0); len(events) > 0 && size <= min(d.trimEvery, maxWindowBytes); events = events[1:] {
			e := events[0]
			msg := &nats.Msg{Subject: d.broker.Namespace.Due(e.Policy), Header: nats.Header{jetstream.MsgIDHeader: {e.ID}}, Data: ladder.AppendEvent(nil, e)}
			window, size = append(window, msg), size+int64(len(msg.Data))
			d.untrimmed += int64(len(msg.Data))
		}
		// Nothing fences this stream, so an owner whose lease may have ended must not publish.
		switch {
		case !d.leased():
			err = journal.ErrNoLease
		case d.atomic && len(window) >= minAtomicBatch:
			last, err = d.publishAtomically(ctx, window)
		default:
			last, err = d.publishEach(ctx, window)
		}
		if d.untrimmed >= d.trimEvery {
			d.untrimmed = 0
			d.trim(ctx)
		}
		if err != nil {
			return 0, d.backOff(ctx, err)
		}
	}
	d.failing = false
	return last, nil
}

func (d *natsDueStream) publishEach(ctx context.Context, window []*nats.Msg) (last uint64, err error) {
	acks := make([]jetstream.PubAckFuture, 0, len(window))
	for _, msg := range window {
		var ack jetstream.PubAckFuture
		if ack, err = d.js.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0)); err != nil {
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
	return last, err
}

// publishAtomically stores all of the window or none. A server that refuses a batch, as for a limit of its own, is
// sent no more of them.
func (d *natsDueStream) publishAtomically(ctx context.Context, window []*nats.Msg) (uint64, error) {
	id, last := []string{rand.Text()}, window[len(window)-1]
	for i, msg := range window {
		msg.Header["Nats-Batch-Id"], msg.Header["Nats-Batch-Sequence"] = id, []string{strconv.Itoa(i + 1)}
		if msg == last {
			msg.Header["Nats-Batch-Commit"] = []string{"1"}
		} else if err := d.broker.Conn.PublishMsg(msg); err != nil {
			return 0, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, dueTimeout)
	defer cancel()
	ack, err := d.js.PublishMsg(ctx, last, jetstream.WithRetryAttempts(0))
	if err != nil {
		_, refused := errors.AsType[*jetstream.APIError](err)
		d.atomic = !refused
		return 0, err
	}
	return ack.Sequence, nil
}

// trim removes the oldest events while the stream is over its share. It purges, since Sluice need not have the right
// to change a stream's limits. It changes no field of d, so it may run beside other calls.
func (d *natsDueStream) trim(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, dueTimeout)
	defer cancel()
	for {
		stream, err := d.js.Stream(bounded, d.broker.Namespace.DueStream())
		if err == nil {
			state := stream.CachedInfo().State
			if int64(state.Bytes) <= d.share {
				return
			}
			// By the average size, to a little under the share. Another shard may purge up to the same place.
			over := 1 - 0.9*float64(d.share)/float64(state.Bytes)
			err = stream.Purge(bounded, jetstream.WithPurgeSequence(state.FirstSeq+1+uint64(over*float64(state.Msgs))))
		}
		if err != nil {
			if ctx.Err() == nil {
				d.log.Warn("cannot remove the oldest due events", "error", err)
			}
			return
		}
	}
}

func (d *natsDueStream) scan(ctx context.Context, after uint64, seen func(seq uint64, id string)) error {
	return d.backOff(ctx, d.readIDs(ctx, after, seen))
}

var errScanInterrupted = errors.New("a delivery went missing while reading the due events")

func (d *natsDueStream) readIDs(ctx context.Context, after uint64, seen func(seq uint64, id string)) error {
	creating, cancel := context.WithTimeout(ctx, dueTimeout)
	defer cancel()
	consumer, err := d.broker.Due.CreateConsumer(creating, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1, HeadersOnly: true,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: d.broker.Account.ConsumerReplicas(), InactiveThreshold: scanConsumerTTL,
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
