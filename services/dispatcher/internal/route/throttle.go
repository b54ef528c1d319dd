package route

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
)

// throttling is what a connector's throttled answers have shown since its last success.
type throttling struct {
	holds      int // of the whole connector
	recipients int // that were held alone
}

// recipientThrottling is the same for one recipient, since its own last success. A message with no `to` counts as a recipient.
type recipientThrottling struct {
	holds int
	// first and last are how many attempts the route had begun when it was first and last throttled.
	first, last uint64
}

// throttle is one throttled answer, and how things stood when it came.
type throttle struct {
	retryAfter  time.Duration // 0 if the receiver did not say
	ofRecipient bool          // the connector's limits are its recipients'
	// begun is how many attempts the route has begun, and lastGood the number of the last that succeeded on the connector.
	begun, lastGood uint64
	// The answers to requests that were in flight when a hold began count as one.
	connectorHeld, recipientHeld bool
}

// record counts a throttled answer, and returns how long the connector and the recipient are to be held; 0 for not at all.
func (t *throttling) record(p *recipientThrottling, a throttle) (forConnector, forRecipient time.Duration) {
	othersGotThrough := p.first != 0 && a.lastGood > p.first
	// A recipient that is known to have a limit of its own says nothing of the account's.
	newToRun := p.last == 0 || a.lastGood > p.last && !a.ofRecipient
	p.first, p.last = cmp.Or(p.first, a.begun), a.begun
	if a.ofRecipient || othersGotThrough {
		forRecipient = holdFor(a.retryAfter, &p.holds, a.recipientHeld)
		if newToRun {
			t.recipients++
		}
		if t.recipients < throttledRun {
			return 0, forRecipient
		}
	}
	if a.ofRecipient {
		a.retryAfter = 0 // that was the recipient's wait, so the account's is found by testing
	}
	return holdFor(a.retryAfter, &t.holds, a.connectorHeld), forRecipient
}

// holdFor counts a hold, unless one is in force, and returns its length.
func holdFor(retryAfter time.Duration, holds *int, inForce bool) time.Duration {
	if !inForce || *holds == 0 {
		*holds++
	}
	return cmp.Or(retryAfter, min(firstHold<<min(*holds-1, 16), longestHold))
}

// throttled holds the recipient, the connector or both.
func (as *answers) throttled(a *Attempt, res Result) decision {
	now, c, v := as.tx.Now, a.pooled, decision{outcome: wire.OutcomeThrottled}
	throttled := &as.index.editProgress(a.members[0]).throttled
	if as.settings.holdsRecipient(a.To) {
		throttled = &as.state.backoffs.edit(as.queue.Recipient(a.recipient)).throttled
	}
	connectorHeld := now < c.HeldUntil()
	forConnector, forRecipient := c.Value.throttling.record(throttled, throttle{
		retryAfter: res.Hold, ofRecipient: res.Recipient, begun: as.flights.begun, lastGood: c.Value.lastGood,
		connectorHeld: connectorHeld, recipientHeld: as.queue.HeldUntil(a.recipient) > now,
	})
	if forConnector > 0 {
		as.pool.hold(a, now.Add(forConnector))
		v.yields = forRecipient == 0 && !connectorHeld
		if forRecipient > 0 && !connectorHeld {
			as.turns.accountHolds++
		}
	}
	if forRecipient > 0 && as.settings.holdsRecipient(a.To) {
		as.turns.hold(a, now.Add(forRecipient))
	} else {
		v.wait = forRecipient
	}
	return v
}

// followRateLimitHeaders keeps to what an answer's rate-limit headers say remains, and holds off when nothing does.
func (as *answers) followRateLimitHeaders(a *Attempt, res Result) {
	reading, to := pacer.Reading{Wrote: res.Wrote, Answered: as.tx.Now}, as.queue.Recipient(a.recipient)
	if res.Allowance.Known {
		reading.Remaining, reading.Until = res.Allowance.Remaining, as.tx.Now.Add(res.Allowance.Reset)
	}
	spent := res.Allowance.Known && reading.Remaining == 0
	if res.Recipient && a.To != "" {
		if res.Allowance.Known || to.State.backoff != 0 {
			as.state.backoffs.edit(to).allowance.Update(reading)
		}
		if spent {
			as.turns.hold(a, reading.Until)
		}
		return
	}
	for l := range a.limiters {
		l.UpdateAllowance(reading)
	}
	if spent {
		as.pool.hold(a, reading.Until)
	}
}
