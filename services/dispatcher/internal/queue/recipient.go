package queue

import (
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// Recipient is one `to` of the route. There may be a million, so it has no pointers. It lasts while it is referred to, or on hold.
type Recipient[S any] struct {
	State S

	name                   slab.String
	lines                  [wire.PriorityLow]slab.ID // by priority, from 1
	refs, queued, inFlight int32
	timer                  delayq.Handle // the end of its hold, or else when to wake it
	held                   bool
}

// NameLen is the length of its name, which [Queue.Name] gives.
func (r *Recipient[S]) NameLen() int { return r.name.Len() }

// Queued is the number of its entries in the queue.
func (r *Recipient[S]) Queued() int { return int(r.queued) }

// InFlight is the number of its requests that have started and not finished.
func (r *Recipient[S]) InFlight() int { return int(r.inFlight) }

// HasUrgent reports whether it has an entry of priority 1.
func (r *Recipient[S]) HasUrgent() bool { return r.lines[wire.PriorityUrgent-1] != 0 }

// Recipient points to a recipient, for as long as it lasts.
func (q *Queue[S]) Recipient(id slab.ID) *Recipient[S] { return q.recipients.At(id) }

// Name returns a copy of a recipient's name.
func (q *Queue[S]) Name(id slab.ID) string { return q.names.Get(q.Recipient(id).name) }

// IsNamed reports whether a recipient has that name.
func (q *Queue[S]) IsNamed(id slab.ID, name string) bool {
	return q.names.Equal(q.Recipient(id).name, name)
}

// Recipients returns how many there are, and the bytes of their names.
func (q *Queue[S]) Recipients() (count, nameBytes int) { return q.recipients.Len(), q.nameBytes }

// Find returns the recipient of that name, or 0.
func (q *Queue[S]) Find(name string) slab.ID {
	id, _ := q.byName.Find(slab.HashOfText(name), func(id uint32) bool { return q.IsNamed(slab.ID(id), name) })
	return slab.ID(id)
}

// Intern returns the recipient of that name. A new one has no references, and the caller must add one.
func (q *Queue[S]) Intern(name string) slab.ID {
	id := q.Find(name)
	if id == 0 {
		var r *Recipient[S]
		id, r = q.recipients.New()
		r.name = q.names.Add(name)
		q.nameBytes += len(name)
		q.byName.Add(slab.HashOfText(name), uint32(id))
	}
	return id
}

// Refer adds n references to a recipient, or takes them away.
func (q *Queue[S]) Refer(id slab.ID, n int32) {
	r := q.Recipient(id)
	r.refs += n
	if r.refs == 0 && !r.held {
		q.timers.Remove(r.timer)
		q.byName.Remove(slab.HashOfText(q.Name(id)), uint32(id))
		q.nameBytes -= r.NameLen()
		q.names.Free(r.name)
		if q.Forget != nil {
			q.Forget(&r.State)
		}
		q.recipients.Free(id)
	}
}

// OthersWait reports whether any recipient but this one has something queued.
func (q *Queue[S]) OthersWait(id slab.ID) bool {
	return q.recipientsWithQueued > min(q.Recipient(id).Queued(), 1)
}

// Finished ends a request that [Queue.Start] began, and wakes its recipient.
func (q *Queue[S]) Finished(id slab.ID) {
	q.Recipient(id).inFlight--
	q.Wake(id)
	q.Refer(id, -1)
}

// Hold keeps a recipient from its turns until then. It never shortens a hold.
func (q *Queue[S]) Hold(id slab.ID, until delayq.Instant) {
	r := q.Recipient(id)
	q.setTimer(id, max(until, q.HeldUntil(id)))
	r.held = true
	for _, l := range r.lines {
		if l != 0 {
			q.move(l, deferred)
		}
	}
}

// HeldUntil returns when a recipient's hold ends, or 0 if it has none.
func (q *Queue[S]) HeldUntil(id slab.ID) delayq.Instant {
	if r := q.Recipient(id); r.held {
		return q.timers.At(r.timer)
	}
	return 0
}

func (q *Queue[S]) setTimer(id slab.ID, at delayq.Instant) {
	if r := q.Recipient(id); r.timer == 0 {
		r.timer = q.timers.Push(id, at)
	} else {
		q.timers.Move(r.timer, at)
	}
}

// Wake returns a recipient's deferred lines to their lanes, unless it is on hold.
func (q *Queue[S]) Wake(id slab.ID) {
	r := q.Recipient(id)
	for _, l := range r.lines {
		if l != 0 && !r.held && q.lines.At(l).state == deferred {
			q.move(l, inLane)
		}
	}
}

// Advance ends up to most of the holds and deferrals that are over.
func (q *Queue[S]) Advance(now delayq.Instant, most int) {
	for range most {
		id, ok := q.timers.Pop(now)
		if !ok {
			return
		}
		r := q.Recipient(id)
		r.timer, r.held = 0, false
		q.Wake(id)
		q.Refer(id, 0)
	}
}

// NextAdvance is when Advance will next have something to do.
func (q *Queue[S]) NextAdvance() delayq.Instant { return q.timers.Next() }
