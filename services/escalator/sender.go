package escalator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

const (
	// followUpTimeout is how long a batch of follow-ups waits for the dispatchers to say who was notified. After that,
	// everyone still in doubt gets a follow-up.
	followUpTimeout      = 30 * time.Second
	followUpRetryDelay   = 250 * time.Millisecond
	maxConcurrentQueries = 128 // at once
)

// pendingBatch is a batch of the outbox that is being sent. It belongs to the goroutine that sends it.
type pendingBatch struct {
	*outbox.Batch
	// For due events, the sender advances position, and fills lateFrom with each event's [ladder.Outgoing.LateFrom].
	position duePosition
	lateFrom []time.Time
	// For follow-ups, the sender fills this with each item's notices.
	followUps []*ladder.Outgoing
}

func (d *pendingBatch) isDueEvents() bool { return d.Side && d.Target == dueLane }

func (d *pendingBatch) bytes() (n int) {
	for _, item := range d.Items {
		n += len(item.Body)
	}
	return n
}

// waitReason says what is waiting while the delivery is under way.
func (d *pendingBatch) waitReason() error {
	switch {
	case !d.Side:
		return fmt.Errorf("notices are not yet in the main log of shard %d", d.Target)
	case d.Target == followUpLane:
		return errors.New("follow-ups wait for a dispatcher to say who was told")
	}
	return errors.New("due events are not yet in their stream")
}

// outboxSender sends the outbox's batches. Sending one again, from this process or another, stores nothing twice.
type outboxSender struct {
	main outbox.Sender
	due  dueStream
	// message asks a route's dispatcher what became of a message. It gives nil for one that is unknown or forgotten.
	message func(context.Context, protocol.MessageRequest) (*wire.MessageStatus, error)
}

func mainSender(shard int, main []journal.Log) outbox.Sender {
	return outbox.Sender{Writer: "e" + strconv.Itoa(shard), Main: main, Encode: encodeItem}
}

// entryReader is the memory for reading an outbox entry. A wave of tickets reads a million.
type entryReader struct {
	decoder record.Decoder
	out     ladder.Outgoing
}

var entryReaders = sync.Pool{New: func() any { return new(entryReader) }}

func encodeItem(e *record.Encoder, item outbox.Item) {
	r := entryReaders.Get().(*entryReader)
	defer entryReaders.Put(r)
	r.out.Decode(r.decoder.Reset(item.Body))
	r.out.EncodeRecord(e, item.Index)
}

// outgoingOf decodes the body of an outbox entry, which was checked as it was restored.
func outgoingOf(body []byte) *ladder.Outgoing {
	r := entryReaders.Get().(*entryReader)
	defer entryReaders.Put(r)
	return ladder.DecodeOutgoing(r.decoder.Reset(body))
}

// send returns once all of the batch is done, or ctx has ended.
func (s *outboxSender) send(ctx context.Context, d *pendingBatch) (err error) {
	switch {
	case !d.Side:
		return s.main.Publish(ctx, d.Batch)
	case d.Target == followUpLane:
		d.followUps = s.followUps(ctx, d.Items)
		return ctx.Err()
	}
	events := make([]*wire.DueEvent, len(d.Items))
	for i, item := range d.Items {
		out := outgoingOf(item.Body)
		events[i], d.lateFrom = &out.Event, append(d.lateFrom, out.LateFrom)
	}
	d.position, err = storeEvents(ctx, s.due, events, d.position)
	return err
}

// followUps makes the notices for those who were notified. Each item's withdrawals are in the main logs by now, and
// a dispatcher answers only once it has read them.
func (s *outboxSender) followUps(ctx context.Context, items []outbox.Item) []*ladder.Outgoing {
	ctx, cancel := context.WithTimeout(ctx, followUpTimeout)
	defer cancel()
	var queries errgroup.Group
	queries.SetLimit(maxConcurrentQueries)
	outs, notified := make([]*ladder.Outgoing, len(items)), make([][]bool, len(items))
	for i, item := range items {
		outs[i] = outgoingOf(item.Body)
		notified[i] = make([]bool, len(outs[i].FollowUps))
		for j, r := range outs[i].FollowUps {
			queries.Go(func() error {
				ids := outs[i].NoticeIDs(r)
				notified[i][j] = len(ids) == 0 || slices.ContainsFunc(ids, func(id string) bool {
					return s.mayHaveArrived(ctx, protocol.MessageRequest{Route: r.Route, Ref: wire.Ref{To: r.To, ID: id}})
				})
				return nil
			})
		}
	}
	_ = queries.Wait() // none fails
	for i, out := range outs {
		outs[i] = out.FollowUp(notified[i])
	}
	return outs
}

// mayHaveArrived is false only for a notice that is known to have ended unsent. One that is still waiting after its
// withdrawal is either in flight or a breach notice, which is not withdrawn, so it counts as arrived.
func (s *outboxSender) mayHaveArrived(ctx context.Context, notice protocol.MessageRequest) bool {
	for ctx.Err() == nil {
		if m, err := s.message(ctx, notice); err == nil {
			return m == nil || m.State == wire.MessageDelivered || m.State == wire.MessageWaiting
		}
		_ = clock.Pause(ctx, followUpRetryDelay) // the loop's condition sees the same end
	}
	return true
}
