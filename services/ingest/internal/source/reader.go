package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// ackWait is how long the server waits before it delivers a message again. A reader that finds
	// deliveries unacknowledged waits it out, and a margin, so that they come before anything newer.
	ackWait       = 3 * time.Second
	ackWaitMargin = time.Second
	// oversizedRedelivery is how long until an oversized message is delivered again, and dropped as a repeat.
	oversizedRedelivery = 24 * time.Hour
)

var errNoStream = errors.New("NATS has no stream of that name in Sluice's account; create it, or correct source.stream")

// reader moves one source into the logs: a route's messages, or a policy's commands.
type reader struct {
	*Sources
	name      string // a route's, or policyPrefix and a policy's
	source    config.Source
	templates fieldTemplates
	working   context.Context
	errors    *readErrors
	work      *health.Work
	refusals  rate.Sometimes
	// ackDeletes says that the stream drops a message once it is acknowledged.
	ackDeletes bool
}

func (r *reader) run(ctx context.Context) {
	defer r.errors.set(r.name, nil)
	defer r.oversized.forget(r.name)
	r.work = r.env.Health.WatchOutside("source", fmt.Sprintf("reading the stream %s for %s", r.source.Stream, describe(r.name)))
	defer r.work.Moved()
	r.templates = newFieldTemplates(r.source)
	for {
		err := r.read(ctx)
		if ctx.Err() != nil {
			return
		}
		r.report(err)
		_ = clock.Pause(ctx, retryPause) // read sees the same end
	}
}

// report says why the source is not being read, or with nil that it is.
func (r *reader) report(err error) {
	if err == nil {
		r.work.Moved()
	} else {
		r.work.Waiting(err)
	}
	r.errors.set(r.name, err)
}

// read stores deliveries until one arrives out of sequence. Starting again then is what keeps the stream's order.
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
	deliveries, err := r.env.Broker.Consume(info)
	if err != nil {
		return err
	}
	defer deliveries.Close()
	for batch := (deliveryBatch{next: info.Delivered.Consumer + 1}); ; batch.reset() {
		err := batch.fill(ctx, deliveries)
		if ctx.Err() != nil && !errors.Is(err, errMissed) {
			// On a clean stop what has arrived is stored, so that the next reader need not wait.
			batch.drain(r.working, deliveries)
		}
		if failed := errors.Join(r.store(ctx, batch.deliveries), err, ctx.Err()); failed != nil {
			return failed
		}
		if len(batch.deliveries) == 0 && (info.NumAckPending > 0 || r.oversized.count(r.name) > 0) {
			err = checkWithheld(ctx, consumer)
		}
		r.report(err)
	}
}

// checkWithheld returns an error if the server withholds messages because so many have been left in the stream.
func checkWithheld(ctx context.Context, consumer jetstream.Consumer) error {
	info, err := consumer.Info(ctx)
	if err == nil && info.NumAckPending >= info.Config.MaxAckPending && info.Config.MaxAckPending > 0 {
		return fmt.Errorf("%d messages that are too large have been left in it, which is its max_ack_pending; delete those that the dead letters name", info.NumAckPending)
	}
	return err
}

// consumer finds or makes the route's consumer. A change of subject keeps its place in the stream.
func (r *reader) consumer(ctx context.Context) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	b := r.env.Broker
	stream, err := b.JS.Stream(ctx, r.source.Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, errNoStream
	} else if err != nil {
		return nil, err
	}
	retention := stream.CachedInfo().Config.Retention
	r.ackDeletes = retention != jetstream.LimitsPolicy
	name := consumerName(b.Namespace, r.name)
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
	if !r.isConfigured(r.name, r.source.Stream) {
		return nil, errors.New("the config no longer has this source")
	}
	key := registrationKey(r.name, r.source.Stream)
	if err := r.createRegistration(ctx, key); err != nil {
		return nil, err
	}
	registration, err := b.State.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	// MaxAckPending is left to the server, whose default keeps within its own limits and the stream's.
	c := jetstream.ConsumerConfig{
		Durable: name, Description: "Sluice reads these for " + r.name, FilterSubject: r.source.Subject,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait,
	}
	// A work queue holds only what is still to be done, and lets no consumer skip any of it.
	if start := startOf(registration, &r.source); !start.IsZero() && retention != jetstream.WorkQueuePolicy {
		c.DeliverPolicy, c.OptStartTime = jetstream.DeliverByStartTimePolicy, &start
	}
	return stream.CreateConsumer(ctx, c)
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
		r.report(err)
		if err := clock.Pause(ctx, retryPause); err != nil {
			return err
		}
	}
	for _, d := range deliveries {
		if err := r.acknowledge(d); err != nil {
			return err
		}
	}
	return nil
}

// acknowledge leaves a message that was too large to store where it is, if its stream would otherwise drop the only copy.
func (r *reader) acknowledge(d delivery) error {
	if !r.ackDeletes || !d.tooLarge() || strings.HasPrefix(r.name, policyPrefix) {
		return d.msg.Ack()
	}
	r.oversized.add(r.name, d.meta.Sequence.Stream)
	return d.msg.NakWithDelay(oversizedRedelivery)
}

func (r *reader) commit(deliveries []delivery) error {
	if policy, ok := strings.CutPrefix(r.name, policyPrefix); ok {
		return r.commitCommands(policy, deliveries)
	}
	b := r.batches.Batch()
	defer b.Release()
	route := b.Route(r.working, r.name)
	for _, d := range deliveries {
		m := r.message(d, route)
		if err := b.Message(r.working, &m); err != nil {
			return err
		}
	}
	return b.Commit(r.working, false)
}
