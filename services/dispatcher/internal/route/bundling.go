package route

import (
	"time"

	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// bundling says when the bundler's bundles are merged: only if they have had to wait, or the route is busy.
type bundling struct {
	tx       *Tx
	settings *settings
	index    *index
	queue    *queue.Queue[recipientState]
	state    *state
	backlog  *backlog
	jobs     *jobs

	// waited is the last serial at the last time that the route had sent all that it could. What is left of those has had to wait.
	waited    uint64
	busyUntil delayq.Instant
	// transit is how long the last message took from being accepted to getting here.
	transit time.Duration
}

func (b *bundling) made(now delayq.Instant) {
	b.busyUntil = min(max(b.busyUntil, now.Add(-busyBurst)).Add(busyInterval), now.Add(fillPause))
}

// mayJoin reports whether a message may share a new request with others. One that has spent an attempt may have
// arrived, and must keep its webhook id.
func (b *bundling) mayJoin(id slab.ID) bool {
	return b.settings.cfg.Bundle != nil && b.index.at(id).bundle == 0 && b.index.progress(id).Attempts == 0
}

// readyAt returns when a recipient's next bundle has waited long enough to fill.
func (b *bundling) readyAt(t queue.Turn, to *recipient) (at delayq.Instant) {
	messages, bytes := b.settings.cfg.BundleLimits()
	if !b.mayJoin(t.Entry) || to.Queued() >= messages || int(to.State.bytes) >= bytes || to.HasUrgent() {
		return 0
	}
	oldest := b.tx.steady(b.index.arrived(b.queue.Oldest(t.Recipient)))
	if wait := b.settings.cfg.BundleWait(); wait > 0 {
		at = oldest.Add(wait)
	}
	if b.busyUntil > b.tx.Now {
		// The pause counts from when the message got here, which under load is well after it was accepted.
		at = max(at, min(oldest.Add(b.transit), b.tx.Now).Add(fillPause))
	}
	return at
}

// assemble takes the next request's members out of the queue. On a route that bundles, loose messages are
// bound into a new bundle, the more urgent first, of at most that cost.
func (b *bundling) assemble(t queue.Turn, lowest int, room int64) []slab.ID {
	x, first := b.index, t.Entry
	b.backlog.move(first, sending)
	if !b.mayJoin(first) {
		return x.travelsWith(first)
	}
	to := b.queue.Recipient(t.Recipient)
	most, maxBytes := b.settings.cfg.BundleLimits()
	merge := x.at(first).Serial <= b.waited || b.busyUntil > b.tx.Now || b.settings.cfg.BundleWait() > 0
	bytes := int64(maxBytes-envelopeSize-len(b.state.name)-to.NameLen()) - b.state.bundledSize(first)
	members := append(make([]slab.ID, 0, min(most, to.Queued()+1)), first)
	for room -= x.cost(first); len(members) < most && to.Queued() > 0; {
		id, priority := b.queue.Head(t.Recipient)
		bytes, room = bytes-b.state.bundledSize(id), room-x.cost(id)
		// What waited to fill, or for a slot, takes along whatever has come since.
		merge = merge || x.at(id).Serial <= b.waited
		if x.at(id).startsBundle && !merge && x.at(id).Serial > x.at(first).Serial ||
			priority > lowest || bytes < 0 || room < 0 || !b.mayJoin(id) || !b.backlog.wanted(id) || b.jobs.cover(id) {
			break
		}
		b.backlog.move(id, sending)
		members = append(members, id)
	}
	x.sortBySerial(members)
	b.state.bind(members, b.tx.newBundle()).neverReceived = true
	b.made(b.tx.Now)
	return members
}
