package delayq

import (
	"iter"
	"math"
	"time"
)

const (
	// catchUp is how far a backlogged limit may run behind its pace and still
	// make the sends up. It covers timers that fire late.
	catchUp = 10 * time.Millisecond
	// buckets is how many parts a window is kept in when N is larger than that.
	buckets = 1000
	// hindsight is how long a send is remembered after it has left the window,
	// so that a question about the very recent past gets an exact answer.
	hindsight = 50 * time.Millisecond
	// maxCost keeps sums of costs from overflowing.
	maxCost = 1 << 53
)

// Limit keeps sends within a [Rate]: no stretch of [Rate.Window] holds more
// than N. A limit made by [NewRate] also spaces them evenly.
//
// A send has two phases. [Limit.Reserve] claims room for it, at or after the
// instant that [Limit.Next] gave. It then either is written, no earlier than it
// was reserved for, and gets a [Limit.Stamp], or is given up and gets a
// [Limit.Refund]. In between it is open and takes up room however long that
// lasts, so sends that are held up and then leave together cannot overfill a
// window.
//
// A cost above N could never fit. It needs an empty window and goes alone, and
// a paced limit then waits until the rate has paid for it. A cost of 0 or less
// is free.
//
// Memory grows with the sends in one window, up to about a thousand marks.
type Limit struct {
	rate  Rate
	paced bool
	sent  window
	open  int64 // the cost of the open reservations
	// horizon is when the last forgotten send left the window. Nothing may be
	// reserved before it, since what the window held then is no longer known.
	horizon Instant

	due      Instant // when the pace allows the next send; 0 before the first
	carry    uint64  // what due was rounded down by, in Nths of a nanosecond
	pacedOff Instant // the send that due counts from
}

// NewRate returns a limit that spreads sends evenly at r.
func NewRate(r Rate) *Limit { return &Limit{rate: r, paced: true} }

// NewQuota returns a limit that caps each window at r and allows any burst
// within it.
func NewQuota(r Rate) *Limit { return &Limit{rate: r} }

// Rate returns the rate in force.
func (l *Limit) Rate() Rate { return l.rate }

// Next returns the earliest instant for which a send of this cost may be
// reserved, which may be long past. It returns Never while only a Stamp or a
// Refund can make room.
func (l *Limit) Next(cost int64) Instant {
	if !l.rate.limits() {
		return 0
	}
	keep := l.rate.N - min(bounded(cost), l.rate.N) - l.open
	if keep < 0 {
		return Never
	}
	next := max(l.due, l.horizon)
	if at, blocked := l.sent.blocker(keep); blocked {
		next = max(next, at.Add(l.rate.Window()))
	}
	return next
}

// Room returns how much cost the window has room for at the given instant,
// whatever the pace says. With no limit it returns [math.MaxInt64].
func (l *Limit) Room(at Instant) int64 {
	switch {
	case !l.rate.limits():
		return math.MaxInt64
	case at < l.horizon:
		return 0
	}
	return max(0, l.rate.N-l.open-l.sent.after(at.Add(-l.rate.Window())))
}

// Reserve opens a send that will be written at or after at, which must not be
// before Next(cost). Backlog says that the send was waiting for this limit: the
// pace then counts from when it was due, up to 10 ms ago, and not from at.
func (l *Limit) Reserve(at Instant, cost int64, backlog bool) {
	cost = bounded(cost)
	l.open += cost
	if !l.pacing() {
		return
	}
	earliest := at
	if backlog && l.due != 0 && cost <= l.rate.N {
		earliest = at.Add(-catchUp)
	}
	if l.due < earliest {
		l.due, l.carry = earliest, 0
	}
	span, carry := l.rate.span(cost, l.carry)
	l.pacedOff, l.due, l.carry = l.due, l.due.Add(span), carry
}

// Stamp closes a reservation that was written at the given instant. A stamp
// earlier than the one before it counts as made with that one.
func (l *Limit) Stamp(at Instant, cost int64) {
	cost = bounded(cost)
	l.open = max(0, l.open-cost)
	if !l.rate.limits() {
		return
	}
	window := l.rate.Window()
	if last, dropped := l.sent.forget(at.Add(-window).Add(-hindsight)); dropped {
		l.horizon = max(l.horizon, last.Add(window))
	}
	l.record(at, cost)
	if cost > l.rate.N {
		l.paceFrom(at, cost)
	}
}

// Refund closes a reservation that was never written. The pace gets its time
// back, but never so much that the next send would crowd the last real one.
func (l *Limit) Refund(cost int64) {
	cost = bounded(cost)
	l.open = max(0, l.open-cost)
	if !l.pacing() {
		return
	}
	span, _ := l.rate.span(cost, 0)
	due := max(0, l.due.Add(-span))
	if at, amount := l.sent.newest(); amount > 0 {
		due = max(due, l.dueAfter(at, amount))
	}
	l.due = min(l.due, due)
}

// Restore adds history, oldest first, such as another limit's [Limit.Spent].
// An amount may stand for several sends, of which the last was at the given
// instant. One above N is a debt, as a send of that cost would be.
func (l *Limit) Restore(at Instant, amount int64) {
	amount = bounded(amount)
	if amount > 0 {
		l.record(at, amount)
		l.paceFrom(at, amount)
	}
}

// Spent yields the times and amounts of the stamped sends that the limit
// remembers, oldest first. Some may have left the window. Open reservations
// are not among them.
func (l *Limit) Spent() iter.Seq2[Instant, int64] {
	return func(yield func(Instant, int64) bool) {
		before := l.sent.base
		for _, m := range l.sent.live() {
			if !yield(m.at, m.total-before) {
				return
			}
			before = m.total
		}
	}
}

// SetRate changes the rate. Remembered sends and open reservations count
// against the new one, and the wait after the last send is rescaled to it.
func (l *Limit) SetRate(r Rate) {
	old := l.rate
	if r == old {
		return
	}
	l.rate, l.carry = r, 0
	switch {
	case !l.pacing() || !old.limits():
		l.due, l.pacedOff = 0, 0
	case l.due > l.pacedOff:
		cost := float64(l.due.Sub(l.pacedOff)) * float64(old.N) / float64(old.Per)
		wait := min(cost*float64(r.Per)/float64(r.N), 1<<62)
		l.due = l.pacedOff.Add(time.Duration(math.Round(wait)))
	}
}

// IdleAt returns when the limit will be no different from a new one, and so may
// be dropped. It returns Never while a reservation is open.
func (l *Limit) IdleAt() Instant {
	if l.open > 0 {
		return Never
	}
	if at, amount := l.sent.newest(); amount > 0 {
		return max(l.due, at.Add(l.rate.Window()))
	}
	return l.due
}

func (l *Limit) pacing() bool { return l.paced && l.rate.limits() }

func (l *Limit) record(at Instant, amount int64) {
	if amount == 0 {
		return
	}
	var bucket time.Duration
	if l.rate.N > buckets {
		bucket = l.rate.Window() / buckets
	}
	l.sent.add(at, amount, bucket)
}

// paceFrom makes the pace wait for a mark, if it does not wait longer already.
func (l *Limit) paceFrom(at Instant, amount int64) {
	if !l.pacing() {
		return
	}
	if due := l.dueAfter(at, amount); due > l.due {
		l.pacedOff, l.due, l.carry = at, due, 0
	}
}

// dueAfter returns when the pace allows a send after a mark. A mark within N
// may be many sends that were paced already, so only one interval follows it. A
// larger one is paid off in full, with the window's allowance for jitter.
func (l *Limit) dueAfter(at Instant, amount int64) Instant {
	if amount <= l.rate.N {
		interval, _ := l.rate.span(1, 0)
		return at.Add(interval)
	}
	debt, _ := l.rate.span(amount, 0)
	return at.Add(debt).Add(l.rate.Window() - l.rate.Per)
}

func bounded(cost int64) int64 { return min(max(cost, 0), maxCost) }
