package dispatcher

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/packcache"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/transfer"
	"github.com/sluice/sluice/pkg/wire"
)

// exportUnread adds what was bundled but not taken to the file's input, as the messages and controls that it was.
func (e *exporter) exportUnread(ctx context.Context, x *transfer.Shard) error {
	if e.src.Salvaging() {
		if err := e.exportOrphans(ctx, x.Journal.Cursor()); err != nil {
			return err
		}
	}
	main := e.src.Broker.Packs.Log(e.src.Log(protocol.LogMain, e.index))
	var bundle record.Bundle
	return x.Unread(ctx, func(b *journal.Batch) error {
		for offset, rec := range b.Records.From(b.From) {
			var err error
			switch d := e.decoder.Reset(rec.Body()); {
			case rec.Kind() == record.KindBundle:
				err = bundle.Decode(d)
				if err == nil {
					if err := e.exportBundle(ctx, main, &bundle); err != nil {
						return err
					}
				}
			case rec.Kind() == record.KindControl:
				err = new(record.Control).Decode(d)
				if err == nil {
					e.src.Write(transfer.Input, rec)
				}
			case format1.IsMessage(rec):
				_, err = format1.Message(rec, d, new(wire.Message))
				if err == nil {
					e.writeInput(rec)
				}
			case rec.Kind() != record.KindMarker && !format1.IsBundleHead(rec):
				err = fmt.Errorf("%w: unknown kind %d", record.ErrCorrupt, rec.Kind())
			}
			if err != nil {
				b.Reject(fmt.Errorf("record at %d: %w", offset, err))
			}
		}
		return nil
	})
}

func (e *exporter) writeInput(message record.Record) {
	e.src.Write(transfer.Input, message)
	e.src.Count("waiting message", 1)
}

// writeCopy adds one copy of an event to the input. It takes a body of its own, as it must keep its place in its route's order.
func (e *exporter) writeCopy(ev *record.TopicEvent, c record.Copy) {
	e.src.Write(transfer.Input, ev.With(c))
	if !c.Skipped {
		e.src.Count("waiting message", 1)
	}
}

func (e *exporter) exportBundle(ctx context.Context, main *packcache.Log, b *record.Bundle) error {
	var ev record.TopicEvent
	for i := range b.Members {
		m := &b.Members[i]
		item := []packcache.Item{{Log: main, At: m.Body}}
		err := e.src.Broker.Packs.Load(ctx, item)
		switch {
		case err == nil && format1.IsMessage(item[0].Record):
			e.writeInput(item[0].Record)
		case err == nil && item[0].Record.Kind() == record.KindTopicEvent && ev.Decode(item[0].Record, &e.decoder) == nil:
			for _, c := range ev.Copies {
				if c.Route == b.Route {
					e.writeCopy(&ev, c)
				}
			}
		case err != nil && !errors.Is(err, journal.ErrNotFound) && !errors.Is(err, record.ErrCorrupt) && !errors.As(err, new(*record.VersionError)):
			return err
		case e.knows(b.Route, event.KeyOf(b.Route, b.To, m.ID)): // it is a repeat
		default:
			if err := e.src.Damage("shard %d: the payload of the message %q of the route %s is gone, so that is lost", e.index, m.ID, b.Route); err != nil {
				return err
			}
		}
	}
	return nil
}

// knows reports whether the shard holds a message, or remembers its ending.
func (e *exporter) knows(route string, key event.Key) bool {
	r := e.shard.routes.byName[route]
	_, ended := e.shard.env.IDs.Held(route, key)
	return ended || r != nil && r.Holds(key)
}
