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
	// followUpPatience is how long a batch of follow-ups waits for the dispatchers to say who was told. Those of
	// whom it is then unknown get theirs.
	followUpPatience = 30 * time.Second
	followUpPause    = 250 * time.Millisecond
	maxQuestions     = 128 // at once
)

// delivery is a batch of the outbox on its way. It belongs to whoever sends it.
type delivery struct {
	*outbox.Batch
	// For due events, the sender moves position on, and notes when each could first have fired.
	position duePosition
	lateFrom []time.Time
	// For follow-ups, it makes each item's notices.
	followUps []*ladder.Outgoing
}

// unfinished says what is waiting while the delivery is under way.
func (d *delivery) unfinished() error {
	switch {
	case !d.Side:
		return fmt.Errorf("notices are not yet in the main log of shard %d", d.Target)
	case d.Target == followUpLane:
		return errors.New("follow-ups wait for a dispatcher to say who was told")
	}
	return errors.New("due events are not yet in their stream")
}

// sender carries out the outbox's batches. One may be handed to it, or to its like in another process, any
// number of times, and still counts once.
type sender struct {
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

// deliver returns once all of the batch is done, or ctx has ended.
func (s *sender) deliver(ctx context.Context, d *delivery) (err error) {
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

// followUps makes the notices for those who were told. Each item's withdrawals are in the main logs by now, and
// a dispatcher answers only once it has read them.
func (s *sender) followUps(ctx context.Context, items []outbox.Item) []*ladder.Outgoing {
	ctx, cancel := context.WithTimeout(ctx, followUpPatience)
	defer cancel()
	var asking errgroup.Group
	asking.SetLimit(maxQuestions)
	outs, told := make([]*ladder.Outgoing, len(items)), make([][]bool, len(items))
	for i, item := range items {
		outs[i] = outgoingOf(item.Body)
		told[i] = make([]bool, len(outs[i].FollowUps))
		for j, r := range outs[i].FollowUps {
			asking.Go(func() error {
				ids := outs[i].NoticeIDs(r)
				told[i][j] = len(ids) == 0 || slices.ContainsFunc(ids, func(id string) bool {
					return s.mayHaveArrived(ctx, protocol.MessageRequest{Route: r.Route, Ref: wire.Ref{To: r.To, ID: id}})
				})
				return nil
			})
		}
	}
	_ = asking.Wait() // none fails
	for i, out := range outs {
		outs[i] = out.FollowUp(told[i])
	}
	return outs
}

// mayHaveArrived is false only for a notice that is known to have ended unsent. One that still waits after its
// withdrawal is in flight, or tells of a breach and will leave.
func (s *sender) mayHaveArrived(ctx context.Context, notice protocol.MessageRequest) bool {
	for ctx.Err() == nil {
		if m, err := s.message(ctx, notice); err == nil {
			return m == nil || m.State == wire.MessageDelivered || m.State == wire.MessageWaiting
		}
		_ = clock.Pause(ctx, followUpPause) // the loop's condition sees the same end
	}
	return true
}
