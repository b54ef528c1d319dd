package route

import (
	"slices"

	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// scheduler stages requests: for each turn it picks a connector and a time.
type scheduler struct {
	tx       *Tx
	settings *settings
	index    *index
	queue    *queue.Queue[recipientState]
	state    *state
	backlog  *backlog
	flights  *flights
	pool     *pool
	jobs     *jobs
	bundling *bundling
	turns    *turns

	// limited means that messages have been waiting for a limit, so the pace may catch up.
	limited bool
}

// send stages what can leave now. It returns when more may, if nothing else happens.
// The functions that it calls do likewise, and return now if it is worth trying again at once.
func (s *scheduler) send(allowed bool) delayq.Instant {
	next := delayq.Never
	if allowed && (!s.queue.Empty() || s.turns.yielding != nil) {
		lowest := s.settings.window.lowest(s.tx.Wall)
		s.turns.passedOver, next = 0, s.tx.Now
		for n := 0; next <= s.tx.Now; n++ {
			next = s.sendOne(lowest)
			if n == stepRequests || s.turns.passedOver >= stepTurns {
				return s.tx.Now
			}
		}
		next = min(next, s.tx.steady(s.settings.window.until))
	} else {
		s.limited = false
	}
	s.bundling.waited = s.index.serial
	return next
}

func (s *scheduler) sendOne(lowest int) delayq.Instant {
	next := delayq.Never
	for _, c := range s.pool.unhealthy {
		if c.Value.breaker.IsOpen() && !c.Value.disabled {
			next = min(next, s.probe(c, lowest))
			if next <= s.tx.Now {
				return next
			}
		}
	}
	next = min(next, s.sendInTurn(lowest))
	if next > s.tx.Now && s.pool.FavoursUrgent() && lowest > wire.PriorityUrgent {
		// The turn may be that of a less urgent message, which cannot use a standby or a reserve as an urgent one can.
		limited := s.limited
		next = min(next, s.sendInTurn(wire.PriorityUrgent))
		s.limited = limited
	}
	return next
}

// sendInTurn stages the request whose turn it is.
func (s *scheduler) sendInTurn(lowest int) delayq.Instant {
	now, leadTime := s.tx.Now, s.flights.leadTime()
	t, ok := s.turns.next(func() (queue.Turn, bool) { return s.turns.inTurn(lowest) })
	if !ok {
		s.limited = false
		urgent := slices.ContainsFunc(s.turns.yielding, func(y yielder) bool { return y.urgent })
		if s.turns.yielding == nil || !urgent && lowest < s.settings.window.lowest(s.tx.Wall) {
			return delayq.Never
		}
		_, at := s.pool.Pick(now, now, pacer.Need{Cost: 1, Urgent: urgent})
		return s.endYieldingAt(at)
	}
	members := s.index.travelsWith(t.Entry)
	if s.applyPending(members) {
		return now
	}
	if at := s.pool.routeRateAt(); at > now.Add(leadTime) {
		s.limited = true
		return at.Add(-leadTime)
	}
	if next, ok := s.failOver(t, members, lowest); ok {
		return next
	}
	need := s.index.needOf(members)
	c, at := s.pool.Pick(now, now.Add(leadTime), need)
	for ; at <= now.Add(leadTime); c, at = s.pool.Pick(now, now.Add(leadTime), need) {
		if next := s.stage(t, c, at, lowest); next != awaitsPermit {
			return next
		}
		need.Avoid = append(need.Avoid, c.Name)
	}
	s.limited = true
	// What is too costly for a connector that is ready must not keep it idle.
	if other, ready := s.pool.Pick(now, now.Add(leadTime), pacer.Plain); need.Avoid == nil && ready <= now.Add(leadTime) && other.MaxCost(need.Urgent) < need.Cost {
		s.backlog.postpone(t, members, min(at.Add(-leadTime), now.Add(maxFailoverWait)))
		return now
	}
	return at.Add(-leadTime)
}

// endYieldingAt is called when only those who are yielding have anything to send. They go on waiting until a connector is ready,
// at that instant, as another recipient's message may arrive by then.
func (s *scheduler) endYieldingAt(at delayq.Instant) delayq.Instant {
	if at <= s.tx.Now {
		s.turns.endYielding()
		return s.tx.Now
	}
	return at
}

// applyPending applies any job, cancel, expiry or edit that is still due to members whose turn has come. It reports whether there
// was one, after which they may be gone.
func (s *scheduler) applyPending(members []slab.ID) bool {
	for _, id := range members {
		if s.jobs.apply(id) {
			return true
		}
	}
	if b := s.index.bundle(members[0]); b != nil && b.neverReceived && s.settings.cfg.Bundle == nil {
		s.backlog.unbundle(members)
		return true
	}
	return s.flights.endUnwanted(members)
}

// failOver has a retry go by a connector that has not failed it, if one can take it soon. It reports whether it has dealt with the turn.
func (s *scheduler) failOver(t queue.Turn, members []slab.ID, lowest int) (next delayq.Instant, ok bool) {
	now, leadTime, p := s.tx.Now, s.flights.leadTime(), s.index.progress(members[0])
	if p.failedBy == 0 || len(s.pool.All()) == 1 {
		return 0, false
	}
	c, at := s.pool.otherConnector(s.index.needOf(members), s.index.text(p.failedBy))
	waitUntil := s.tx.steady(max(p.RetryAt, p.failedAt)).Add(maxFailoverWait)
	switch {
	case c == nil:
		return 0, false
	case at <= now.Add(leadTime) || s.pool.rate == nil && c.Shared == nil:
		next = s.stage(t, c, at, lowest)
		if next == awaitsPermit {
			return waitUntil, now < waitUntil
		}
		return next, next == now
	case at <= waitUntil:
		// A request takes up room in a limit from when it is staged, so under one that others use it waits aside.
		s.backlog.postpone(t, members, at.Add(-leadTime))
		return now, true
	}
	return 0, false
}

// probe stages an ordinary attempt on a connector whose breaker is open.
func (s *scheduler) probe(c *pooled, lowest int) delayq.Instant {
	now, b, alternative := s.tx.Now, &c.Value.breaker, s.pool.Working(s.tx.Now)
	if at := max(b.ProbeAt(alternative), c.Next(pacer.Need{Cost: 1, Urgent: true}), s.pool.routeRateAt()); at > now {
		return at
	}
	choice := queue.Probe[recipientState]{LeastUrgent: alternative, Newest: b.ProbesNewest(), Random: s.state.env.Random.Uint32(), Failing: failingOrAwaited}
	t, ok := s.turns.next(func() (queue.Turn, bool) { return s.queue.Probe(lowest, choice) })
	if !ok {
		if s.turns.yielding != nil {
			return s.endYieldingAt(now)
		}
		return delayq.Never
	}
	members := s.index.travelsWith(t.Entry)
	if s.applyPending(members) {
		return now
	}
	if failedBy := s.index.text(s.index.progress(members[0]).failedBy); withName(failedBy, c.Name) == failedBy {
		if next, ok := s.failOver(t, members, lowest); ok {
			return next
		}
	}
	if need := s.index.needOf(members); c.Next(need) > now || need.Cost > c.MaxCost(need.Urgent) {
		b.ProbeStarted(now, false) // so that another is drawn after a pause
		b.ProbeEnded(now)
		return b.ProbeAt(alternative)
	}
	return s.stage(t, c, now, lowest)
}

// awaitsPermit is what stage returns for a request that waits its turn at a shared limit, which will have the route stepped.
const awaitsPermit = delayq.Never

// stage begins an attempt: it reserves a time, no earlier than at, in every limit, and takes a slot. It is launched once all
// that the next owner would need to know is committed: who is in its bundle, and what it spends of long windows.
// stage returns now, or when to try again if the request cannot be.
func (s *scheduler) stage(t queue.Turn, c *pooled, at delayq.Instant, lowest int) delayq.Instant {
	now, f, to := s.tx.Now, s.flights, s.queue.Recipient(t.Recipient)
	routeAt, destinationRate := s.pool.routeRateAt(), s.pool.destinationRate(t.Recipient)
	destinationAt := delayq.Instant(0)
	if destinationRate != nil {
		destinationAt = destinationRate.Next(1)
	}
	members, shared := s.index.travelsWith(t.Entry), c.Value.shared
	need, sharedAt := s.index.needOf(members), delayq.Instant(0)
	if shared != nil {
		sharedAt = min(shared.Next(need), now.Add(f.leadTime())) // it permits nothing that is further off
	}
	at = max(at, routeAt, destinationAt, sharedAt)
	if shuts := s.tx.steady(s.settings.window.shutsFor(s.index.priorityOf(members))); at >= shuts {
		return shuts
	}
	if !s.state.env.Budget.allows(f.weight, c.Slots.Quick()) {
		return now.Add(recheckEvery)
	}
	if shared != nil && !shared.acquire(f, c, need, s.queue.MostUrgent()) {
		return awaitsPermit
	}

	s.queue.Start(t)
	f.begun++
	a := &Attempt{
		Route: s.state.name, index: s.index, To: s.queue.Name(t.Recipient), ConnectorName: c.Name, Connector: c.Value.transport, At: at, staged: now, number: f.begun,
		recipient: t.Recipient, pooled: c, shared: shared, settings: c.Value.settings, probe: c.Value.breaker.IsOpen(),
		members: s.bundling.assemble(t, lowest, c.Room(at)),
	}
	f.register(a)
	cost := s.index.cost(a.members...)
	a.amount = c.Amount(cost)
	c.Start(at, cost, s.limited)
	if shared != nil {
		shared.Start(at, cost, shared.limited)
	}
	for l := range a.limiters {
		for _, limit := range l.Limits() {
			f.charge(a, limit, l.Amount(cost))
		}
	}
	if s.pool.rate != nil {
		s.pool.rate.Reserve(routeAt, 1, s.limited)
		f.charge(a, s.pool.rate, 1)
	}
	if destinationRate != nil {
		destinationRate.Reserve(at, 1, destinationAt >= now.Add(-maxLeadTime))
		f.charge(a, destinationRate, 1)
	}

	if a.probe {
		c.Value.breaker.ProbeStarted(now, failing(to))
	}
	if s.turns.severalRecipients && s.state.backoffs.hanging(to) && !c.Slots.Ramping() {
		f.markOverdue(a) // as its last one was
	}
	s.turns.endYielding()
	if start := at.Add(-f.leadTime()); start > now {
		setTimer(&f.timers, &a.timer, a, start)
	} else {
		f.proceed(a)
	}
	return now
}
