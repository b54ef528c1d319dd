package route

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// Throughout this package, members are the messages that travel together: a whole bundle, or one message that is in none.

// move changes a message's place, and takes it out of the queue.
func (r *Route) move(id slab.ID, to place) {
	if r.index.at(id).Queued() {
		r.recipientOf(id).State.bytes -= r.bundledSize(id)
		r.queue.Remove(id)
	}
	r.index.setPlace(id, to)
}

// placeFrom places the messages from this one on, in order of arrival, that have no place.
func (r *Route) placeFrom(id slab.ID) {
	w := r.index.startWalk("")
	defer r.index.endWalk(w)
	for w.next = id; w.next != 0; {
		if id := r.index.step(w); r.index.at(id).place == unplaced {
			r.place(r.index.travelsWith(id), queue.Back)
		}
	}
}

// place puts members where they belong. They may end, or have their bundle dissolved, instead.
func (r *Route) place(members []slab.ID, end queue.End) {
	x, first := &r.index, members[0]
	need, maxCost := r.needOf(members), r.rules.maxCost
	if need.Urgent {
		maxCost = r.rules.maxUrgentCost
	}
	tooCostly := maxCost > 0 && need.Cost > maxCost
	switch p := x.progress(first); {
	case r.hasUnwanted(members), tooCostly && len(members) > 1:
		r.dissolve(members)
	case tooCostly:
		r.end(members, event.Dead, fmt.Sprintf("its cost of %d is more than any connector's quota", x.cost(first)))
	case r.yetToJoin(first) && (x.extra(first).SendAt > r.tx.Wall || r.rules.ordered): // under order its timer gives it its turn
		r.setAside(members, scheduled, x.extra(first).SendAt)
	case p.RetryAt > r.tx.Wall && !r.rules.ordered: // under order it holds the rest back
		r.setAside(members, delayed, p.RetryAt)
	default:
		r.enqueue(members, end)
	}
}

// yetToJoin reports whether a message has a send_at, and nothing shows that it has ever been due.
func (r *Route) yetToJoin(id slab.ID) bool {
	m, p := r.index.at(id), r.index.progress(id)
	return r.index.extra(id).SendAt > m.accepted && !p.Joined && p.Failure == nil && m.bundle == 0 && m.place <= scheduled
}

// setAside keeps members out of the queue until then.
func (r *Route) setAside(members []slab.ID, to place, until delayq.Instant) {
	for _, id := range members {
		r.move(id, to)
		if expiry := r.expiry(id); expiry > r.tx.Wall {
			until = min(until, expiry)
		}
		r.setTimer(id, until)
		until = delayq.Never // the first member's timer serves for all
	}
}

func (r *Route) enqueue(members []slab.ID, end queue.End) {
	r.setAside(members, queued, delayq.Never)
	r.recipientOf(members[0]).State.bytes += r.bundledSize(members[0])
	r.queue.Push(members[0], r.priorityOf(members), end)
}

// priorityOf is that of the most urgent member.
func (r *Route) priorityOf(members []slab.ID) int {
	priority := uint8(wire.PriorityLow)
	for _, id := range members {
		priority = min(priority, r.index.at(id).priority)
	}
	return int(priority)
}

func (r *Route) needOf(members []slab.ID) pacer.Need {
	return pacer.Need{Cost: r.index.cost(members...), Urgent: r.priorityOf(members) == wire.PriorityUrgent}
}

// setTimer sets, moves or with Never clears a message's timer.
func (r *Route) setTimer(id slab.ID, wall delayq.Instant) {
	setTimer(&r.timers, &r.index.at(id).timer, id, wall)
}

func setTimer[T any](timers *delayq.Heap[T], handle *delayq.Handle, value T, at delayq.Instant) {
	switch {
	case *handle == 0 && at == delayq.Never:
	case at == delayq.Never:
		timers.Remove(*handle)
		*handle = 0
	case *handle == 0:
		*handle = timers.Push(value, at)
	default:
		timers.Move(*handle, at)
	}
}

// fireTimers follows messages' expiry, their send_at, and the end of their delays.
func (r *Route) fireTimers() {
	for range stepTimers {
		id, ok := r.timers.Pop(r.tx.Wall)
		if !ok {
			return
		}
		m, members := r.index.at(id), r.index.travelsWith(id)
		m.timer = 0
		switch {
		case r.endUnwanted(members), m.place == scheduled && r.applyJobs(id): // a new serial would take it past them
		case m.place == scheduled && r.index.extra(id).SendAt <= r.tx.Wall:
			if r.rules.ordered {
				r.update(id, func(state *event.Message) { state.Serial, state.Joined = r.index.serial+1, true })
			}
			r.enqueue(members, queue.Back)
		case m.place == scheduled, m.place == delayed && id == members[0]:
			r.place(members, queue.Front)
		}
	}
}

func (r *Route) expiry(id slab.ID) delayq.Instant {
	switch at := r.index.extra(id).ExpiresAt; {
	case at != 0:
		return at
	case r.rules.ttl > 0:
		return r.index.arrived(id).Add(r.rules.ttl)
	}
	return delayq.Never
}

func (r *Route) wanted(id slab.ID) bool {
	return !r.index.progress(id).Cancelling && r.expiry(id) > r.tx.Wall
}

// hasUnwanted reports whether members must not be sent as they are, as some are cancelled or have expired.
// A bundle that may have arrived is repeated whole for as long as any member is wanted.
func (r *Route) hasUnwanted(members []slab.ID) bool {
	if b := r.index.bundle(members[0]); b != nil && b.neverReceived {
		return slices.ContainsFunc(members, func(id slab.ID) bool { return !r.wanted(id) })
	}
	return !slices.ContainsFunc(members, r.wanted)
}

// endUnwanted ends what is unwanted of members, wherever they are, unless they have been written. It reports whether it did.
func (r *Route) endUnwanted(members []slab.ID) bool {
	switch {
	case !r.hasUnwanted(members):
		return false
	case r.index.at(members[0]).place == sending:
		return r.takeBack(r.flights.unsettled[members[0]])
	}
	r.dissolve(members)
	return true
}

// dissolve ends the members that are not wanted, and places each of the others alone.
func (r *Route) dissolve(members []slab.ID) {
	r.bind(members, 0)
	for _, id := range slices.Backward(members) {
		switch {
		case r.index.progress(id).Cancelling:
			r.end([]slab.ID{id}, event.Cancelled, "")
		case !r.wanted(id):
			r.end([]slab.ID{id}, event.Expired, "")
		default:
			r.place([]slab.ID{id}, queue.Front)
		}
	}
}

// bind makes a bundle of messages, which are in order of arrival; or with 0 dissolves theirs, if they have one.
func (r *Route) bind(members []slab.ID, number uint64) *bundle {
	if number != 0 || r.index.bundle(members[0]) != nil {
		r.emit(&event.Bound{Bundle: number, Keys: r.keysOf(members)})
	}
	return r.index.bundle(members[0])
}

func (r *Route) keysOf(members []slab.ID) []event.Key {
	keys := make([]event.Key, len(members))
	for i, id := range members {
		keys[i] = r.index.at(id).key
	}
	return keys
}

// end ends members with no request, as they stand.
func (r *Route) end(members []slab.ID, state event.State, reason string) {
	p := r.index.progress(members[0])
	r.endAs(members, &event.Ended{State: state, At: r.tx.Wall, Attempts: p.Attempts, Failure: p.Failure, Reason: reason}, nil)
}

// endAs ends members as e says, after that request if it is not nil.
func (r *Route) endAs(members []slab.ID, e *event.Ended, q *request) {
	reason := wire.Clip(e.Reason, maxReason)
	if e.Keys, e.Reason = r.keysOf(members), r.keptReason(reason, len(members)); q != nil {
		r.emit(e, r.requestReport(*q, e.Attempts, reason))
	} else {
		r.emit(e, r.newReport(members, nil, e.State.Outcome(), e.Attempts, reason))
	}
}
