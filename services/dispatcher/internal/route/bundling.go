package route

import (
	"time"

	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// bundling says when the bundler's bundles are merged: only if they have had to wait, or the route is busy.
type bundling struct {
	// waited is the last serial at the last time that the route had sent all that it could. What is left of those has had to wait.
	waited    uint64
	busyUntil delayq.Instant
	// transit is how long the last message took from being accepted to getting here.
	transit time.Duration
}

func (b *bundling) made(now delayq.Instant) {
	b.busyUntil = min(max(b.busyUntil, now.Add(-busyBurst)).Add(busyInterval), now.Add(fillPause))
}

// bundledSize is about what a message adds to a bundle: its record less its destination, or an event's list of them. A connector
// whose body comes out larger says how many fit.
func (r *Route) bundledSize(id slab.ID) int64 {
	return int64(int(r.index.at(id).bodySize) - max(len(r.name), int(r.index.extra(id).ListSize)) - len(r.recipientOf(id).Name))
}

// mayJoin reports whether a message may share a new request with others. One that has spent an attempt may have
// arrived, and must keep its webhook id.
func (r *Route) mayJoin(id slab.ID) bool {
	return r.cfg.Bundle != nil && r.index.at(id).bundle == 0 && r.index.progress(id).Attempts == 0
}

// bundleReadyAt returns when a recipient's next bundle has waited long enough for company.
func (r *Route) bundleReadyAt(t queue.Turn, to *recipient) (at delayq.Instant) {
	messages, bytes := r.cfg.BundleLimits()
	if !r.mayJoin(t.Entry) || to.Queued() >= messages || to.State.bytes >= int64(bytes) || to.HasUrgent() {
		return 0
	}
	oldest := r.tx.steady(r.index.arrived(r.queue.Oldest(t.Recipient)))
	if wait := r.cfg.BundleWait(); wait > 0 {
		at = oldest.Add(wait)
	}
	if r.bundling.busyUntil > r.tx.Now {
		// The pause counts from when the message got here, which under load is well after it was accepted.
		at = max(at, min(oldest.Add(r.bundling.transit), r.tx.Now).Add(fillPause))
	}
	return at
}

// assemble takes the next request's members out of the queue. On a route that bundles, loose messages are
// bound into a new bundle, the more urgent first, of at most that cost.
func (r *Route) assemble(t queue.Turn, lowest int, room int64) []slab.ID {
	x, first := &r.index, t.Entry
	r.move(first, sending)
	if !r.mayJoin(first) {
		return x.travelsWith(first)
	}
	to := r.queue.Recipient(t.Recipient)
	most, maxBytes := r.cfg.BundleLimits()
	merge := x.at(first).Serial <= r.bundling.waited || r.bundling.busyUntil > r.tx.Now || r.cfg.BundleWait() > 0
	bytes := int64(maxBytes-envelopeSize-len(r.name)-len(to.Name)) - r.bundledSize(first)
	members := append(make([]slab.ID, 0, min(most, to.Queued()+1)), first)
	for room -= x.cost(first); len(members) < most && to.Queued() > 0; {
		id, priority := r.queue.Head(t.Recipient)
		bytes, room = bytes-r.bundledSize(id), room-x.cost(id)
		// What waited for company, or for a slot, takes along whatever has come since.
		merge = merge || x.at(id).Serial <= r.bundling.waited
		if x.at(id).startsBundle && !merge && x.at(id).Serial > x.at(first).Serial ||
			priority > lowest || bytes < 0 || room < 0 || !r.mayJoin(id) || !r.wanted(id) || r.coveredByJob(id) {
			break
		}
		r.move(id, sending)
		members = append(members, id)
	}
	x.sortBySerial(members)
	r.bind(members, r.tx.newBundle()).neverReceived = true
	r.bundling.made(r.tx.Now)
	return members
}
