package dispatcher

import (
	"context"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// exportOrphans acts if a salvage has lost commits of the dispatcher, or of the bundler. A message that was
// bundled, and of which nothing else is known, may have been admitted by one of them, so it is queued again.
// It may also have ended, but a repeat is better than a loss.
func (e *exporter) exportOrphans(ctx context.Context, cursor journal.Cursor) error {
	bundles := e.src.Log(protocol.LogBundles, e.index)
	if whole, err := bundles.WholeFrom(ctx, cursor.Seq); err != nil || whole && !e.src.Log(protocol.LogProgress, e.index).Damaged() {
		return err
	}
	bundler, err := bundles.Progress(ctx)
	if err != nil {
		return err
	}
	var (
		m       wire.Message
		bundle  record.Bundle
		ev      record.TopicEvent
		orphans int
		queued  = map[event.Key]bool{} // those that the input has, or will
	)
	unread := func(seq uint64, offset int) bool {
		return seq > cursor.Seq || seq == cursor.Seq && offset >= cursor.Offset
	}
	// unknown reports whether nothing is known of a message, and notes that it now is.
	unknown := func(route, to, id string) bool {
		key := event.KeyOf(route, to, id)
		if queued[key] || e.knows(route, key) {
			return false
		}
		queued[key] = true
		return true
	}
	adopt := func(rec record.Record, isUnread bool) {
		if isMessage, err := format1.Message(rec, &e.decoder, &m); isMessage && err == nil && unknown(m.Route, m.To, m.ID) && !isUnread {
			orphans++
			e.writeInput(rec)
		}
		if rec.Kind() != record.KindTopicEvent || ev.Decode(rec, &e.decoder) != nil {
			return
		}
		for _, c := range ev.Copies {
			if !c.Skipped && unknown(c.Route, ev.To, ev.ID) {
				orphans++
				e.writeCopy(&ev, c)
			}
		}
	}
	err = bundles.Packs(ctx, func(seq uint64, records record.Records) error {
		for offset, rec := range records.From(0) {
			adopt(rec, unread(seq, offset)) // format 1 kept its bodies here
			if rec.Kind() == record.KindBundle && unread(seq, offset) && bundle.Decode(e.decoder.Reset(rec.Body())) == nil {
				for i := range bundle.Members {
					queued[event.KeyOf(bundle.Route, bundle.To, bundle.Members[i].ID)] = true
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = e.src.Log(protocol.LogMain, e.index).Packs(ctx, func(seq uint64, records record.Records) error {
		for _, rec := range records.From(0) {
			if seq < bundler.Input {
				adopt(rec, false)
			}
		}
		return nil
	})
	if err != nil || orphans == 0 {
		return err
	}
	return e.src.Damage("shard %d: what became of %d of its messages is unknown, so they wait again, and may be sent twice or out of order", e.index, orphans)
}
