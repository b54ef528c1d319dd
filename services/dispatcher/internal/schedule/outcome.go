package schedule

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/ledger"
)

// Result is what became of an attempt.
type Result struct {
	connector.Outcome
	// Ready is when it reached its gate, and Wrote when it was on the wire; 0 if it never did or was.
	Ready, Wrote delayq.Instant
}

// A connector that is throttled, and not told for how long, holds off for longer each time.
const (
	firstHold   = time.Second
	longestHold = time.Minute
)

// Wrote stamps an attempt in its limits.
func (s *Schedule) Wrote(now delayq.Instant, a *Attempt, at delayq.Instant) { s.discharge(now, a, at) }

// Finish takes the result of a launched attempt. It returns what happens to its messages: Delivered, Throttled,
// Retry or Dead; or NotSent, if it was no request in the users' eyes.
func (s *Schedule) Finish(now delayq.Instant, a *Attempt, res Result) connector.Kind {
	s.launched--
	if res.Ready != 0 {
		a.route.readying += (min(res.Ready.Sub(a.staged), maxLead) - a.route.readying) / 8
	}
	if res.Wrote != 0 {
		a.route.replied = now.Sub(res.Wrote)
	}
	verdict := connector.NotSent
	if !a.settled {
		verdict = s.settle(now, a, res)
	}
	s.release(a)
	return verdict
}

func (s *Schedule) settle(now delayq.Instant, a *Attempt, res Result) connector.Kind {
	r, c, members := a.route, a.link, a.members
	a.settled = true
	delete(r.attempts, members[0])
	s.unsettled--
	s.discharge(now, a, res.Wrote)
	if a.probe && a.epoch == c.epoch {
		c.probing = false
	}
	attempts := members[0].Details().Attempts

	switch res.Kind {
	case connector.Delivered:
		s.succeeded(now, a)
		r.delivered.add(now, int64(len(members)))
		s.end(now, r, members, ledger.Delivered, attempts+1)
		return connector.Delivered

	case connector.Throttled:
		c.lastFailure = failure(now, a, res)
		s.put(now, r, members, atFront)
		s.throttle(now, c, res.Hold)
		return connector.Throttled

	case connector.Dead:
		reason := "it cannot be sent: " + res.Detail
		if res.Wrote != 0 {
			s.answered(now, a)
			reason = "the receiver refused it"
		}
		return s.condemn(now, a, attempts, failure(now, a, res), reason)

	case connector.Retry, connector.Fault, connector.Disable:
		return s.retry(now, a, res)

	case connector.Oversize:
		s.rebind(now, r, members, members[:res.Fits])
		for _, m := range members[res.Fits:] {
			s.put(now, r, []*ledger.Message{m}, atFront)
		}

	default:
		s.put(now, r, members, atFront)
	}
	return connector.NotSent
}

func failure(now delayq.Instant, a *Attempt, res Result) *ledger.Failure {
	return ledger.NewFailure(now, a.ConnectorName, res.Status, res.Detail)
}

func (s *Schedule) throttle(now delayq.Instant, c *link, hold time.Duration) {
	if now >= c.heldUntil { // the answers to requests that were already in flight count as one
		c.throttles++
	}
	hold = cmp.Or(hold, backoff(firstHold, longestHold, max(c.throttles-1, 0)))
	c.heldUntil = max(c.heldUntil, now.Add(hold))
	c.rotation.Hold(c.member, c.heldUntil)
	s.revoke(now, c.route, c)
}

// retry follows a failure. One that is the connector's spends no attempt.
func (s *Schedule) retry(now delayq.Instant, a *Attempt, res Result) connector.Kind {
	r, members, f := a.route, a.members, failure(now, a, res)
	if b := members[0].Bundle; b != nil && res.Wrote != 0 {
		b.Fresh = false
	}
	attempts, retryAt, at := members[0].Details().Attempts, delayq.Instant(0), atFront
	switch {
	case s.failed(now, a, f, res.Kind == connector.Fault):
		if a.probe && !r.ordered {
			at = atBack // so that the next probe is another message
		}
	case attempts < len(r.delays):
		attempts, retryAt = attempts+1, now.Add(r.delays[attempts])
	default:
		return s.condemn(now, a, attempts, f, fmt.Sprintf("attempt %d failed, and it was the last", attempts+1))
	}
	for _, m := range members {
		s.ledger.Tried(m, attempts, retryAt, f)
	}
	s.put(now, r, members, at)
	return connector.Retry
}

// condemn follows an attempt after which there is to be no other. A message dies. A bundle is
// halved first, and each half has that attempt again, so that only the guilty die.
func (s *Schedule) condemn(now delayq.Instant, a *Attempt, attempts int, f *ledger.Failure, reason string) connector.Kind {
	r, members := a.route, a.members
	if len(members) > 1 {
		half := len(members) / 2
		s.rebind(now, r, members, members[half:], members[:half])
		return connector.Retry
	}
	if m := members[0]; m.Details().Unwanted {
		s.dissolve(now, r, members)
	} else {
		s.kill(now, r, m, attempts+1, f, reason)
	}
	return connector.Dead
}

// rebind dissolves a bundle that the receiver did not take, and queues parts of it as new ones.
func (s *Schedule) rebind(now delayq.Instant, r *route, members []*ledger.Message, parts ...[]*ledger.Message) {
	s.ledger.Loosen(members)
	for _, part := range parts {
		b := s.ledger.Bind(part)
		b.Fresh = true
		s.put(now, r, b.Members, atFront)
	}
}
