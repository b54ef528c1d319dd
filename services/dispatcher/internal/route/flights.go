package route

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// flights are a route's attempts, from being staged until their slots are freed.
type flights struct {
	tx       *Tx
	settings *settings
	index    *index
	queue    *queue.Queue[recipientState]
	state    *state
	backlog  *backlog

	begun       uint64
	count       int
	weight      int64
	outstanding map[slab.ID]*Attempt // by first member
	timers      delayq.Heap[*Attempt]
	awaiting    slab.Deque[*Attempt] // a commit
	launched    int

	// prepareTime is how long attempts have lately taken from being staged to reaching the gate, and lastReply how long the last waited for its answer.
	prepareTime, lastReply time.Duration
	lastFinished           delayq.Instant
}

// unanswered is how long requests have been out with none coming back.
func (f *flights) unanswered(now delayq.Instant) time.Duration {
	oldest := now
	for _, a := range f.outstanding {
		oldest = min(oldest, a.At)
	}
	return now.Sub(max(oldest, f.lastFinished))
}

// leadTime is how long before its time a request is staged, so that committing, loading, rendering and
// dialling cost none of the allowance. It is no longer, so that messages are chosen as late as can be.
func (f *flights) leadTime() time.Duration { return min(2*f.prepareTime, maxLeadTime) }

func (f *flights) awaitedCommit() delayq.Instant {
	if f.awaiting.Len() == 0 {
		return delayq.Never
	}
	return delayq.Instant((*f.awaiting.At(0)).commit)
}

// register adds a new attempt, and marks its members as being sent.
func (f *flights) register(a *Attempt) {
	first := a.members[0]
	b, bytes := f.index.bundle(first), int64(0)
	m := f.index.at(first)
	a.WebhookID = event.WebhookID(m.key, m.accepted, b.numberOrZero())
	a.deadline = min(a.At.Add(a.pooled.Value.cfg.Timeout()+gateSlack), f.tx.steady(f.settings.window.shutsFor(f.index.priorityOf(a.members))))
	if b != nil && b.neverReceived {
		a.commit = f.tx.journal.Written()
	}
	a.Bodies = a.oneBody[:0]
	if len(a.members) > 1 {
		a.Bodies = make([]bodies.Ref, 0, len(a.members))
	}
	for _, id := range a.members {
		f.backlog.move(id, sending)
		body := f.index.at(id).body()
		if body.Side == journal.Own {
			a.commit = max(a.commit, body.Seq)
		}
		a.Bodies, bytes = append(a.Bodies, body), bytes+int64(body.Size)
	}
	a.weight = f.state.env.Budget.weight(bytes)
	f.state.env.Budget.add(a.weight)
	if f.outstanding == nil {
		f.outstanding = map[slab.ID]*Attempt{}
	}
	f.outstanding[first], f.count, f.weight = a, f.count+1, f.weight+a.weight
}

func (f *flights) charge(a *Attempt, limit *pacer.Limit, amount int64) {
	charge := limit.Charge(amount, a.deadline)
	a.charges, a.Limited = append(a.charges, charge), true
	if charge.Granted() {
		a.commit = f.tx.journal.Written()
	}
}

// wrote stamps an attempt in its limits, as written at that instant; or with 0 refunds it. Only the first call counts.
func (f *flights) wrote(a *Attempt, at delayq.Instant) {
	if at != 0 {
		a.pooled.Value.sent.add(f.tx.Now, a.amount)
		a.pooled.Value.sentLastHour.Add(f.state.age(), a.amount)
	}
	for _, charge := range a.charges {
		charge.Settle(at)
	}
	if len(a.charges) > 0 {
		for l := range a.limiters {
			l.Changed()
		}
		f.queue.Wake(a.recipient)
	}
	a.charges, a.amount = nil, 0
}

// step moves on the attempts whose commit or time has come.
func (f *flights) step(severalRecipients bool) {
	for f.awaitedCommit() <= delayq.Instant(f.tx.journal.Committed()) {
		f.proceed(f.awaiting.Pop())
	}
	for a, ok := f.timers.Pop(f.tx.Now); ok; a, ok = f.timers.Pop(f.tx.Now) {
		a.timer = 0
		switch {
		case !a.launched:
			a.staged = f.tx.Now
			f.proceed(a)
		case severalRecipients:
			f.markOverdue(a)
			f.endProbe(a) // its recipient may be what hangs, so the next probe need not wait for it
		case a.pooled.Value.succeededSince(a.number) || a.inSlowStart():
			f.markOverdue(a)
		default: // the connector itself may hang, and more requests would not help
			setTimer(&f.timers, &a.timer, a, f.tx.Now.Add(recheckEvery))
		}
	}
}

// proceed takes an attempt's next step that needs a commit, or has it wait for that.
func (f *flights) proceed(a *Attempt) {
	switch {
	case a.commit > f.tx.journal.Committed():
		f.awaiting.Push(a)
	case a.released:
		f.free(a)
	case a.completed:
		f.release(a)
	default:
		a.launched = true
		if !a.overdue {
			setTimer(&f.timers, &a.timer, a, max(a.At, f.tx.Now).Add(a.pooled.Slots.OverdueAfter(a.probe)))
		}
		f.launched++
		f.state.env.Launch(a)
	}
}

func (f *flights) markOverdue(a *Attempt) {
	a.overdue = true
	for l := range a.limiters {
		l.Overdue()
	}
	if a.To != "" {
		f.state.backoffs.edit(f.queue.Recipient(a.recipient)).overdue++
	}
}

// finished notes that an attempt's sender is done with it.
func (f *flights) finished(a *Attempt, res *Result) {
	f.launched--
	f.lastFinished = f.tx.Now
	if res.Ready != 0 {
		f.prepareTime += (min(res.Ready.Sub(a.staged), maxLeadTime) - f.prepareTime) / 8
	}
	if res.Wrote != 0 {
		f.lastReply = f.tx.Now.Sub(res.Wrote)
	}
}

// complete ends an attempt that was written at that instant, or with 0 never. The caller then decides what becomes of its members.
func (f *flights) complete(a *Attempt, wrote delayq.Instant) {
	a.completed = true
	delete(f.outstanding, a.members[0])
	setTimer(&f.timers, &a.timer, a, delayq.Never)
	f.wrote(a, wrote)
	f.endProbe(a)
}

func (f *flights) endProbe(a *Attempt) {
	if a.probe {
		a.probe = false
		a.pooled.Value.breaker.ProbeEnded(f.tx.Now)
	}
}

// release has a completed attempt's slot freed once all that has been written so far is committed.
func (f *flights) release(a *Attempt) {
	a.released, a.commit = true, f.tx.journal.Written()
	if slots := &a.pooled.Slots; f.settings.rules.ordered || slots.Vacant() < slots.InFlight() || a.shared != nil && a.shared.Slots.Vacant() < a.shared.Slots.InFlight() {
		f.tx.journal.CommitNow() // the next request may be waiting for this slot
	}
	f.awaiting.Push(a)
}

func (f *flights) free(a *Attempt) {
	f.count, f.weight = f.count-1, f.weight-a.weight
	f.state.env.Budget.add(-a.weight)
	for l := range a.limiters {
		l.Release(a.overdue)
	}
	if a.overdue && a.To != "" {
		f.state.backoffs.edit(f.queue.Recipient(a.recipient)).overdue--
	}
	f.queue.Finished(a.recipient)
}

// revoke completes an attempt as not sent, unless it has passed its gate.
func (f *flights) revoke(a *Attempt) bool {
	if !a.gate.CompareAndSwap(gateOpen, gateRevoked) {
		return false
	}
	waitedForItsTime := a.timer != 0 && !a.launched
	f.complete(a, 0)
	f.backlog.place(a.members, queue.Front)
	if waitedForItsTime {
		f.release(a)
	}
	return true
}

// revokeAll revokes the attempts that have not passed their gates.
func (f *flights) revokeAll() { f.revokeIf(func(*Attempt) bool { return true }) }

func (f *flights) revokeOn(c *pooled) { f.revokeIf(func(a *Attempt) bool { return a.pooled == c }) }

func (f *flights) revokeIf(chosen func(*Attempt) bool) {
	open := slices.DeleteFunc(slices.Collect(maps.Values(f.outstanding)), func(a *Attempt) bool {
		return !chosen(a) || a.gate.Load() != gateOpen
	})
	slices.SortFunc(open, func(a, b *Attempt) int { return cmp.Compare(b.number, a.number) }) // each goes to the front
	for _, a := range open {
		f.revoke(a)
	}
}

// endUnwanted ends what is unwanted of members, wherever they are, unless they have been written. It reports whether it did.
func (f *flights) endUnwanted(members []slab.ID) bool {
	switch {
	case !f.backlog.hasUnwanted(members):
		return false
	case f.index.at(members[0]).phase == sending:
		return f.revoke(f.outstanding[members[0]])
	}
	f.backlog.unbundle(members)
	return true
}
