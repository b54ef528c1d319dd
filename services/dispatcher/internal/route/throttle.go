package route

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
)

// throttling is what a connector's throttled answers have shown since its last success.
type throttling struct {
	holds   int // of the whole connector
	parties int // that were held alone
}

// throttledParty is the same for a recipient, or for a message that has none, since its own last success.
type throttledParty struct {
	holds int
	// first and last are how many attempts the route had begun when it was first and last throttled.
	first, last uint64
}

// throttle is one throttled answer, and how things stood when it came.
type throttle struct {
	told        time.Duration // 0 if the receiver did not say
	ofRecipient bool          // the connector's limits are its recipients'
	// begun is how many attempts the route has begun, and lastGood the number of the last that succeeded on the connector.
	begun, lastGood uint64
	// The answers to requests that were in flight when a hold began count as one.
	connectorHeld, partyHeld bool
}

// judge returns how long the connector and the party are to be held; 0 for not at all.
func (t *throttling) judge(p *throttledParty, a throttle) (forConnector, forParty time.Duration) {
	othersGotThrough := p.first != 0 && a.lastGood > p.first
	// A recipient that is known to have a limit of its own says nothing of the account's.
	newToRun := p.last == 0 || a.lastGood > p.last && !a.ofRecipient
	p.first, p.last = cmp.Or(p.first, a.begun), a.begun
	if a.ofRecipient || othersGotThrough {
		if forParty = holdFor(a.told, &p.holds, a.partyHeld); newToRun {
			t.parties++
		}
		if t.parties < throttledRun {
			return 0, forParty
		}
	}
	if a.ofRecipient {
		a.told = 0 // that was the recipient's wait, so the account's is found by testing
	}
	return holdFor(a.told, &t.holds, a.connectorHeld), forParty
}

// holdFor counts a hold, unless one is in force, and returns its length.
func holdFor(told time.Duration, holds *int, inForce bool) time.Duration {
	if !inForce || *holds == 0 {
		*holds++
	}
	return cmp.Or(told, min(firstHold<<min(*holds-1, 16), longestHold))
}

// throttled holds the recipient, the connector or both.
func (as *answers) throttled(a *Attempt, res Result) verdict {
	now, c, v := as.tx.Now, a.pooled, verdict{outcome: wire.OutcomeThrottled}
	party := &as.index.editProgress(a.members[0]).throttled
	if as.settings.isParty(a.To) {
		party = &as.state.troubles.edit(as.queue.Recipient(a.recipient)).throttled
	}
	connectorHeld := now < c.HeldUntil()
	forConnector, forParty := c.Value.throttling.judge(party, throttle{
		told: res.Hold, ofRecipient: res.Recipient, begun: as.flights.begun, lastGood: c.Value.lastGood,
		connectorHeld: connectorHeld, partyHeld: as.queue.HeldUntil(a.recipient) > now,
	})
	if forConnector > 0 {
		as.pool.hold(a, now.Add(forConnector))
		if v.yields = forParty == 0 && !connectorHeld; forParty > 0 && !connectorHeld {
			as.turns.tests++
		}
	}
	if forParty > 0 && as.settings.isParty(a.To) {
		as.turns.hold(a, now.Add(forParty))
	} else {
		v.wait = forParty
	}
	return v
}

// heedAllowance keeps to what an answer's rate-limit headers say remains, and holds off when nothing does.
func (as *answers) heedAllowance(a *Attempt, res Result) {
	reading, to := pacer.Reading{Wrote: res.Wrote, Answered: as.tx.Now}, as.queue.Recipient(a.recipient)
	if res.Allowance.Known {
		reading.Remaining, reading.Until = res.Allowance.Remaining, as.tx.Now.Add(res.Allowance.Reset)
	}
	spent := res.Allowance.Known && reading.Remaining == 0
	if res.Recipient && a.To != "" {
		if res.Allowance.Known || to.State.trouble != 0 {
			as.state.troubles.edit(to).allowance.Update(reading)
		}
		if spent {
			as.turns.hold(a, reading.Until)
		}
		return
	}
	for l := range a.limiters {
		l.Told(reading)
	}
	if spent {
		as.pool.hold(a, reading.Until)
	}
}
