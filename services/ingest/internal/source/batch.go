package source

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
)

const (
	// A batch ends when no message follows within batchIdle, and at batchMessages, batchMaxAge or a pack's size at the latest.
	batchMessages = 512
	batchIdle     = time.Millisecond
	batchMaxAge   = 10 * time.Millisecond
	// idleAfter is how long nothing arrives before a source counts as idle and healthy. A consumer that has died
	// is noticed sooner.
	idleAfter = 3 * time.Second
	// drainTimeout bounds the wait, at a clean stop, for what the server has sent already.
	drainTimeout = time.Second
)

var errMissed = errors.New("a delivery went missing, or went to another replica")

// delivery is one message of a stream, as a consumer delivered it.
type delivery struct {
	msg  *nats.Msg
	meta *nats.MsgMetadata
}

func (d delivery) tooLarge() bool { return len(intake.TrimBOM(d.msg.Data)) > wire.MaxPayload }

// deliveryBatch is a batch of deliveries that follow each other.
type deliveryBatch struct {
	deliveries []delivery
	bytes      int
	next       uint64 // the consumer's sequence that must come next
}

func (g *deliveryBatch) reset() { g.deliveries, g.bytes = nil, 0 }

func (g *deliveryBatch) add(msg *nats.Msg) error {
	meta, err := msg.Metadata()
	if err != nil {
		return err
	}
	if meta.Sequence.Consumer != g.next {
		return errMissed
	}
	g.next++
	g.deliveries, g.bytes = append(g.deliveries, delivery{msg, meta}), g.bytes+len(msg.Data)
	return nil
}

// fill waits idleAfter for a delivery, and takes those that follow at once. What it has taken stands even after an error.
func (g *deliveryBatch) fill(ctx context.Context, from broker.Deliveries) error {
	idle, cancel := context.WithTimeout(ctx, idleAfter)
	defer cancel()
	msg, err := from.Next(idle)
	for began := time.Now(); err == nil; msg, err = nextAtOnce(idle, from) {
		if err := g.add(msg); err != nil || len(g.deliveries) == batchMessages || g.bytes >= record.PackTarget || time.Since(began) > batchMaxAge {
			return err
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

func nextAtOnce(ctx context.Context, from broker.Deliveries) (*nats.Msg, error) {
	if from.Ready() {
		return from.Next(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, batchIdle)
	defer cancel()
	return from.Next(ctx)
}

// drain ends the deliveries, and takes those that have arrived.
func (g *deliveryBatch) drain(ctx context.Context, from broker.Deliveries) {
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	for _, msg := range from.Drain(ctx) {
		if g.add(msg) != nil {
			return
		}
	}
}
