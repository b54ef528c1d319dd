package escalator

import (
	"context"
	"errors"
	"slices"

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

// duePosition is what a shard knows of the due stream.
type duePosition struct {
	// floor is a sequence of the stream after which any unsent event must lie, if it was stored after all.
	floor uint64
	// inDoubt says that an earlier owner may have stored some of the unsent events.
	inDoubt bool
}

// storeEvents stores one batch exactly once, and returns the position for the next. It fails only if ctx ends.
//
// The stream's dedupe window is two minutes, which an outage can outlast. So whenever events may have been stored
// already, it reads the stream to find out. An earlier owner stored its events in order, so once a batch has none
// in the stream, no later batch has, and inDoubt is cleared.
func storeEvents(ctx context.Context, stream dueStream, events []*wire.DueEvent, from duePosition) (duePosition, error) {
	floor, foundEarlier, published := from.floor, false, false
	for scan := from.inDoubt; ; scan = true {
		var err error
		if before := len(events); scan {
			events, err = dropStored(ctx, stream, events, &floor)
			foundEarlier = foundEarlier || !published && len(events) < before
		}
		if err == nil && len(events) > 0 {
			var last uint64
			published = true
			if last, err = stream.publish(ctx, events); err == nil {
				floor = last
			}
		}
		switch {
		case err == nil && foundEarlier:
			return from, nil
		case err == nil:
			return duePosition{floor: floor}, nil
		case ctx.Err() != nil:
			return from, errors.Join(ctx.Err(), err)
		}
	}
}

// dropStored returns the events that are not in the stream past floor, and moves floor as far as it read.
func dropStored(ctx context.Context, stream dueStream, events []*wire.DueEvent, floor *uint64) ([]*wire.DueEvent, error) {
	missing := make(map[string]bool, len(events))
	for _, e := range events {
		missing[e.ID] = true
	}
	err := stream.scan(ctx, *floor, func(seq uint64, id string) {
		delete(missing, id)
		*floor = seq
	})
	return slices.DeleteFunc(events, func(e *wire.DueEvent) bool { return !missing[e.ID] }), err
}
