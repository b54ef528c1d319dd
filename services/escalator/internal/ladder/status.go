package ladder

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/pkg/delayq"
)

// state indexes wire.TicketStates, except for unopened. Its numbers are stored.
type state uint8

const (
	open state = iota
	acked
	paused
	resolved
	// unopened is a ticket for which dated commands have come, but no open.
	unopened
)

// status is what a run of commands makes of a ticket. It depends on nothing but them and the policies: not on
// when they arrived, nor on what has fired.
type status struct {
	policy string // empty until the ticket is opened
	state  state
	muted  bool // the ticket is acked, and its clock runs on

	openedAt delayq.Instant
	// levelsFrom is the date of the open, touch or move since which levels are counted.
	levelsFrom delayq.Instant
	// spent is the time on the ticket's clock at the instant since. If the ticket is running, the clock has run on from there.
	spent time.Duration
	since delayq.Instant
	// breached says that the clock had reached a breach level by since.
	breached bool

	until      delayq.Instant // when an ack or pause ends by itself; 0 for never
	ackEndedAt delayq.Instant // when an ack ran out, if no command has taken effect since
	resolvedAt delayq.Instant // of the last resolve, even if the ticket has been reopened

	summary, data digest
}

// policies finds a policy by name. It gives nil for one that the config lacks.
type policies func(name string) *policy

func (s *status) opened() bool { return s.policy != "" }

func (s *status) resolved() bool { return s.opened() && s.state == resolved }

func (s *status) running() bool {
	return s.opened() && (s.state == open || s.state == acked && s.muted)
}

// elapsedAt is the time on the ticket's clock at an instant, under its policy p.
func (s *status) elapsedAt(p *policy, at delayq.Instant) time.Duration {
	if !s.running() {
		return s.spent
	}
	return s.spent + p.openingHours().Between(time.Unix(0, int64(s.since)), time.Unix(0, int64(at)))
}

// dueAt is when a running clock reaches elapsed. If it had passed that before it last started, that is as soon as the
// calendar is open.
func (s *status) dueAt(p *policy, elapsed time.Duration) delayq.Instant {
	if p.openingHours() == nil {
		return s.since.Add(max(elapsed-s.spent, 0))
	}
	since := time.Unix(0, int64(s.since))
	return s.since.Add(p.openingHours().Add(since, elapsed-s.spent).Sub(since))
}

// advanceClock brings the clock up to a time. It never goes back, so no time is counted twice.
func (s *status) advanceClock(p *policy, at delayq.Instant) {
	s.spent, s.since = s.elapsedAt(p, at), max(s.since, at)
	s.breached = s.breached || s.state != resolved && p.breachedBy(s.spent)
}

// setState changes the state at a time, and starts or stops the clock if need be.
func (s *status) setState(p *policy, at delayq.Instant, next state) {
	muted := next == acked && p.mutes()
	if keepsRunning := s.running() && (next == open || muted); !keepsRunning {
		s.advanceClock(p, at)
	}
	s.state, s.muted, s.until, s.ackEndedAt = next, muted, 0, 0
}

// applyTimeout ends an ack or pause whose until has come by now, and returns that time, or else 0.
func (s *status) applyTimeout(p *policy, now delayq.Instant) delayq.Instant {
	until, was := s.until, s.state
	if until == 0 || until > now {
		return 0
	}
	s.setState(p, until, open)
	if was == acked {
		s.ackEndedAt = until
	}
	return until
}

// apply carries out the next command, and notes in it what it did.
func (s *status) apply(c *entry, find policies) {
	c.result = result{effect: didNothing, policyBefore: s.policy}
	p := find(s.policy)
	c.timedOutAt = s.applyTimeout(p, c.at)
	switch starts := c.kind == didOpen || c.kind == didTouch; {
	case starts && (!s.opened() || s.state == resolved && !s.reopens(p, c)):
		s.open(c)
	case !s.opened():
		c.refusal = beforeOpening
	case c.kind == didMove:
		s.move(p, find(c.policy), c)
	case starts:
		s.openAgain(p, c)
	case c.kind == didReopen:
		s.change(p, c, s.state == resolved, open)
	case s.state == resolved:
		if c.kind != didResolve {
			c.refusal = afterResolve
		}
	case c.kind == didResolve:
		s.change(p, c, true, resolved)
		s.resolvedAt = c.at
	case c.kind == didResume:
		s.change(p, c, s.state != open, open)
	default:
		s.ackOrPause(p, c)
	}
}

// change gives the ticket another state if applies is true, and records that as the effect of c.
func (s *status) change(p *policy, c *entry, applies bool, next state) {
	if applies {
		s.setState(p, c.at, next)
		c.effect = c.kind
	}
}

// reopens reports whether an open comes so soon after the resolve that it reopens the ticket.
func (s *status) reopens(p *policy, c *entry) bool {
	return c.kind == didOpen && p != nil && p.ReopenWithin > 0 && c.at.Sub(s.resolvedAt) <= p.ReopenWithin.Std()
}

// open starts afresh, under the policy that the command names.
func (s *status) open(c *entry) {
	if s.opened() {
		c.ended = s.outcome()
	}
	*s = status{policy: c.policy, openedAt: c.at, levelsFrom: c.at, since: c.at, summary: c.summary, data: c.data}
	c.effect = didOpen
}

// openAgain carries out an open or touch that does not start afresh.
func (s *status) openAgain(p *policy, c *entry) {
	summary, data := cmp.Or(c.summary, s.summary), cmp.Or(c.data, s.data)
	switch {
	case s.state == resolved:
		s.setState(p, c.at, open)
		c.effect = didReopen
	case c.kind == didTouch:
		// A touch ends an ack, so that the ticket can alert again if the touches stop. It does not end a pause.
		if s.state != paused {
			s.setState(p, c.at, open)
		}
		s.advanceClock(p, c.at)
		s.spent, s.levelsFrom, c.effect = 0, c.at, didTouch
	case summary != s.summary || data != s.data:
		c.effect = didUpdate
	}
	s.summary, s.data = summary, data
}

// ackOrPause carries out an ack or a pause. Repeating either changes only when it runs out.
func (s *status) ackOrPause(p *policy, c *entry) {
	next, until := paused, c.until
	if c.kind == didAck {
		next = acked
	}
	switch {
	case s.state == paused && next == acked:
		c.refusal = whilePaused
		return
	case s.state == next && (until == 0 || until == s.until):
		return
	case until == 0 && next == acked && p != nil && p.AckTimeout > 0:
		until = c.at.Add(p.AckTimeout.Std())
	}
	s.change(p, c, true, next)
	s.until = until
}

// move changes the policy even of a resolved ticket, so that a reopen goes on under the new one.
func (s *status) move(from, to *policy, c *entry) {
	switch {
	case c.blocked:
		c.refusal = keyInUse
	case c.policy != s.policy:
		s.advanceClock(from, c.at)
		s.policy, s.levelsFrom, s.muted, s.ackEndedAt = c.policy, c.at, s.state == acked && to.mutes(), 0
		s.advanceClock(to, c.at) // the time used may be a breach there
		c.effect = didMove
	}
}

// outcome is how one opening of a ticket ended. The zero value is none.
type outcome struct {
	policy     string
	resolvedAt delayq.Instant
	elapsed    time.Duration
	breached   bool
	data       digest
}

func (s *status) outcome() outcome {
	return outcome{policy: s.policy, resolvedAt: s.resolvedAt, elapsed: s.spent, breached: s.breached, data: s.data}
}
