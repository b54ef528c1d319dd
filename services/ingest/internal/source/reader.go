package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// ackWait is how long the server waits before it delivers a message again. A reader that finds
	// deliveries unacknowledged waits it out, and a margin, so that they come before anything newer.
	ackWait       = 3 * time.Second
	ackWaitMargin = time.Second
	// A reader holds pullMessages at most, and asks for no more than pullBytes at once.
	pullMessages = 512
	pullBytes    = 4 << 20
	// A batch ends when no message follows within gatherWait, and at gatherFor or a pack's size at the latest.
	gatherWait = time.Millisecond
	gatherFor  = 10 * time.Millisecond
	heartbeat  = time.Second
	// faultPayload is how much of a payload that cannot be delivered is kept in its dead letter.
	faultPayload = 4 << 10
)

var errMissed = errors.New("a delivery went missing, or went to another replica")

// reader moves one source into the logs: a route's messages, or a policy's commands.
type reader struct {
	*Sources
	route    string // or policyPrefix and a policy
	source   config.Source
	working  context.Context
	trouble  complaint
	refusals rate.Sometimes
}

func (r *reader) run(ctx context.Context) {
	r.trouble = complaint{log: r.env.Log.With("route", r.route, "stream", r.source.Stream), about: "cannot deliver from a source; trying again"}
	for {
		err := r.read(ctx)
		if ctx.Err() != nil {
			return
		}
		r.trouble.set(err)
		_ = clock.Pause(ctx, retryPause) // read sees the same end
	}
}

// read stores deliveries for as long as each follows the last, which is what keeps their order.
func (r *reader) read(ctx context.Context) error {
	consumer, err := r.consumer(ctx)
	if err != nil {
		return err
	}
	info := consumer.CachedInfo()
	if info.NumAckPending > 0 {
		if err := clock.Pause(ctx, ackWait+ackWaitMargin); err != nil {
			return err
		}
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(pullMessages, pullBytes), jetstream.PullHeartbeat(heartbeat))
	if err != nil {
		return err
	}
	defer messages.Stop()
	// On a clean stop what has arrived is stored, so that the next reader need not wait.
	defer context.AfterFunc(ctx, messages.Drain)()
	r.trouble.set(nil)
	for next := info.Delivered.Consumer + 1; ; {
		batch, err := r.gather(messages, &next)
		if failed := errors.Join(r.store(ctx, batch), err); failed != nil {
			return failed
		}
	}
}

// consumer finds or makes the route's consumer. A change of subject keeps its place in the stream.
func (r *reader) consumer(ctx context.Context) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	b := r.env.Broker
	stream, err := b.JS.Stream(ctx, r.source.Stream)
	if err != nil {
		return nil, err
	}
	name := consumerName(b.Namespace, r.route)
	switch consumer, err := stream.Consumer(ctx, name); {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
	case err != nil:
		return nil, err
	case consumer.CachedInfo().Config.FilterSubject == r.source.Subject:
		return consumer, nil
	default:
		changed := consumer.CachedInfo().Config
		changed.FilterSubject = r.source.Subject
		return stream.UpdateConsumer(ctx, changed)
	}

	// It may be missing because another replica has removed it, for a config that this one has yet to see.
	if err := r.env.Config.Sync(ctx); err != nil {
		return nil, err
	}
	if !r.wanted(r.route, r.source.Stream) {
		return nil, errors.New("the route no longer has this source")
	}
	key := noteKey(r.route, r.source.Stream)
	if err := r.write(ctx, key); err != nil {
		return nil, err
	}
	note, err := b.State.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	c := jetstream.ConsumerConfig{
		Durable: name, Description: "Sluice reads these for " + r.route, FilterSubject: r.source.Subject,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: 4 * pullMessages,
	}
	// A work queue holds only what is still to be done, and lets no consumer skip any of it.
	if start := startOf(note, &r.source); !start.IsZero() && stream.CachedInfo().Config.Retention != jetstream.WorkQueuePolicy {
		c.DeliverPolicy, c.OptStartTime = jetstream.DeliverByStartTimePolicy, &start
	}
	return stream.CreateConsumer(ctx, c)
}

type delivery struct {
	msg  jetstream.Msg
	meta *jetstream.MsgMetadata
}

// gather waits for a delivery, and returns it with those that follow at once, even beside an error.
func (r *reader) gather(messages jetstream.MessagesContext, next *uint64) (batch []delivery, err error) {
	var began time.Time
	for wait, size := jetstream.NextContext(r.working), 0; ; wait = jetstream.NextMaxWait(gatherWait) {
		msg, err := messages.Next(wait)
		if errors.Is(err, nats.ErrTimeout) {
			return batch, nil
		} else if err != nil {
			return batch, err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return batch, err
		}
		if meta.Sequence.Consumer != *next {
			return batch, errMissed
		}
		if *next++; len(batch) == 0 {
			began = time.Now()
		}
		batch, size = append(batch, delivery{msg, meta}), size+len(msg.Data())
		if len(batch) == pullMessages || size >= record.PackTarget || time.Since(began) > gatherFor {
			return batch, nil
		}
	}
}

// message never fails: nobody is there to be told, so what is wrong becomes a dead letter.
func (r *reader) message(msg jetstream.Msg, meta *jetstream.MsgMetadata) wire.Message {
	var m wire.Message
	if err := intake.ParsePublish(&m, r.route, msg.Headers(), msg.Data()); err != nil {
		m = deadLetter(m, msg.Data(), fmt.Sprintf("message %d of the stream %s: %v", meta.Sequence.Stream, meta.Stream, err))
	}
	if m.ID == "" {
		// The time tells apart the messages of a stream that was deleted and made again.
		m.ID = fmt.Sprintf("%s-%d-%x", wire.Clip(meta.Stream, 64), meta.Sequence.Stream, meta.Timestamp.UnixNano())
	}
	return m
}

// deadLetter keeps what is sound of a message that is not.
func deadLetter(m wire.Message, data []byte, fault string) wire.Message {
	sound := func(text string) string {
		if wire.CheckText("", text) != nil {
			return ""
		}
		return text
	}
	dead := wire.Message{Route: m.Route, To: sound(m.To), ID: sound(m.ID), Tag: sound(m.Tag), Payload: m.Payload, Fault: fault}
	if dead.Validate() != nil {
		dead.Payload = intake.Quote(wire.Clip(string(data), faultPayload))
	}
	return dead
}

// store acknowledges the deliveries once they are on disk, waiting for room if need be.
func (r *reader) store(ctx context.Context, deliveries []delivery) error {
	for len(deliveries) > 0 {
		err := r.commit(deliveries)
		if err == nil {
			break
		}
		p := problem.Of(err)
		r.in.Refused(p.Code, 1)
		if p.Code == wire.CodeTooLarge && len(deliveries) > 1 { // the store is tiny
			if err := r.store(ctx, deliveries[:1]); err != nil {
				return err
			}
			deliveries = deliveries[1:]
			continue
		}
		if p.Status != http.StatusServiceUnavailable {
			return err
		}
		r.trouble.set(err)
		if err := clock.Pause(ctx, retryPause); err != nil {
			return err
		}
	}
	for _, d := range deliveries {
		if err := d.msg.Ack(); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) commit(deliveries []delivery) error {
	if policy, ok := strings.CutPrefix(r.route, policyPrefix); ok {
		return r.commitCommands(policy, deliveries)
	}
	b := r.door.Batch()
	defer b.Release()
	for _, d := range deliveries {
		m := r.message(d.msg, d.meta)
		if err := b.Message(r.working, &m); err != nil {
			return err
		}
	}
	return b.Commit(r.working, false)
}
