package ladder

import (
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// urgency is how urgent a timer is: the priority of the level that it leads to, less one, or else housekeeping.
type urgency uint8

const (
	housekeeping urgency = wire.PriorityLow
	urgencies            = housekeeping + 1
)

func urgencyOf(priority int) urgency {
	return urgency(min(max(priority, wire.PriorityUrgent), wire.PriorityLow) - 1)
}

// timerQueue holds the timers of one policy and one urgency.
type timerQueue struct {
	tickets delayq.Heap[*ticket]
	turn    delayq.Handle
}

// timers says which ticket's timer fires next. Of those that are due the most urgent go first, and among those the
// policies take turns, so that many tickets due in one policy do not delay another's.
type timers struct {
	// turns holds each queue that has timers, keyed by its earliest. After one of its timers fires, a queue's key is
	// raised to that moment, which puts it behind the other queues that are due.
	turns [urgencies]delayq.Heap[*timerQueue]
}

// set gives a ticket its timer, in its group's queues. Never is none.
func (ts *timers) set(t *ticket, c urgency, at delayq.Instant) {
	q := &t.group.queues[c]
	if t.timer != 0 && t.urgency == c && q.tickets.At(t.timer) == at {
		return
	}
	ts.cancel(t)
	if at == delayq.Never {
		return
	}
	t.urgency, t.timer = c, q.tickets.Push(t, at)
	if turns := &ts.turns[c]; q.turn == 0 {
		q.turn = turns.Push(q, at)
	} else if at < turns.At(q.turn) {
		turns.Move(q.turn, at)
	}
}

func (ts *timers) cancel(t *ticket) {
	if t.timer == 0 {
		return
	}
	q, turns := &t.group.queues[t.urgency], &ts.turns[t.urgency]
	q.tickets.Remove(t.timer)
	t.timer = 0
	if first := q.tickets.Next(); first == delayq.Never {
		turns.Remove(q.turn)
		q.turn = 0
	} else if first > turns.At(q.turn) {
		turns.Move(q.turn, first)
	}
}

// next is when a timer at least as urgent as least is next due.
func (ts *timers) next(least urgency) delayq.Instant {
	next := delayq.Never
	for c := range least + 1 {
		next = min(next, ts.turns[c].Next())
	}
	return next
}

// take removes and returns the ticket whose turn it is among those due by horizon, or nil.
func (ts *timers) take(horizon delayq.Instant, least urgency) *ticket {
	for c := range least + 1 {
		if q, at, ok := ts.turns[c].Peek(); ok && at <= horizon {
			t, _, _ := q.tickets.Peek()
			ts.turns[c].Move(q.turn, horizon)
			ts.cancel(t)
			return t
		}
	}
	return nil
}

// Next is when [Set.Step] next has work, or Never. With urgentOnly it counts only priority 1.
func (s *Set) Next(urgentOnly bool) delayq.Instant {
	if urgentOnly {
		return s.timers.next(urgencyOf(wire.PriorityUrgent))
	}
	return min(s.timers.next(housekeeping), s.archive.next())
}

// Step fires one timer that is due by horizon, if there is one. The caller must have applied every
// command accepted before horizon. now, which dates a due event, is not before it.
func (s *Set) Step(horizon, now delayq.Instant, urgentOnly bool) (change Change, served bool) {
	s.now = now
	least := housekeeping
	if urgentOnly {
		least = urgencyOf(wire.PriorityUrgent)
	}
	t := s.timers.take(horizon, least)
	switch {
	case t == nil:
		served = !urgentOnly && s.archive.expire(horizon, &change)
		return change, served
	case t.state >= resolved:
		s.forget(t, &change)
		return change, true
	}
	state := s.loadReusing(t)
	if until := state.current(t.group.policy).until; until != 0 && until <= horizon {
		state.timeoutsAppliedTo = horizon
	} else {
		s.fire(state, t.group.policy, horizon, &change)
	}
	s.save(t, state, &change)
	return change, true
}

// schedule sets a ticket's timer: for its next level, the end of its ack or pause, or being forgotten.
func (s *Set) schedule(t *ticket, state *ticketState) {
	if t.state >= resolved {
		s.timers.set(t, housekeeping, state.forgetAt)
		return
	}
	p := t.group.policy
	c := ladderPosition{p, state.current(p), &state.progress}
	_, at := c.next()
	if until := c.status.until; until != 0 {
		at = min(at, until)
	}
	s.timers.set(t, urgencyOf(c.priority(s.now)), at)
}
