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

	// severalRecipients means that more than one recipient has had work at once, at some time under this owner: others may come again.
	severalRecipients bool
	// passedOver counts the turns that this Step has deferred or parked.
	passedOver int
	// accountHolds counts the times since the last success that a connector was held because many recipients in a row were throttled.
	accountHolds int
	// yielding are the recipients, or messages with none, that caused a hold of a connector. They wait until another has had a turn.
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
	if ts.accountHolds == 0 {
		return ts.queue.Next(lowest)
	}
	return ts.queue.Probe(lowest, queue.Probe[recipientState]{Newest: ts.accountHolds%2 == 1, Random: ts.state.env.Random.Uint32(), Failing: ts.state.backoffs.failingOrThrottled})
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
			nobodyElse = true
			if !ts.queue.HasParked() || !ts.hangingMayGo(nobodyElse) {
				return t, false
			}
			ts.queue.Unpark()
			continue
		}
		to := ts.queue.Recipient(t.Recipient)
		ts.severalRecipients = ts.severalRecipients || ts.queue.OthersWait(t.Recipient) || ts.flights.count > to.InFlight()
		if at := ts.readyAt(t, to); at > ts.tx.Now {
			ts.queue.Defer(t, at)
		} else if ts.severalRecipients && ts.state.backoffs.hanging(to) && !ts.hangingMayGo(nobodyElse) {
			ts.queue.Park(t)
		} else {
			return t, true
		}
	}
	return queue.Turn{}, false
}

// hangingMayGo reports whether a recipient that hangs may have a slot. Some slots are always kept for the others, and during a
// slow start, when there are few, all are unless nobody else waits.
func (ts *turns) hangingMayGo(nobodyElse bool) bool {
	load := ts.pool.Load(ts.tx.Now)
	return (nobodyElse || !load.Ramping) && (load.MayHang == 0 || load.MayHang < inFlightShare*(load.Ceiling-load.MayHang))
}

// readyAt returns when a recipient may take its turn; Never if that is for one of its requests, or another's turn, to decide.
func (ts *turns) readyAt(t queue.Turn, to *recipient) delayq.Instant {
	if slices.ContainsFunc(ts.yielding, func(y yielder) bool { return ts.settings.holdsRecipient(y.to) && ts.queue.IsNamed(t.Recipient, y.to) }) || ts.atInFlightShare(to) {
		return delayq.Never
	}
	at := ts.bundling.readyAt(t, to)
	if retryAt := ts.index.progress(t.Entry).RetryAt; retryAt != 0 {
		at = max(at, ts.tx.steady(retryAt))
	}
	if rate := ts.pool.destinationRate(t.Recipient); rate != nil {
		at = max(at, rate.Next(1).Add(-ts.flights.leadTime()))
	}
	return at
}

// atInFlightShare reports whether a recipient has all the slots that it may, so that one that hangs leaves some for the rest.
func (ts *turns) atInFlightShare(to *recipient) bool {
	if t := ts.state.backoffs.of(to); to.InFlight()-t.overdue >= t.allowance.Limit() {
		return true
	}
	if to.NameLen() == 0 || to.InFlight() == 0 || !ts.severalRecipients {
		return false
	}
	vacant := ts.pool.Load(ts.tx.Now).Vacant
	return ts.state.backoffs.hanging(to) || vacant > 0 && to.InFlight() >= inFlightShare*vacant
}

// endYielding gives those who were yielding their turns back.
func (ts *turns) endYielding() {
	for _, y := range ts.yielding {
		if id := ts.index.find(y.first); id != 0 && ts.index.at(id).phase == delayed {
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
	ts.state.backoffs.edit(ts.queue.Recipient(recipient)).allowance.SlowStart(until)
}
