package escalator

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// dueStream is where due events are kept. A call that fails pauses first, so it may be retried in a plain loop.
type dueStream interface {
	// publish sends events in order without waiting between them, and returns the highest sequence
	// at which one is stored. After an error any of them may be stored, or may yet be. An event
	// whose id was stored a short while before is not stored again.
	publish(ctx context.Context, events []*wire.DueEvent) (uint64, error)
	// scan calls seen with each event stored after that sequence. It may miss the very latest.
	scan(ctx context.Context, after uint64, seen func(seq uint64, id string)) error
}

// courier stores the outbox's batches. A batch may be handed to it, or to its like in another
// process, any number of times, and still counts once.
type courier struct {
	// writer is the same for every owner of the shard, so that the bundler drops the numbers it has passed.
	writer string
	main   []journal.Log
	due    dueStream
}

func newCourier(shard int, main []journal.Log, due dueStream) *courier {
	return &courier{writer: journal.LastingWriter("e" + strconv.Itoa(shard)), main: main, due: due}
}

// deliver returns once all of the batch is stored, or ctx has ended.
func (c *courier) deliver(ctx context.Context, b *batch) error {
	if b.lane == dueLane {
		return c.storeEvents(ctx, b)
	}
	var records, next record.Encoder
	first := b.items[0].number()
	flush := func() error {
		_, err := journal.Publish(ctx, c.main[b.lane-1], record.Pack{Writer: c.writer, Number: first, Records: records.Encoded()}.Encode())
		return err
	}
	for _, item := range b.items {
		next.Reset(next.Encoded())
		item.EncodeRecord(&next, item.index)
		if records.Len() > 0 && records.Len()+next.Len() > record.PackTarget {
			if err := flush(); err != nil {
				return err
			}
			records.Reset(records.Encoded())
			first = item.number()
		}
		records.Raw(next.Encoded())
	}
	return flush()
}

// storeEvents leans on the stream's memory of ids only for the last moments. Whenever an outcome is
// in doubt it reads what the stream holds, since an outage can outlast that memory.
func (c *courier) storeEvents(ctx context.Context, b *batch) error {
	events := make([]*wire.DueEvent, len(b.items))
	for i, item := range b.items {
		events[i] = &item.Event
	}
	for inDoubt := b.inDoubt; ; inDoubt = true {
		var err error
		if inDoubt {
			events, err = c.dropStored(ctx, events, &b.floor)
		}
		if err == nil && len(events) > 0 {
			var last uint64
			if last, err = c.due.publish(ctx, events); err == nil {
				b.floor = last
			}
		}
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return errors.Join(ctx.Err(), err)
		}
	}
}

// dropStored returns the events that are not in the stream past floor, and moves floor as far as it read.
func (c *courier) dropStored(ctx context.Context, events []*wire.DueEvent, floor *uint64) ([]*wire.DueEvent, error) {
	missing := make(map[string]bool, len(events))
	for _, e := range events {
		missing[e.ID] = true
	}
	err := c.due.scan(ctx, *floor, func(seq uint64, id string) {
		delete(missing, id)
		*floor = seq
	})
	return slices.DeleteFunc(events, func(e *wire.DueEvent) bool { return !missing[e.ID] }), err
}
