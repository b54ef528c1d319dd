package route

import (
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/dedupe"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// emit makes a change: it writes the event, with any reports of it, and then applies it as recovery would.
func (r *Route) emit(e event.Event, reports ...event.Event) {
	commit, size := r.tx.write(r.name, e, reports)
	r.Apply(commit, e, size)
}

// Apply is the only function that changes what is stored of a route. The event lies in that commit, and takes size bytes.
// It keeps a fact, whose strings must pin no pack. An event about something unknown changes nothing: during
// recovery, that thing's home is still to come.
func (r *Route) Apply(commit uint64, e event.Event, size int) {
	x := &r.index
	switch e := e.(type) {
	case *event.Admitted:
		r.totals.Repeats += e.Repeats
		for i := range e.Messages {
			if x.find(e.Messages[i].Key) == 0 {
				r.add(commit, e.To, &e.Messages[i])
			} else {
				r.totals.Repeats++
			}
		}
	case *event.Updated:
		if id := x.find(e.Key); id == 0 {
			r.add(commit, e.To, &e.Message)
		} else {
			r.account(id, -1)
			x.update(id, &e.Message)
			x.at(id).home = commit
			r.account(id, +1)
		}
	case *event.Bound:
		r.each(e.Keys, func(id slab.ID) { x.bind(id, e.Bundle) })
	case *event.Attempted:
		failedBy, failure := intern(e.FailedBy), internFailure(e.Failure)
		r.each(e.Keys, func(id slab.ID) {
			r.account(id, -1)
			p := x.editProgress(id)
			p.Attempts, p.RetryAt, p.FailedBy, p.Failure = e.Attempts, e.RetryAt, failedBy, failure
			r.account(id, +1)
		})
	case *event.Ended:
		r.applyEnded(commit, e)
	case *event.Spend:
		if h := factOf[*event.History](&r.facts, e.Limit.HistoryName()); h != nil {
			h.Apply(e)
		}
	case event.Fact:
		r.facts.put(e, commit, size)
		if totals, ok := e.(*event.Totals); ok {
			r.totals = totals
		}
	}
}

func (r *Route) each(keys []event.Key, do func(slab.ID)) {
	for _, key := range keys {
		if id := r.index.find(key); id != 0 {
			do(id)
		}
	}
}

func (r *Route) add(commit uint64, to string, state *event.Message) {
	// A bundle's messages come together, so the last one's recipient saves a lookup.
	var recipient slab.ID
	if last := r.index.arrivals.Back(r.index.arrivalLink); last != 0 && r.recipientOf(last).Name == to {
		recipient = r.index.at(last).Recipient
	} else {
		recipient = r.queue.Intern(to)
	}
	r.queue.Refer(recipient, +1)
	id := r.index.add(recipient, state)
	r.index.at(id).home = commit
	r.account(id, +1)
}

func (r *Route) applyEnded(commit uint64, e *event.Ended) {
	x, failure := &r.index, internFailure(e.Failure)
	r.each(e.Keys, func(id slab.ID) {
		if e.Restated {
			return // this is a later message under the same id
		}
		r.move(id, unplaced)
		r.setTimer(id, delayq.Never)
		r.account(id, -1)
		if e.State != event.Dead {
			recipient := x.at(id).Recipient
			x.remove(id)
			r.queue.Refer(recipient, -1)
			return
		}
		state := x.state(id)
		state.Bundle = 0
		state.Progress = event.Progress{Joined: state.Joined, Attempts: e.Attempts, Failure: failure, DiedAt: e.At, Reason: e.Reason}
		x.update(id, &state)
		r.account(id, +1)
	})
	if e.State == event.Dead {
		return
	}
	r.env.IDs.Remember(r.name, e.Keys, dedupe.Ending{State: e.State, At: e.At, Attempts: e.Attempts, Failure: failure, Home: commit})
	if t := r.totals; !e.Restated {
		*[...]*int64{event.Delivered: &t.Delivered, event.Expired: &t.Expired, event.Cancelled: &t.Cancelled, event.Dropped: &t.Dropped}[e.State] += int64(len(e.Keys))
	}
}

// storedSize is about the size of an event that states the message whole.
func (r *Route) storedSize(id slab.ID) int {
	size := event.MessageSize + len(r.name) + len(r.recipientOf(id).Name)
	if e, p := r.index.extra(id), r.index.progress(id); e != &noExtra && (e.Options != noExtra.Options || p.Progress != noProgress.Progress) {
		size += 40 + len(e.Tag) + len(e.Origin) + len(p.FailedBy) + len(p.Reason) + p.Failure.Size()
	}
	return size
}

// account counts a message's home and body as needed, or with -1 as no longer.
func (r *Route) account(id slab.ID, sign int) {
	m, size := r.index.at(id), r.storedSize(id)
	r.count(id, int64(sign))
	r.tx.journal.Own.Hold(m.home, sign*size)
	if r.index.extra(id).ListSize == 0 || r.env.Shared.hold(m.body(), sign) {
		r.tx.journal.Space(m.bodySide).Hold(m.bodySeq, sign*int(m.bodySize))
	}
}

// update states a message anew, as change leaves it.
func (r *Route) update(id slab.ID, change func(*event.Message)) {
	e := &event.Updated{To: r.recipientOf(id).Name, Message: r.index.state(id)}
	change(&e.Message)
	r.emit(e)
}

// updateTotals states the totals anew, as change leaves them.
func (r *Route) updateTotals(change func(*event.Totals)) {
	totals := *r.totals
	totals.Removed = false
	change(&totals)
	r.emit(&totals)
}

// Restate is for the cleaner. Whatever has its home in this old event, of that commit, is stated anew as it now stands.
func (r *Route) Restate(commit uint64, e event.Event) {
	restate := func(key event.Key) {
		if id := r.index.find(key); id != 0 && r.index.at(id).home == commit {
			r.update(id, func(*event.Message) {})
		}
	}
	switch e := e.(type) {
	case *event.Admitted:
		for i := range e.Messages {
			restate(e.Messages[i].Key)
		}
	case *event.Updated:
		restate(e.Key)
	case *event.Ended:
		moved := *e
		moved.Keys, moved.Restated = nil, true
		for _, key := range e.Keys {
			if ending, ok := r.env.IDs.Held(r.name, key); ok && ending.Home == commit && ending.Is(e) {
				moved.Keys = append(moved.Keys, key)
			}
		}
		if len(moved.Keys) > 0 {
			r.emit(&moved)
		}
	case event.Fact:
		if stored := r.facts.byName[e.Name()]; stored != nil && stored.home == commit {
			r.emit(stored.fact)
		}
	}
}

// MoveBody is for the cleaner. If this record is where a message's body lies, it is copied into the journal.
func (r *Route) MoveBody(key event.Key, at bodies.Ref, body record.Record) {
	if r.HasBodyAt(key, at) {
		id := r.index.find(key)
		e := &event.Updated{To: r.recipientOf(id).Name, Message: r.index.state(id)}
		r.Apply(r.tx.writeBody(r.name, body, e, r.storedSize(id)), e, 0)
	}
}
