package ladder

import (
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// maxNotices bounds what the levels that fire as one event may send, so that it fits a commit. The levels
// beyond it fire next.
const maxNotices = 200

// ladderPosition is a ticket on its ladder. policy is nil while the config lacks it.
type ladderPosition struct {
	policy *policy
	status status
	*progress
}

func (c *ladderPosition) dueAt(elapsed time.Duration) delayq.Instant {
	return c.status.dueAt(c.policy, elapsed)
}

// next says which level the ticket fires next, and when. That is Never while its clock is stopped, at the top
// of a ladder that does not repeat, and while the config has no such policy.
func (c *ladderPosition) next() (index int, due delayq.Instant) {
	p := c.policy
	if p == nil || !c.status.running() {
		return 0, delayq.Never
	}
	switch i := p.above(c.level); {
	case i < len(p.levels):
		due = c.dueAt(p.levels[i].after)
		if c.uncovered && !p.levels[i].breach { // a breach goes by the time used, whoever is on call
			due = min(due, c.firedAt)
		}
		return i, due
	case p.Repeat > 0:
		next := delayq.Instant(p.lastRepeat(c.firedElapsed)).Add(p.Repeat.Std()) // saturates
		return i - 1, c.dueAt(time.Duration(next))
	case c.status.ackEndedAt > c.firedAt:
		// An ack has run out and no level is left, so the last one fires again: otherwise nobody would be notified.
		return i - 1, record.Instant(p.openingHours().NextOpen(record.TimeOf(c.status.ackEndedAt)))
	}
	return 0, delayq.Never
}

// priority is that of the next level, or of a more urgent one that is overdue too at now.
func (c *ladderPosition) priority(now delayq.Instant) int {
	p := c.policy
	if p == nil {
		return wire.PriorityLow
	}
	first := min(p.above(c.level), len(p.levels)-1)
	priority := p.levels[first].priority
	for _, l := range p.levels[first+1:] {
		if !c.status.running() || c.dueAt(l.after) > now {
			break
		}
		priority = min(priority, l.priority)
	}
	return priority
}

// dueLevel is a level that fires, with when it fell due.
type dueLevel struct {
	*policyLevel
	due delayq.Instant
}

// escalate takes a ticket that is due to the highest level due by horizon, and returns the levels on the way, that
// one last. Repeats that were missed are not made up for.
func (c *ladderPosition) escalate(horizon, now delayq.Instant) (reached []dueLevel, repeat bool) {
	p := c.policy
	repeat = p.above(c.level) == len(p.levels) && p.Repeat > 0
	index, due := c.next()
	reached = append(reached, dueLevel{&p.levels[index], due})
	for notices := p.levels[index].maxNotices; index+1 < len(p.levels); index++ {
		next := &p.levels[index+1]
		due, notices = c.dueAt(next.after), notices+next.maxNotices
		if due > horizon || notices > maxNotices {
			break
		}
		reached = append(reached, dueLevel{next, due})
	}
	*c.progress = progress{level: p.levels[index].level, firedElapsed: p.levels[index].after, firedAt: now}
	if index == len(p.levels)-1 {
		c.firedElapsed = p.lastRepeat(c.status.elapsedAt(p, horizon))
	}
	if repeat {
		reached[0].due = c.dueAt(c.firedElapsed)
	}
	return reached, repeat
}

// lastRepeat is the latest time on the ticket's clock, no later than upTo, at which the top level is due: its own, or a repeat's.
func (p *policy) lastRepeat(upTo time.Duration) time.Duration {
	top := p.levels[len(p.levels)-1].after
	if p.Repeat == 0 || upTo < top {
		return top
	}
	return upTo - (upTo-top)%p.Repeat.Std()
}

// TopAt is when, if no more commands come, the last ticket still escalating reaches its last level;
// 0 if none is escalating. It looks at every ticket.
func (s *Set) TopAt() (last delayq.Instant) {
	for _, g := range s.groups {
		for t := range g.unresolved {
			if p := g.policy; p != nil {
				state := s.load(t)
				c := ladderPosition{p, state.status, &state.progress}
				c.status.applyTimeout(p, delayq.Never)
				last = max(last, c.topAt())
			}
		}
	}
	return last
}

func (c *ladderPosition) topAt() delayq.Instant {
	p := c.policy
	_, at := c.next()
	switch atTop := p.above(c.level) == len(p.levels); {
	case atTop && p.Repeat > 0:
		return 0
	case !atTop && at != delayq.Never:
		at = c.dueAt(p.levels[len(p.levels)-1].after)
	}
	if at == delayq.Never {
		return 0
	}
	return at
}
