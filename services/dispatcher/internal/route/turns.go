package route

import (
	"slices"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

type recipient = queue.Recipient[recipientState]

// recipientState is what the route keeps for each recipient.
type recipientState struct {
	bytes   int64    // of its queued messages, as bundled
	trouble *trouble // since its last success; nil for none
	// failed says that a request has, since then, and hung that the last one was overdue first. They stand apart from
	// trouble, as in an outage they hold for every recipient.
	failed, hung bool
}

// trouble is not kept for messages with no `to`, which have nothing in common.
type trouble struct {
	overdue   int // counts its requests that are
	throttled throttledParty
	// allowance outlasts a success, as does overdue.
	allowance pacer.Allowance
}

func (r *Route) recipientOf(id slab.ID) *recipient {
	return r.queue.Recipient(r.index.at(id).Recipient)
}

func troubleOf(to *recipient) *trouble {
	if to.State.trouble == nil {
		to.State.trouble = new(trouble)
	}
	return to.State.trouble
}

func failing(to *recipient) bool { return to.State.failed }

func troubled(to *recipient) bool {
	return failing(to) || to.State.trouble != nil && to.State.trouble.throttled.last != 0
}

func hanging(to *recipient) bool {
	t := to.State.trouble
	return to.State.hung || t != nil && t.overdue > 0
}

// turns is what the route knows of whose turn it is, beyond the queue.
type turns struct {
	// several means that more than one recipient has had work at once, at some time under this owner: others may come again.
	several bool
	// passedOver counts the turns that this Step has deferred or parked.
	passedOver int
	// tests counts the holds for which a run of throttled recipients was taken to show a limit of the account's, since the last success.
	tests int
	// yielding are those who caused a hold, and wait for another to go first.
	yielding []yielder
}

type yielder struct {
	to     string
	first  event.Key
	urgent bool
}

// newMessageFor tells open breakers of a message that would make a good probe.
func (r *Route) newMessageFor(recipient slab.ID) {
	for _, c := range r.pool.unwell {
		if !failing(r.queue.Recipient(recipient)) {
			c.Value.breaker.Promise()
		}
	}
}

// inTurn is the queue's own choice. But the run of throttled recipients may be those at the front, so the
// requests that test for a limit of the account's are chosen as probes are.
func (r *Route) inTurn(lowest int) (queue.Turn, bool) {
	if r.turns.tests == 0 {
		return r.queue.Next(lowest)
	}
	return r.queue.Probe(lowest, queue.Probe[recipientState]{Newest: r.turns.tests%2 == 1, Random: r.env.Random.Uint32(), Failing: troubled})
}

// nextTurn returns the first turn, of those that next gives, that may be taken now. The others are deferred or parked.
func (r *Route) nextTurn(next func() (queue.Turn, bool)) (queue.Turn, bool) {
	nobodyElse := false
	if r.queue.HasParked() && r.hangingMayGo(nobodyElse) {
		r.queue.Unpark()
	}
	for ; r.turns.passedOver < stepTurns; r.turns.passedOver++ {
		t, ok := next()
		if !ok {
			if nobodyElse = true; !r.queue.HasParked() || !r.hangingMayGo(nobodyElse) {
				return t, false
			}
			r.queue.Unpark()
			continue
		}
		to := r.queue.Recipient(t.Recipient)
		r.turns.several = r.turns.several || r.queue.OthersWait(t.Recipient) || r.flights.count > to.InFlight()
		if at := r.readyAt(t, to); at > r.tx.Now {
			r.queue.Defer(t, at)
		} else if r.turns.several && hanging(to) && !r.hangingMayGo(nobodyElse) {
			r.queue.Park(t)
		} else {
			return t, true
		}
	}
	return queue.Turn{}, false
}

// hangingMayGo keeps slots for the rest where more recipients hang than there are slots, and during a slow start, when there are few.
func (r *Route) hangingMayGo(nobodyElse bool) bool {
	load := r.pool.Load(r.tx.Now)
	return (nobodyElse || !load.Ramping) && (load.MayHang == 0 || load.MayHang < inFlightShare*(load.Ceiling-load.MayHang))
}

// readyAt returns when a recipient may take its turn; Never if that is for one of its requests, or another's turn, to decide.
func (r *Route) readyAt(t queue.Turn, to *recipient) delayq.Instant {
	if r.isParty(to.Name) && slices.ContainsFunc(r.turns.yielding, func(y yielder) bool { return y.to == to.Name }) || r.atInFlightShare(to) {
		return delayq.Never
	}
	at := r.bundleReadyAt(t, to)
	if retryAt := r.index.progress(t.Entry).RetryAt; retryAt != 0 {
		at = max(at, r.tx.steady(retryAt))
	}
	if rate := r.destinationRate(to.Name); rate != nil {
		at = max(at, rate.Next(1).Add(-r.flights.lead()))
	}
	return at
}

// atInFlightShare reports whether a recipient has all the slots that it may, so that one that hangs leaves some for the rest.
func (r *Route) atInFlightShare(to *recipient) bool {
	if t := to.State.trouble; t != nil && to.InFlight()-t.overdue >= t.allowance.Limit() {
		return true
	}
	if to.Name == "" || to.InFlight() == 0 || !r.turns.several {
		return false
	}
	vacant := r.pool.Load(r.tx.Now).Vacant
	return hanging(to) || vacant > 0 && to.InFlight() >= inFlightShare*vacant
}

func (r *Route) destinationRate(to string) *pacer.Limit {
	if r.cfg.DestinationRate.IsZero() {
		return nil
	}
	return r.limits.Get(r.tx.Now, event.Limit{Scope: event.DestinationRate, Name: to}, delayq.Rate(r.cfg.DestinationRate))
}

// isParty reports whether a throttle concerns a message's whole recipient. With no `to` and no order, it concerns the message alone.
func (r *Route) isParty(to string) bool { return to != "" || r.rules.ordered }

// endYielding gives those who were yielding their turns back.
func (r *Route) endYielding() {
	for _, y := range r.turns.yielding {
		if id := r.index.find(y.first); id != 0 && r.index.at(id).place == delayed {
			r.place(r.index.travelsWith(id), queue.Front)
		}
		if recipient := r.queue.Find(y.to); recipient != 0 {
			r.queue.Wake(recipient)
		}
	}
	r.turns.yielding = nil
}
