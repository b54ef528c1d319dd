package route

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// Throughout this package, members are the messages that travel together: a whole bundle, or one message that is in none.

// backlog keeps each waiting message where it belongs: in the queue, or aside until its timer fires.
type backlog struct {
	tx       *Tx
	settings *settings
	index    *index
	queue    *queue.Queue[recipientState]
	state    *state
	reports  *reports

	timers delayq.Heap[slab.ID] // by the wall clock
}

// move changes a message's phase, and takes it out of the queue.
func (b *backlog) move(id slab.ID, to phase) {
	if b.index.at(id).Queued() {
		b.state.recipientOf(id).State.bytes -= uint32(b.state.bundledSize(id))
		b.queue.Remove(id)
	}
	b.index.setPhase(id, to)
}

// placeFrom places the messages from this one on, in order of arrival, that are unplaced.
func (b *backlog) placeFrom(id slab.ID) {
	w := b.index.startWalk("")
	defer b.index.endWalk(w)
	for w.next = id; w.next != 0; {
		if id := b.index.step(w); b.index.at(id).phase == unplaced {
			b.place(b.index.travelsWith(id), queue.Back)
		}
	}
}

// place puts members where they belong. They may end, or have their bundle taken apart, instead.
func (b *backlog) place(members []slab.ID, end queue.End) {
	x, first := b.index, members[0]
	need, maxCost := b.index.needOf(members), b.settings.rules.maxCost
	if need.Urgent {
		maxCost = b.settings.rules.maxUrgentCost
	}
	tooCostly := maxCost > 0 && need.Cost > maxCost
	switch p := x.progress(first); {
	case b.hasUnwanted(members), tooCostly && len(members) > 1:
		b.unbundle(members)
	case tooCostly:
		b.end(members, event.Dead, fmt.Sprintf("its cost of %d is more than any connector's quota", x.cost(first)))
	case b.yetToJoin(first) && (x.extra(first).SendAt > b.tx.Wall || b.settings.rules.ordered): // on an ordered route, the timer also gives it its serial
		b.setAside(members, scheduled, x.extra(first).SendAt)
	case p.RetryAt > b.tx.Wall && !b.settings.rules.ordered: // on an ordered route it stays queued, so that later ones wait
		b.setAside(members, delayed, p.RetryAt)
	default:
		b.enqueue(members, end)
	}
}

// yetToJoin reports whether a message has a send_at, and nothing shows that it has ever been due.
func (b *backlog) yetToJoin(id slab.ID) bool {
	m, p := b.index.at(id), b.index.progress(id)
	return b.index.extra(id).SendAt > m.accepted && !p.Joined && !p.failed && m.bundle == 0 && m.phase <= scheduled
}

// setAside keeps members out of the queue until then.
func (b *backlog) setAside(members []slab.ID, to phase, until delayq.Instant) {
	for _, id := range members {
		b.move(id, to)
		if expiry := b.expiry(id); expiry > b.tx.Wall {
			until = min(until, expiry)
		}
		b.setTimer(id, until)
		until = delayq.Never // the first member's timer serves for all
	}
}

func (b *backlog) enqueue(members []slab.ID, end queue.End) {
	b.setAside(members, queued, delayq.Never)
	b.state.recipientOf(members[0]).State.bytes += uint32(b.state.bundledSize(members[0]))
	b.queue.Push(members[0], b.index.priorityOf(members), end)
}

// setTimer sets, moves or with Never clears a message's timer.
func (b *backlog) setTimer(id slab.ID, wall delayq.Instant) {
	setTimer(&b.timers, &b.index.at(id).timer, id, wall)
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

func (b *backlog) expiry(id slab.ID) delayq.Instant {
	switch at := b.index.extra(id).ExpiresAt; {
	case at != 0:
		return at
	case b.settings.rules.ttl > 0:
		return b.index.arrived(id).Add(b.settings.rules.ttl)
	}
	return delayq.Never
}

func (b *backlog) wanted(id slab.ID) bool {
	return !b.index.progress(id).Cancelling && b.expiry(id) > b.tx.Wall
}

// hasUnwanted reports whether members must not be sent as they are, as some are cancelled or have expired.
// A bundle that may have arrived is repeated whole for as long as any member is wanted.
func (b *backlog) hasUnwanted(members []slab.ID) bool {
	if bound := b.index.bundle(members[0]); bound != nil && bound.neverReceived {
		return slices.ContainsFunc(members, func(id slab.ID) bool { return !b.wanted(id) })
	}
	return !slices.ContainsFunc(members, b.wanted)
}

// unbundle ends the members that are not wanted, and places each of the others alone.
func (b *backlog) unbundle(members []slab.ID) {
	b.state.bind(members, 0)
	for _, id := range slices.Backward(members) {
		switch {
		case b.index.progress(id).Cancelling:
			b.end([]slab.ID{id}, event.Cancelled, "")
		case !b.wanted(id):
			b.end([]slab.ID{id}, event.Expired, "")
		default:
			b.place([]slab.ID{id}, queue.Front)
		}
	}
}

// end ends members with no request, as they stand.
func (b *backlog) end(members []slab.ID, state event.State, reason string) {
	p := b.index.progress(members[0])
	b.endAs(members, &event.Ended{State: state, At: b.tx.Wall, Attempts: p.Attempts, Failure: b.index.failure(members[0]), Reason: reason}, nil)
}

// endAs ends members as e says, after that request if it is not nil.
func (b *backlog) endAs(members []slab.ID, e *event.Ended, q *request) {
	for _, id := range members {
		b.move(id, unplaced)
		b.setTimer(id, delayq.Never)
	}
	reason := wire.Clip(e.Reason, maxReason)
	e.Keys, e.Reason = b.index.keysOf(members), b.state.keptReason(reason, len(members))
	if q != nil {
		b.state.emit(e, b.reports.ofRequest(*q, e.Attempts, reason))
	} else {
		b.state.emit(e, b.reports.ofMessages(members, nil, e.State.Outcome(), e.Attempts, reason))
	}
}

// split takes apart a bundle that the receiver did not take, and queues its leading parts as new ones, and the other members singly.
func (b *backlog) split(members []slab.ID, halves bool, parts ...[]slab.ID) {
	b.state.bind(members, 0)
	for _, id := range slices.Backward(members[len(slices.Concat(parts...)):]) {
		b.place([]slab.ID{id}, queue.Front)
	}
	for _, part := range slices.Backward(parts) {
		bound := b.state.bind(part, b.tx.newBundle())
		bound.neverReceived, bound.half = true, halves
		b.place(bound.members, queue.Front)
	}
}

// postpone has members wait. Their recipient's other messages wait too only if the route is ordered.
func (b *backlog) postpone(t queue.Turn, members []slab.ID, until delayq.Instant) {
	if b.settings.rules.ordered {
		b.queue.Defer(t, until)
	} else {
		b.setAside(members, delayed, b.tx.Wall.Add(until.Sub(b.tx.Now)))
	}
}
