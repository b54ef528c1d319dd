package route

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// send stages what can leave now. It returns when more may, if nothing else happens.
// The functions that it calls do likewise, and return now if it is worth trying again at once.
func (r *Route) send(allowed bool) delayq.Instant {
	next := delayq.Never
	if allowed && (!r.queue.Empty() || r.turns.yielding != nil) {
		lowest := r.window.lowest(r.tx.Wall)
		r.turns.passedOver, next = 0, r.tx.Now
		for n := 0; next <= r.tx.Now; n++ {
			if next = r.sendOne(lowest); n == stepRequests || r.turns.passedOver >= stepTurns {
				return r.tx.Now
			}
		}
		next = min(next, r.tx.steady(r.window.until))
	} else {
		r.flights.backlog = false
	}
	r.bundling.waited = r.index.serial
	return next
}

func (r *Route) sendOne(lowest int) delayq.Instant {
	next := delayq.Never
	for _, c := range r.pool.unwell {
		if c.Value.breaker.IsOpen() && !c.Value.disabled {
			if next = min(next, r.probe(c, lowest)); next <= r.tx.Now {
				return next
			}
		}
	}
	if next = min(next, r.sendInTurn(lowest)); next > r.tx.Now && r.pool.FavoursUrgent() && lowest > wire.PriorityUrgent {
		// The turn may be that of a less urgent message, which cannot use a standby or a reserve as an urgent one can.
		backlog := r.flights.backlog
		next = min(next, r.sendInTurn(wire.PriorityUrgent))
		r.flights.backlog = backlog
	}
	return next
}

// sendInTurn stages the request whose turn it is.
func (r *Route) sendInTurn(lowest int) delayq.Instant {
	now, lead := r.tx.Now, r.flights.lead()
	t, ok := r.nextTurn(func() (queue.Turn, bool) { return r.inTurn(lowest) })
	if !ok {
		r.flights.backlog = false
		urgent := slices.ContainsFunc(r.turns.yielding, func(y yielder) bool { return y.urgent })
		if r.turns.yielding == nil || !urgent && lowest < r.window.lowest(r.tx.Wall) {
			return delayq.Never
		}
		_, at := r.pool.Pick(now, now, pacer.Need{Cost: 1, Urgent: urgent})
		return r.endYieldingAt(at)
	}
	members := r.index.travelsWith(t.Entry)
	if r.applyPending(members) {
		return now
	}
	if at := r.routeRateAt(); at > now.Add(lead) {
		r.flights.backlog = true
		return at.Add(-lead)
	}
	if next, ok := r.detour(t, members, lowest); ok {
		return next
	}
	need := r.needOf(members)
	c, at := r.pool.Pick(now, now.Add(lead), need)
	for ; at <= now.Add(lead); c, at = r.pool.Pick(now, now.Add(lead), need) {
		if next := r.stage(t, c, at, lowest); next != awaitsPermit {
			return next
		}
		need.Avoid = append(need.Avoid, c.Name)
	}
	r.flights.backlog = true
	// What is too costly for a connector that is ready must not keep it idle.
	if other, ready := r.pool.Pick(now, now.Add(lead), pacer.Plain); need.Avoid == nil && ready <= now.Add(lead) && other.MaxCost(need.Urgent) < need.Cost {
		r.postpone(t, members, min(at.Add(-lead), now.Add(maxDetour)))
		return now
	}
	return at.Add(-lead)
}

// endYieldingAt is for when nobody else has anything to send. Until a connector is ready, at that instant, somebody may come.
func (r *Route) endYieldingAt(at delayq.Instant) delayq.Instant {
	if at <= r.tx.Now {
		r.endYielding()
		return r.tx.Now
	}
	return at
}

func (r *Route) routeRateAt() delayq.Instant {
	if r.rate == nil {
		return r.tx.Now
	}
	return max(r.tx.Now, r.rate.Next(1))
}

// applyPending applies what jobs, cancels, expiry and edits have in store for members whose turn has come. It reports whether any
// had anything, after which they may be gone.
func (r *Route) applyPending(members []slab.ID) bool {
	for _, id := range members {
		if r.applyJobs(id) {
			return true
		}
	}
	if b := r.index.bundle(members[0]); b != nil && b.neverReceived && r.cfg.Bundle == nil {
		r.dissolve(members)
		return true
	}
	return r.endUnwanted(members)
}

// detour has a retry go by a connector that has not failed it, if one can take it soon. It reports whether it has dealt with the turn.
func (r *Route) detour(t queue.Turn, members []slab.ID, lowest int) (next delayq.Instant, ok bool) {
	now, lead, p := r.tx.Now, r.flights.lead(), r.index.progress(members[0])
	if p.FailedBy == "" || len(r.pool.All()) == 1 {
		return 0, false
	}
	c, at := r.otherConnector(members, p.FailedBy)
	patience := r.tx.steady(max(p.RetryAt, p.Failure.At)).Add(maxDetour)
	switch {
	case c == nil:
		return 0, false
	case at <= now.Add(lead) || r.rate == nil && c.Shared == nil:
		if next = r.stage(t, c, at, lowest); next == awaitsPermit {
			return patience, now < patience
		}
		return next, next == now
	case at <= patience:
		// A request takes up room in a limit from when it is staged, so under one that others use it waits aside.
		r.postpone(t, members, at.Add(-lead))
		return now, true
	}
	return 0, false
}

// otherConnector returns one that can take members soon and is not in failedBy, and when; or nil.
func (r *Route) otherConnector(members []slab.ID, failedBy string) (*pooled, delayq.Instant) {
	need := r.needOf(members)
	need.Avoid = strings.Split(failedBy, ",")
	return r.pool.PickAny(r.tx.Now.Add(maxDetour), need)
}

// postpone has members wait, without holding up more than order demands.
func (r *Route) postpone(t queue.Turn, members []slab.ID, until delayq.Instant) {
	if r.rules.ordered {
		r.queue.Defer(t, until)
	} else {
		r.setAside(members, delayed, r.tx.Wall.Add(until.Sub(r.tx.Now)))
	}
}

// probe stages an ordinary attempt on a connector whose breaker is open.
func (r *Route) probe(c *pooled, lowest int) delayq.Instant {
	now, b, alternative := r.tx.Now, &c.Value.breaker, r.pool.Working(r.tx.Now)
	if at := max(b.ProbeAt(alternative), c.Next(pacer.Need{Cost: 1, Urgent: true}), r.routeRateAt()); at > now {
		return at
	}
	choice := queue.Probe[recipientState]{LeastUrgent: alternative, Newest: b.ProbesNewest(), Random: r.env.Random.Uint32(), Failing: failing}
	t, ok := r.nextTurn(func() (queue.Turn, bool) { return r.queue.Probe(lowest, choice) })
	if !ok {
		if r.turns.yielding != nil {
			return r.endYieldingAt(now)
		}
		return delayq.Never
	}
	members := r.index.travelsWith(t.Entry)
	if r.applyPending(members) {
		return now
	}
	if failedBy := r.index.progress(members[0]).FailedBy; withName(failedBy, c.Name) == failedBy {
		if next, ok := r.detour(t, members, lowest); ok {
			return next
		}
	}
	if need := r.needOf(members); c.Next(need) > now || need.Cost > c.MaxCost(need.Urgent) {
		b.ProbeStarted(now, false) // so that another is drawn after a pause
		b.ProbeEnded(now)
		return b.ProbeAt(alternative)
	}
	return r.stage(t, c, now, lowest)
}
