package route

import (
	"cmp"

	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/dedupe"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// state is what is stored of a route. It changes only through events.
type state struct {
	name  string
	env   *Env
	tx    *Tx
	index *index
	queue *queue.Queue[recipientState] // which has the recipients' names

	facts    facts
	totals   *event.Totals
	usage    usage
	backoffs backoffs // not stored
	started  delayq.Instant
}

// start ends recovery.
func (s *state) start() {
	if !s.hasTotals() {
		s.totals = new(event.Totals) // only events that have since been superseded were counted
	}
	s.index.sort()
	s.started = cmp.Or(s.started, s.tx.Now)
}

// wake has the route stepped.
func (s *state) wake() { s.env.Route(s.name) }

// hasTotals reports whether the route's counts are stored. They are from its first message until it is removed and empty.
func (s *state) hasTotals() bool { return factOf[*event.Totals](&s.facts, s.totals.Name()) != nil }

// emit makes a change: it writes the event, with any reports of it, and then applies it as recovery would.
func (s *state) emit(e event.Event, reports ...event.Event) {
	commit, size := s.tx.write(s.name, e, reports)
	s.apply(commit, e, size)
}

// apply is the only function that changes what is stored of a route. The event lies in that commit, and takes size bytes.
// An event about something unknown changes nothing: during recovery, that thing's full record is still to come.
func (s *state) apply(commit uint64, e event.Event, size int) {
	x := s.index
	switch e := e.(type) {
	case *event.Admitted:
		s.totals.Repeats += e.Repeats
		for i := range e.Messages {
			if x.find(e.Messages[i].Key) == 0 {
				s.add(commit, e.To, &e.Messages[i])
			} else {
				s.totals.Repeats++
			}
		}
	case *event.Updated:
		if id := x.find(e.Key); id == 0 {
			s.add(commit, e.To, &e.Message)
		} else {
			s.account(id, -1)
			x.update(id, &e.Message)
			x.at(id).recordSeq = commit
			s.account(id, +1)
		}
	case *event.Bound:
		s.each(e.Keys, func(id slab.ID) { x.bind(id, e.Bundle) })
	case *event.Attempted:
		s.each(e.Keys, func(id slab.ID) {
			s.account(id, -1)
			p := x.editProgress(id)
			p.Attempts, p.RetryAt = e.Attempts, e.RetryAt
			x.details.texts.Set(&p.failedBy, e.FailedBy)
			x.details.setFailure(p, e.Failure)
			s.account(id, +1)
		})
	case *event.Ended:
		s.applyEnded(commit, e)
	case *event.Spend:
		if h := factOf[*event.Spending](&s.facts, e.Limit.SpendingName()); h != nil {
			h.Apply(e)
		}
	case event.Fact:
		s.facts.put(e, commit, size)
		if totals, ok := e.(*event.Totals); ok {
			s.totals = totals
		}
	}
}

func (s *state) each(keys []event.Key, do func(slab.ID)) {
	slab.Prefetch(&s.index.keys, keys)
	for _, key := range keys {
		if id := s.index.find(key); id != 0 {
			do(id)
		}
	}
}

func (s *state) add(commit uint64, to string, state *event.Message) {
	// A bundle's messages come together, so the last one's recipient saves a lookup.
	var recipient slab.ID
	if last := s.index.arrivals.Back(s.index.arrivalLink); last != 0 && s.isFor(last, to) {
		recipient = s.index.at(last).Recipient
	} else {
		recipient = s.queue.Intern(to)
	}
	s.queue.Refer(recipient, +1)
	id := s.index.add(recipient, state)
	s.index.at(id).recordSeq = commit
	s.account(id, +1)
}

func (s *state) applyEnded(commit uint64, e *event.Ended) {
	x := s.index
	s.each(e.Keys, func(id slab.ID) {
		if e.Restated {
			return // this is a later message under the same id
		}
		x.setPhase(id, unplaced)
		s.account(id, -1)
		if e.State != event.Dead {
			recipient := x.at(id).Recipient
			x.remove(id)
			s.queue.Refer(recipient, -1)
			return
		}
		state := x.state(id)
		state.Bundle = 0
		state.Progress = event.Progress{Joined: state.Joined, Attempts: e.Attempts, Failure: e.Failure, DiedAt: e.At, Reason: e.Reason}
		x.update(id, &state)
		s.account(id, +1)
	})
	if e.State == event.Dead {
		return
	}
	s.env.IDs.Remember(s.name, e.Keys, dedupe.Ending{State: e.State, At: e.At, Attempts: e.Attempts, Failure: e.Failure, RecordSeq: commit})
	if t := s.totals; !e.Restated {
		*[...]*int64{event.Delivered: &t.Delivered, event.Expired: &t.Expired, event.Cancelled: &t.Cancelled, event.Dropped: &t.Dropped}[e.State] += int64(len(e.Keys))
	}
}

// storedSize is about the size of an event that states the message whole.
func (s *state) storedSize(id slab.ID) int {
	return event.MessageSize + len(s.name) + s.recipientOf(id).NameLen() + s.index.details.storedSize(s.index.at(id))
}

// account counts a message's full record and body as needed, or with -1 as no longer.
func (s *state) account(id slab.ID, sign int) {
	m, size := s.index.at(id), s.storedSize(id)
	s.count(id, int64(sign))
	s.tx.journal.Own.Hold(m.recordSeq, sign*size)
	if s.index.extra(id).ListSize == 0 || s.env.Shared.hold(m.body(), sign) {
		s.tx.journal.Space(m.bodySide).Hold(m.bodySeq, sign*int(m.bodySize))
	}
}

// update states a message anew, as change leaves it.
func (s *state) update(id slab.ID, change func(*event.Message)) {
	e := &event.Updated{To: s.to(id), Message: s.index.state(id)}
	change(&e.Message)
	s.emit(e)
}

// updateTotals states the totals anew, as change leaves them.
func (s *state) updateTotals(change func(*event.Totals)) {
	totals := *s.totals
	totals.Removed = false
	change(&totals)
	s.emit(&totals)
}

func (s *state) recipientOf(id slab.ID) *recipient {
	return s.queue.Recipient(s.index.at(id).Recipient)
}

// to is the name of a message's recipient.
func (s *state) to(id slab.ID) string { return s.queue.Name(s.index.at(id).Recipient) }

// isFor reports whether a message's recipient has that name.
func (s *state) isFor(id slab.ID, to string) bool {
	return s.queue.IsNamed(s.index.at(id).Recipient, to)
}

// bind makes a bundle of messages, which are in order of arrival; or with 0 takes theirs apart, if they have one.
func (s *state) bind(members []slab.ID, number uint64) *bundle {
	if number != 0 || s.index.bundle(members[0]) != nil {
		s.emit(&event.Bound{Bundle: number, Keys: s.index.keysOf(members)})
	}
	return s.index.bundle(members[0])
}

// age is how long this owner has had the route.
func (s *state) age() time.Duration { return max(s.tx.Now.Sub(s.started), 0) }

// bundledSize is about what a message adds to a bundle: its record less its destination, or an event's list of them. A connector
// whose body comes out larger says how many fit.
func (s *state) bundledSize(id slab.ID) int64 {
	return int64(int(s.index.at(id).bodySize) - max(len(s.name), int(s.index.extra(id).ListSize)) - s.recipientOf(id).NameLen())
}
