package route

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// flights are a route's attempts, from being staged until their slots are freed.
type flights struct {
	begun     uint64
	count     int
	weight    int64
	unsettled map[slab.ID]*Attempt // by first member
	timers    delayq.Heap[*Attempt]
	awaiting  slab.Deque[*Attempt] // a commit
	launched  int

	// backlog means that messages have been waiting for a limit, so the pace may catch up.
	backlog bool
	// readying is how long attempts have lately taken from being staged to reaching the gate, and lastReply how long the last waited for its answer.
	readying, lastReply time.Duration
	lastFinished        delayq.Instant
}

// unanswered is how long requests have been out with none coming back.
func (f *flights) unanswered(now delayq.Instant) time.Duration {
	oldest := now
	for _, a := range f.unsettled {
		oldest = min(oldest, a.At)
	}
	return now.Sub(max(oldest, f.lastFinished))
}

// lead is how long before its time a request is staged, so that committing, loading, rendering and
// dialling cost none of the allowance. It is no longer, so that messages are chosen as late as can be.
func (f *flights) lead() time.Duration { return min(2*f.readying, maxLead) }

func (f *flights) awaitedCommit() delayq.Instant {
	if f.awaiting.Len() == 0 {
		return delayq.Never
	}
	return delayq.Instant((*f.awaiting.At(0)).commit)
}

// Unsettled is the number of requests that may yet be written, or await their answers.
func (r *Route) Unsettled() int { return len(r.flights.unsettled) }

// Busy reports whether a request is with a sender, or waits for a commit.
func (r *Route) Busy() bool { return r.flights.launched+r.flights.awaiting.Len() > 0 }

// LastReply is how long the route's last request waited for its answer.
func (r *Route) LastReply() time.Duration { return r.flights.lastReply }

// awaitsPermit is what stage returns for a request that waits its turn at a shared limit, which will have the route stepped.
const awaitsPermit = delayq.Never

// stage begins an attempt: it reserves a time, no earlier than at, in every limit, and takes a slot. It is launched once all
// that the next owner would need to know is committed: who is in its bundle, and what it spends of long windows.
// stage returns now, or when to try again if the request cannot be.
func (r *Route) stage(t queue.Turn, c *pooled, at delayq.Instant, lowest int) delayq.Instant {
	now, f, to := r.tx.Now, &r.flights, r.queue.Recipient(t.Recipient)
	routeAt, destinationRate := r.routeRateAt(), r.destinationRate(to.Name)
	destinationAt := delayq.Instant(0)
	if destinationRate != nil {
		destinationAt = destinationRate.Next(1)
	}
	members, shared := r.index.travelsWith(t.Entry), c.Value.shared
	need, sharedAt := r.needOf(members), delayq.Instant(0)
	if shared != nil {
		sharedAt = min(shared.Next(need), now.Add(f.lead())) // it permits nothing that is further off
	}
	at = max(at, routeAt, destinationAt, sharedAt)
	if shuts := r.tx.steady(r.window.shutsFor(r.priorityOf(members))); at >= shuts {
		return shuts
	}
	if !r.env.Budget.allows(f.weight, c.Slots.Quick()) {
		return now.Add(recheckEvery)
	}
	if shared != nil && !shared.acquire(r, c, need, r.queue.MostUrgent()) {
		return awaitsPermit
	}

	r.queue.Start(t)
	f.begun++
	a := &Attempt{
		Route: r, To: to.Name, ConnectorName: c.Name, Connector: c.Value.transport, At: at, staged: now, number: f.begun,
		recipient: t.Recipient, pooled: c, shared: shared, settings: c.Value.settings, probe: c.Value.breaker.IsOpen(),
		members: r.assemble(t, lowest, c.Room(at)),
	}
	r.board(a)
	cost := r.index.cost(a.members...)
	a.amount = c.Amount(cost)
	if c.Start(at, cost, f.backlog); shared != nil {
		shared.Start(at, cost, shared.backlog)
	}
	for l := range a.limiters {
		for _, limit := range l.Limits() {
			r.charge(a, limit, l.Amount(cost))
		}
	}
	if r.rate != nil {
		r.rate.Reserve(routeAt, 1, f.backlog)
		r.charge(a, r.rate, 1)
	}
	if destinationRate != nil {
		destinationRate.Reserve(at, 1, destinationAt >= now.Add(-maxLead))
		r.charge(a, destinationRate, 1)
	}

	if a.probe {
		c.Value.breaker.ProbeStarted(now, failing(to))
	}
	if r.turns.several && hanging(to) && !c.Slots.Ramping() {
		r.markOverdue(a) // as its last one was
	}
	r.endYielding()
	if start := at.Add(-f.lead()); start > now {
		setTimer(&f.timers, &a.timer, a, start)
	} else {
		r.proceed(a)
	}
	return now
}

// board puts an attempt's members in flight.
func (r *Route) board(a *Attempt) {
	f, first := &r.flights, a.members[0]
	b, bytes := r.index.bundle(first), int64(0)
	a.WebhookID = webhookID(r.index.at(first), b)
	a.deadline = min(a.At.Add(a.pooled.Value.cfg.Timeout()+gateSlack), r.tx.steady(r.window.shutsFor(r.priorityOf(a.members))))
	if b != nil && b.neverReceived {
		a.commit = r.tx.journal.Written()
	}
	if a.Bodies = a.oneBody[:0]; len(a.members) > 1 {
		a.Bodies = make([]bodies.Ref, 0, len(a.members))
	}
	for _, id := range a.members {
		r.move(id, sending)
		body := r.index.at(id).body()
		if body.Side == journal.Own {
			a.commit = max(a.commit, body.Seq)
		}
		a.Bodies, bytes = append(a.Bodies, body), bytes+int64(body.Size)
	}
	a.weight = r.env.Budget.weight(bytes)
	r.env.Budget.add(a.weight)
	if f.unsettled == nil {
		f.unsettled = map[slab.ID]*Attempt{}
	}
	f.unsettled[first], f.count, f.weight = a, f.count+1, f.weight+a.weight
}

func (r *Route) charge(a *Attempt, limit *pacer.Limit, amount int64) {
	charge := limit.Charge(amount, a.deadline)
	if a.charges, a.Limited = append(a.charges, charge), true; charge.Granted() {
		a.commit = r.tx.journal.Written()
	}
}

// Wrote stamps an attempt in its limits, as written at that instant; or with 0 refunds it. Only the first call counts.
func (r *Route) Wrote(a *Attempt, at delayq.Instant) {
	if at != 0 {
		a.pooled.Value.sent.add(r.tx.Now, a.amount)
		a.pooled.Value.sentLastHour.Add(r.age(), a.amount)
	}
	for _, charge := range a.charges {
		charge.Settle(at)
	}
	if len(a.charges) > 0 {
		for l := range a.limiters {
			l.Changed()
		}
		r.queue.Wake(a.recipient)
	}
	a.charges, a.amount = nil, 0
}

// stepFlights moves on the attempts whose commit or time has come.
func (r *Route) stepFlights() {
	f := &r.flights
	for f.awaitedCommit() <= delayq.Instant(r.tx.journal.Committed()) {
		r.proceed(f.awaiting.Pop())
	}
	for a, ok := f.timers.Pop(r.tx.Now); ok; a, ok = f.timers.Pop(r.tx.Now) {
		switch a.timer = 0; {
		case !a.launched:
			a.staged = r.tx.Now
			r.proceed(a)
		case r.turns.several || a.pooled.Value.succeededSince(a.number) || a.inSlowStart():
			r.markOverdue(a)
		default: // the connector itself may hang, and more requests would not help
			setTimer(&f.timers, &a.timer, a, r.tx.Now.Add(recheckEvery))
		}
	}
}

// proceed takes an attempt's next step that needs a commit, or has it wait for that.
func (r *Route) proceed(a *Attempt) {
	f := &r.flights
	switch {
	case a.commit > r.tx.journal.Committed():
		f.awaiting.Push(a)
	case a.released:
		r.free(a)
	case a.settled:
		r.release(a)
	default:
		if a.launched = true; !a.overdue {
			setTimer(&f.timers, &a.timer, a, max(a.At, r.tx.Now).Add(a.pooled.Slots.OverdueAfter()))
		}
		f.launched++
		r.env.Launch(a)
	}
}

func (r *Route) markOverdue(a *Attempt) {
	a.overdue = true
	for l := range a.limiters {
		l.Overdue()
	}
	if a.To != "" {
		troubleOf(r.queue.Recipient(a.recipient)).overdue++
	}
}

// release has a settled attempt's slot freed once all that has been written so far is committed.
func (r *Route) release(a *Attempt) {
	a.released, a.commit = true, r.tx.journal.Written()
	if slots := &a.pooled.Slots; r.rules.ordered || slots.Vacant() < slots.InFlight() || a.shared != nil && a.shared.Slots.Vacant() < a.shared.Slots.InFlight() {
		r.tx.journal.Hurry() // the next request may be waiting for this slot
	}
	r.flights.awaiting.Push(a)
}

func (r *Route) free(a *Attempt) {
	r.flights.count, r.flights.weight = r.flights.count-1, r.flights.weight-a.weight
	r.env.Budget.add(-a.weight)
	for l := range a.limiters {
		l.Release(a.overdue)
	}
	if a.overdue && a.To != "" {
		troubleOf(r.queue.Recipient(a.recipient)).overdue--
	}
	r.queue.Finished(a.recipient)
}

// takeBack settles an attempt as not sent, unless it has passed its gate.
func (r *Route) takeBack(a *Attempt) bool {
	if !a.gate.CompareAndSwap(gateOpen, gateRevoked) {
		return false
	}
	waitedForItsTime := a.timer != 0 && !a.launched
	if r.settle(a, Result{Outcome: connector.Outcome{Kind: connector.NotSent}}); waitedForItsTime {
		r.release(a)
	}
	return true
}

// Revoke takes back the attempts that have not passed their gates.
func (r *Route) Revoke() { r.revokeIf(func(*Attempt) bool { return true }) }

func (r *Route) revokeOn(c *pooled) { r.revokeIf(func(a *Attempt) bool { return a.pooled == c }) }

func (r *Route) revokeIf(chosen func(*Attempt) bool) {
	open := slices.DeleteFunc(slices.Collect(maps.Values(r.flights.unsettled)), func(a *Attempt) bool {
		return !chosen(a) || a.gate.Load() != gateOpen
	})
	slices.SortFunc(open, func(a, b *Attempt) int { return cmp.Compare(b.number, a.number) }) // each goes to the front
	for _, a := range open {
		r.takeBack(a)
	}
}
