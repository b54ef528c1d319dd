package route

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// Admit takes a bundle whose bodies lie on that side, less any repeats, and moves the shard's cursor to next.
func (r *Route) Admit(b *record.Bundle, side journal.Side, next journal.Cursor) {
	if !r.state.hasTotals() {
		r.reports.keep()
		r.state.updateTotals(func(*event.Totals) {})
	}
	r.backlog.dropResent(b)
	r.backlog.uncancelResent(b)
	x := &r.index
	last := x.arrivals.Back(x.arrivalLink)
	for from := 0; from < len(b.Members); from += admitChunk {
		e, skips := r.backlog.admission(b.To, b.Members[from:min(from+admitChunk, len(b.Members))], side)
		r.state.emit(e, append(r.reports.ofFaults(e), skips...)...)
	}
	// The cursor moves before anything can end, so that a successor does not take these for repeats.
	r.tx.journal.Advance(next)

	first := x.arrivals.Front()
	if last != 0 {
		first = x.arrivals.Next(x.arrivalLink, last)
	}
	if first != 0 {
		x.at(first).startsBundle, r.bundling.transit = true, r.tx.Wall.Sub(x.at(first).accepted)
		r.pool.newMessageFor(r.state.recipientOf(first))
		r.backlog.placeFrom(first)
	}
	if r.jobs.requeueing() {
		r.jobs.run(len(b.Members)) // it covers these too, and must gain on them
	}
}

// dropResent drops the dead letters of which a bundle has new copies.
func (b *backlog) dropResent(bundle *record.Bundle) {
	for i := range bundle.Members {
		if m := &bundle.Members[i]; m.Resend {
			if id := b.index.find(event.KeyOf(b.state.name, bundle.To, m.ID)); id != 0 && b.index.at(id).phase == dead && b.index.at(id).accepted != record.Instant(m.AcceptedAt) {
				b.end([]slab.ID{id}, event.Dropped, "it was sent again")
			}
		}
	}
}

// uncancelResent keeps the messages that were cancelled while in flight, and that a bundle wants sent after all.
func (b *backlog) uncancelResent(bundle *record.Bundle) {
	for i := range bundle.Members {
		if m := &bundle.Members[i]; m.ResendIfCancelled {
			if id := b.index.find(event.KeyOf(b.state.name, bundle.To, m.ID)); id != 0 && b.index.progress(id).Cancelling {
				b.state.update(id, func(state *event.Message) { state.Cancelling = false })
			}
		}
	}
}

// admission returns the event that admits members, and a report for each that is a skipped copy.
func (b *backlog) admission(to string, members []record.Member, side journal.Side) (e *event.Admitted, skips []event.Event) {
	e = &b.state.env.admitted
	*e = event.Admitted{To: to, Messages: e.Messages[:0]}
	keys := make([]event.Key, 0, admitChunk)
	for i := range members {
		keys = append(keys, event.KeyOf(b.state.name, to, members[i].ID))
	}
	slab.Prefetch(&b.index.keys, keys)
	b.state.env.IDs.Prefetch(b.state.name, keys)
	for i, key := range keys {
		m := &members[i]
		if id := b.index.find(key); id != 0 {
			// One with the same body location is no repeat: the last owner stopped part way through this bundle.
			if body := b.index.at(id).body(); body.Side != side || body.Location != m.Body {
				e.Repeats++
			}
			continue
		}
		ending, ended := b.state.env.IDs.Find(b.tx.Wall, b.state.name, key)
		repeat := ended && !m.Resend
		if m.ResendIfCancelled {
			repeat = !ended || ending.State != event.Cancelled
		}
		if repeat {
			e.Repeats++
			continue
		}
		// Applying the event finds a repeat within it, but by then this one would have been reported.
		if (m.Skipped || m.Fault != "") && slices.ContainsFunc(e.Messages, func(earlier event.Message) bool { return earlier.Key == key }) {
			e.Repeats++
			continue
		}
		if m.Skipped {
			skips = append(skips, b.reports.ofSkip(to, m))
			continue
		}
		state := event.Message{
			Key: key, Serial: b.index.serial + 1 + uint64(i), Accepted: record.Instant(m.AcceptedAt), Body: m.Body, Side: uint8(side),
			Priority: uint8(cmp.Or(m.Priority, wire.PriorityDefault)),
			Options:  event.Options{Tag: m.Tag, SendAt: record.Instant(m.SendAt), ExpiresAt: record.Instant(m.ExpiresAt), Origin: m.Origin, ListSize: int32(m.ListSize)},
		}
		if m.Cost > 1 {
			state.Cost = m.Cost
		}
		if m.Fault != "" {
			state.DiedAt, state.Reason = b.tx.Wall, b.state.keptReason(wire.Clip(m.Fault, maxReason), len(members))
		}
		e.Messages = append(e.Messages, state)
	}
	return e, skips
}
