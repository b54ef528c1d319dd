package route

import (
	"slices"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// turns is what the route knows of whose turn it is, beyond the queue.
type turns struct {
	tx       *Tx
	settings *settings
	index    *index
	queue    *queue.Queue[recipientState]
	state    *state
	backlog  *backlog
	flights  *flights
	pool     *pool
	bundling *bundling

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

// inTurn is the queue's own choice. But the run of throttled recipients may be those at the front, so the
// requests that test for a limit of the account's are chosen as probes are.
func (ts *turns) inTurn(lowest int) (queue.Turn, bool) {
	if ts.tests == 0 {
		return ts.queue.Next(lowest)
	}
	return ts.queue.Probe(lowest, queue.Probe[recipientState]{Newest: ts.tests%2 == 1, Random: ts.state.env.Random.Uint32(), Failing: ts.state.troubles.failingOrThrottled})
}

// next returns the first turn, of those that next gives, that may be taken now. The others are deferred or parked.
func (ts *turns) next(next func() (queue.Turn, bool)) (queue.Turn, bool) {
	nobodyElse := false
	if ts.queue.HasParked() && ts.hangingMayGo(nobodyElse) {
		ts.queue.Unpark()
	}
	for ; ts.passedOver < stepTurns; ts.passedOver++ {
		t, ok := next()
		if !ok {
			if nobodyElse = true; !ts.queue.HasParked() || !ts.hangingMayGo(nobodyElse) {
				return t, false
			}
			ts.queue.Unpark()
			continue
		}
		to := ts.queue.Recipient(t.Recipient)
		ts.several = ts.several || ts.queue.OthersWait(t.Recipient) || ts.flights.count > to.InFlight()
		if at := ts.readyAt(t, to); at > ts.tx.Now {
			ts.queue.Defer(t, at)
		} else if ts.several && ts.state.troubles.hanging(to) && !ts.hangingMayGo(nobodyElse) {
			ts.queue.Park(t)
		} else {
			return t, true
		}
	}
	return queue.Turn{}, false
}

// hangingMayGo keeps slots for the rest where more recipients hang than there are slots, and during a slow start, when there are few.
func (ts *turns) hangingMayGo(nobodyElse bool) bool {
	load := ts.pool.Load(ts.tx.Now)
	return (nobodyElse || !load.Ramping) && (load.MayHang == 0 || load.MayHang < inFlightShare*(load.Ceiling-load.MayHang))
}

// readyAt returns when a recipient may take its turn; Never if that is for one of its requests, or another's turn, to decide.
func (ts *turns) readyAt(t queue.Turn, to *recipient) delayq.Instant {
	if slices.ContainsFunc(ts.yielding, func(y yielder) bool { return ts.settings.isParty(y.to) && ts.queue.IsNamed(t.Recipient, y.to) }) || ts.atInFlightShare(to) {
		return delayq.Never
	}
	at := ts.bundling.readyAt(t, to)
	if retryAt := ts.index.progress(t.Entry).RetryAt; retryAt != 0 {
		at = max(at, ts.tx.steady(retryAt))
	}
	if rate := ts.pool.destinationRate(t.Recipient); rate != nil {
		at = max(at, rate.Next(1).Add(-ts.flights.lead()))
	}
	return at
}

// atInFlightShare reports whether a recipient has all the slots that it may, so that one that hangs leaves some for the rest.
func (ts *turns) atInFlightShare(to *recipient) bool {
	if t := ts.state.troubles.of(to); to.InFlight()-t.overdue >= t.allowance.Limit() {
		return true
	}
	if to.NameLen() == 0 || to.InFlight() == 0 || !ts.several {
		return false
	}
	vacant := ts.pool.Load(ts.tx.Now).Vacant
	return ts.state.troubles.hanging(to) || vacant > 0 && to.InFlight() >= inFlightShare*vacant
}

// endYielding gives those who were yielding their turns back.
func (ts *turns) endYielding() {
	for _, y := range ts.yielding {
		if id := ts.index.find(y.first); id != 0 && ts.index.at(id).place == delayed {
			ts.backlog.place(ts.index.travelsWith(id), queue.Front)
		}
		if recipient := ts.queue.Find(y.to); recipient != 0 {
			ts.queue.Wake(recipient)
		}
	}
	ts.yielding = nil
}

func (ts *turns) hold(a *Attempt, until delayq.Instant) {
	ts.holdUntil(a.recipient, until)
	ts.state.emit(&event.Hold{To: a.To, Until: ts.queue.HeldUntil(a.recipient)})
	ts.flights.revokeIf(func(other *Attempt) bool { return other.recipient == a.recipient })
}

func (ts *turns) holdUntil(recipient slab.ID, until delayq.Instant) {
	ts.queue.Hold(recipient, until)
	ts.state.troubles.edit(ts.queue.Recipient(recipient)).allowance.SlowStart(until)
}
