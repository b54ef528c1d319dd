package queue

import (
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// lessUrgentEvery is the one turn in so many that goes to a less urgent lane, so that none starves.
const lessUrgentEvery = 20

type laneTurns struct {
	streak int // turns that the most urgent lane has had while another waited
	last   int // the priority that last got a turn that way
}

// Turn is an entry that may be sent next. It is valid until the queue changes.
type Turn struct {
	Entry, Recipient slab.ID
	line             slab.ID
}

// Next returns whose turn it is, among the priorities from 1 to lowest. The caller then starts, defers or parks
// the turn, or leaves it for later.
func (q *Queue[S]) Next(lowest int) (Turn, bool) {
	return q.find(lowest, func() slab.ID { return q.lanes[q.nextPriority(lowest)].Front() })
}

// find returns the turn of the first line that pick gives and that may send. Those that may not leave their lanes.
func (q *Queue[S]) find(lowest int, pick func() slab.ID) (Turn, bool) {
	for id := pick(); id != 0; id = pick() {
		l := q.lines.At(id)
		r, t := q.Recipient(l.recipient), Turn{Entry: l.entries.Front(), Recipient: l.recipient, line: id}
		blocked := false
		if q.Ordered {
			// An urgent entry hurries those ahead of it, but cannot take them through a shut window.
			var priority int
			t.Entry, priority = q.Head(l.recipient)
			blocked = r.inFlight > 0 || priority > lowest
		}
		if !blocked {
			return t, true
		}
		q.move(id, deferred)
	}
	return Turn{}, false
}

// waitingPriorities returns the most and the least urgent priority, up to lowest, in whose lane a line waits; or 0 and 0.
func (q *Queue[S]) waitingPriorities(lowest int) (most, least int) {
	for priority := lowest; priority >= wire.PriorityUrgent; priority-- {
		if q.lanes[priority].Len() > 0 {
			most, least = priority, max(least, priority)
		}
	}
	return most, least
}

// MostUrgent returns the most urgent priority in whose lane a line waits, or 0.
func (q *Queue[S]) MostUrgent() int {
	most, _ := q.waitingPriorities(wire.PriorityLow)
	return most
}

func (q *Queue[S]) nextPriority(lowest int) int {
	most, least := q.waitingPriorities(lowest)
	if most == least || q.laneTurns.streak < lessUrgentEvery-1 {
		return most
	}
	for priority := q.laneTurns.last; ; {
		priority = priority%least + 1
		if priority > most && q.lanes[priority].Len() > 0 {
			return priority
		}
	}
}

// Start takes a turn: its line goes to the back of the lane, and its recipient has one more request in flight,
// until [Queue.Finished]. The caller removes the entries that it sends.
func (q *Queue[S]) Start(t Turn) {
	switch most, least := q.waitingPriorities(wire.PriorityLow); int(q.lines.At(t.line).priority) {
	case most:
		if most != least {
			q.laneTurns.streak++
		}
	default:
		q.laneTurns = laneTurns{last: int(q.lines.At(t.line).priority)}
	}
	q.move(t.line, inLane)
	q.Recipient(t.Recipient).inFlight++
	q.Refer(t.Recipient, 1)
}

// Defer passes a turn over until that instant, or until its recipient is woken.
func (q *Queue[S]) Defer(t Turn, until delayq.Instant) {
	q.move(t.line, deferred)
	if until < q.timers.At(q.Recipient(t.Recipient).timer) {
		q.setTimer(t.Recipient, until)
	}
}

// Park passes a turn over until [Queue.Unpark] comes to it.
func (q *Queue[S]) Park(t Turn) { q.move(t.line, parked) }

// HasParked reports whether any line is parked.
func (q *Queue[S]) HasParked() bool { return q.parked.Len() > 0 }

// Unpark returns the line that has been parked longest, of which there must be one, to its lane.
func (q *Queue[S]) Unpark() { q.move(q.parked.Front(), inLane) }

// Probe says how to choose an entry, out of turn, with which to test a connector.
type Probe[S any] struct {
	// LeastUrgent takes it from the least urgent priority that waits, rather than the most urgent.
	LeastUrgent bool
	// Newest takes the last to have arrived. Otherwise Random draws one.
	Newest bool
	Random uint32
	// Failing recipients are passed over if another is near, as they tell little of the connector.
	Failing func(*Recipient[S]) bool
}

// probeSearch bounds the lines that a probe chooses from.
const probeSearch = 64

// Probe returns a turn as p says, among the priorities from 1 to lowest. Under order its entry is a recipient's oldest.
func (q *Queue[S]) Probe(lowest int, p Probe[S]) (Turn, bool) {
	t, ok := q.find(lowest, func() slab.ID { return q.probeLine(lowest, p) })
	if ok && !q.Ordered {
		entries := &q.lines.At(t.line).entries
		t.Entry = entries.Back(q.entryLink)
		if !p.Newest {
			t.Entry = entries.Draw(q.entryLink, p.Random)
		}
	}
	return t, ok
}

func (q *Queue[S]) probeLine(lowest int, p Probe[S]) (best slab.ID) {
	priority, least := q.waitingPriorities(lowest)
	if p.LeastUrgent {
		priority = least
	}
	lane := &q.lanes[priority]
	id := lane.Back(q.lineLink)
	if id != 0 && !p.Newest {
		id = lane.Draw(q.lineLink, p.Random)
	}
	bestFailing, bestSerial := true, uint64(0)
	for range min(probeSearch, lane.Len()) {
		l := q.lines.At(id)
		failing, serial := p.Failing(q.Recipient(l.recipient)), q.entry(l.entries.Back(q.entryLink)).Serial
		if best == 0 || bestFailing && !failing || p.Newest && failing == bestFailing && serial > bestSerial {
			best, bestFailing, bestSerial = id, failing, serial
		}
		id = lane.Prev(q.lineLink, id)
		if id == 0 {
			id = lane.Back(q.lineLink)
		}
	}
	return best
}
