package escalator

import (
	"context"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

// delivery is a batch of the outbox on its way. It belongs to whoever sends it.
type delivery struct {
	*outbox.Batch
	// The rest is for due events. The sender moves position on, and notes when each event could first have fired.
	position duePosition
	owed     []time.Time
}

// sender stores the outbox's batches: due events in their stream, and all else in the main logs.
type sender struct {
	main outbox.Sender
	due  dueStream
}

func newSender(shard int, main []journal.Log, due dueStream) *sender {
	return &sender{due: due, main: outbox.Sender{Writer: "e" + strconv.Itoa(shard), Main: main,
		Encode: func(e *record.Encoder, item outbox.Item) { outgoingOf(item.Body).EncodeRecord(e, item.Index) }}}
}

// outgoingOf decodes the body of an outbox entry, which was checked as it was restored.
func outgoingOf(body []byte) *ladder.Outgoing { return ladder.DecodeOutgoing(record.NewDecoder(body)) }

// deliver returns once all of the batch is stored, or ctx has ended.
func (s *sender) deliver(ctx context.Context, d *delivery) (err error) {
	if !d.Side {
		return s.main.Publish(ctx, d.Batch)
	}
	events := make([]*wire.DueEvent, len(d.Items))
	for i, item := range d.Items {
		out := outgoingOf(item.Body)
		events[i], d.owed = &out.Event, append(d.owed, out.Owed)
	}
	d.position, err = storeEvents(ctx, s.due, events, d.position)
	return err
}
