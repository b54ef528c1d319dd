package route

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/breaker"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// Result is what became of an attempt.
type Result struct {
	connector.Outcome
	// Ready is when it reached its gate, and Wrote when it was on the wire; 0 if it never did or was.
	Ready, Wrote delayq.Instant
	// IDs are its messages' ids, which only their bodies hold.
	IDs []string
}

// Finish takes the result of a launched attempt.
func (r *Route) Finish(a *Attempt, res Result) {
	f := &r.flights
	if f.launched--; res.Ready != 0 {
		f.readying += (min(res.Ready.Sub(a.staged), maxLead) - f.readying) / 8
	}
	if f.lastFinished = r.tx.Now; res.Wrote != 0 {
		f.lastReply = r.tx.Now.Sub(res.Wrote)
	}
	for i := 0; i < len(a.members) && !a.settled && len(r.jobs.pending) > 0; i++ {
		r.applyJobs(a.members[i]) // which may take back one that was never written
	}
	if !a.settled {
		r.settle(a, res)
	}
	r.release(a)
}

func (r *Route) settle(a *Attempt, res Result) {
	members := a.members
	a.settled = true
	delete(r.flights.unsettled, members[0])
	setTimer(&r.flights.timers, &a.timer, a, delayq.Never)
	if r.Wrote(a, res.Wrote); a.probe {
		a.pooled.Value.breaker.ProbeEnded(r.tx.Now)
	}
	switch p := r.index.progress(members[0]); res.Kind {
	case connector.NotSent:
		r.place(members, queue.Front)
	case connector.Again:
		r.emit(r.requestReport(request{a, &res, wire.OutcomeRetry}, p.Attempts, ""))
		r.place(members, queue.Front)
	case connector.Oversize:
		r.split(members, false, members[:res.Fits])
	case connector.Delivered:
		r.delivered.add(r.tx.Now, int64(len(members)))
		r.lastHour.delivered.Add(r.age(), int64(len(members)))
		r.endAs(members, &event.Ended{State: event.Delivered, At: r.tx.Wall, Attempts: p.Attempts + 1, Failure: p.Failure}, &request{a, &res, wire.OutcomeDelivered})
		r.succeeded(a, res)
	default:
		r.notDelivered(a, res)
	}
	if res.Wrote != 0 && res.Kind != connector.Throttled && a.current() {
		r.heedAllowance(a, res)
	}
}

// current reports whether an attempt's connector is as it was. If it has been edited or removed, the answer says nothing of it.
func (a *Attempt) current() bool { return a.settings == a.pooled.Value.settings }

// succeeded follows a delivery, for the route, the recipient and the connector.
func (r *Route) succeeded(a *Attempt, res Result) {
	now, c := r.tx.Now, a.pooled
	r.outage.succeeded()
	r.turns.tests = 0
	to := &r.queue.Recipient(a.recipient).State
	if to.failed, to.hung = false, false; to.trouble != nil {
		to.trouble.allowance.Succeeded(res.Wrote, c.Slots.Limit())
		if *to.trouble = (trouble{overdue: to.trouble.overdue, allowance: to.trouble.allowance}); *to.trouble == (trouble{}) {
			to.trouble = nil
		}
	}
	if !a.current() {
		return
	}
	state := &c.Value
	state.lastGood = max(state.lastGood, a.number)
	if now >= c.HeldUntil() && !state.disabled { // else it was in flight when that began
		state.throttling, state.lastFailure = throttling{}, nil
	}
	for l := range a.limiters {
		l.Succeeded(res.Wrote, now.Sub(res.Wrote))
	}
	wasClosed := state.breaker.State(now) == breaker.Closed
	if outage := state.breaker.Succeeded(now); outage >= longOutage {
		c.SlowStart(now)
		r.beginJob(event.Job{Action: event.Retry, Connector: c.Name, FailedSince: r.tx.Wall.Add(-outage)}, "")
	}
	if !wasClosed {
		r.syncHealth(c)
	}
}

// verdict is what a request that did not succeed means for its messages.
type verdict struct {
	outcome wire.Outcome
	// spent says that an attempt was, and final, if set, why there is to be no other.
	spent bool
	final string
	wait  time.Duration
	// yields means that somebody else is to go first.
	yields bool
}

func (r *Route) notDelivered(a *Attempt, res Result) {
	failure := &event.Failure{At: r.tx.Wall, Connector: a.ConnectorName, Status: res.Status, Answer: res.Detail}
	v, members := r.judge(a, res, failure), a.members
	p, failure := r.index.progress(members[0]), r.keptFailure(failure, len(members))
	next := &event.Attempted{Keys: r.keysOf(members), Attempts: p.Attempts, FailedBy: p.FailedBy, Failure: failure}
	if b := r.index.bundle(members[0]); b != nil && res.Kind == connector.Retry && res.Wrote != 0 {
		b.neverReceived = false
	}
	// Each half of a bundle has its last attempt again, so that only the message that is to blame dies.
	halve := v.final != "" && len(members) > 1
	if v.spent && !halve {
		next.Attempts, next.FailedBy = p.Attempts+1, withName(p.FailedBy, a.ConnectorName)
	}
	if v.wait > 0 {
		next.RetryAt = r.tx.Wall.Add(v.wait)
	}

	if v.yields {
		r.turns.yielding = append(r.turns.yielding, yielder{a.To, next.Keys[0], r.priorityOf(members) == wire.PriorityUrgent})
	}

	wait := func(outcome wire.Outcome) {
		r.emit(next, r.requestReport(request{a, &res, outcome}, next.Attempts, ""))
	}
	end := func(state event.State, reason string) {
		r.endAs(members, &event.Ended{State: state, At: r.tx.Wall, Attempts: next.Attempts, Failure: failure, Reason: reason}, &request{a, &res, state.Outcome()})
	}
	switch cancelled := !slices.ContainsFunc(members, func(id slab.ID) bool { return !r.index.progress(id).Cancelling }); {
	case cancelled:
		end(event.Cancelled, "")
	case halve:
		wait(wire.OutcomeRetry)
		r.split(members, true, members[:len(members)/2], members[len(members)/2:])
	case v.final != "":
		end(event.Dead, v.final)
	case v.yields && !r.isParty(a.To) && !r.hasUnwanted(members):
		wait(v.outcome)
		r.setAside(members, delayed, delayq.Never)
	default:
		wait(v.outcome)
		r.place(members, queue.Front)
	}
}

// judge applies the failure rules to the connector and the recipient, and returns what follows for the messages.
func (r *Route) judge(a *Attempt, res Result, failure *event.Failure) verdict {
	written, c := res.Wrote != 0, &a.pooled.Value
	if res.Kind == connector.Dead && !written {
		return verdict{outcome: wire.OutcomeDead, final: "it cannot be sent: " + res.Detail}
	}
	r.outage.failed(failure)
	if a.current() {
		if c.lastFailure == nil {
			c.failingSince = failure.At
		}
		c.lastFailure = failure
		defer r.syncHealth(a.pooled)
	} else {
		c = new(connectorState) // what is concluded of it is thrown away
	}
	switch {
	case res.Kind == connector.Disable:
		c.disabled = true
	case res.Kind == connector.Throttled && (res.Status < http.StatusInternalServerError || r.excuse(a)):
		return r.throttled(a, res)
	case !written, res.Kind == connector.Fault && r.excuse(a):
		if c.breaker.Trip(r.tx.Now); written && a.To != "" {
			r.queue.Recipient(a.recipient).State.failed = true // so that probes try another
		}
	default:
		return r.blame(a, res, c)
	}
	return verdict{outcome: wire.OutcomeRetry}
}

// excuse reports whether an answer that points at the connector is to be believed. It is not if the same message drew
// one before, and the connector has succeeded since: then the message is the likelier cause.
func (r *Route) excuse(a *Attempt) bool {
	p := r.index.editProgress(a.members[0])
	last := p.excused
	p.excused = r.flights.begun
	return !a.pooled.Value.succeededSince(last)
}

// blame follows a request that spends an attempt.
func (r *Route) blame(a *Attempt, res Result, c *connectorState) verdict {
	first := a.members[0]
	p, b := r.index.progress(first), r.index.bundle(first)
	if p.Attempts == 0 && (b == nil || !b.half) && (res.Kind == connector.Retry || res.Kind == connector.Dead) {
		c.breaker.Failed(r.tx.Now, a.To, r.queue.OthersWait(a.recipient))
	}
	if a.To != "" {
		t := &r.queue.Recipient(a.recipient).State
		t.failed, t.hung = true, r.tx.Now.Sub(res.Wrote) >= a.pooled.Slots.OverdueAfter()
	}
	switch {
	case res.Kind == connector.Dead:
		return verdict{outcome: wire.OutcomeDead, spent: true, final: "the receiver refused it"}
	case p.Attempts >= len(r.delays):
		return verdict{outcome: wire.OutcomeDead, spent: true, final: fmt.Sprintf("attempt %d failed, and it was the last", p.Attempts+1)}
	case r.skipsDelay(a, p.FailedBy):
		return verdict{outcome: wire.OutcomeRetry, spent: true}
	}
	delay := r.delays[p.Attempts]
	delay += time.Duration(r.env.Random.Int64N(int64(delay/jitterShare) + 1))
	return verdict{outcome: wire.OutcomeRetry, spent: true, wait: max(delay, res.Hold)}
}

// skipsDelay reports whether an urgent message goes again at once, by a connector that has not failed it. It does once for each.
func (r *Route) skipsDelay(a *Attempt, failedBefore string) bool {
	failedBy := withName(failedBefore, a.ConnectorName)
	if r.priorityOf(a.members) != wire.PriorityUrgent || failedBy == failedBefore {
		return false
	}
	other, _ := r.otherConnector(a.members, failedBy)
	return other != nil
}

// withName adds a name to a list with commas, unless it is there.
func withName(list, name string) string {
	if slices.Contains(strings.Split(list, ","), name) {
		return list
	}
	return strings.TrimPrefix(list+","+name, ",")
}

// split dissolves a bundle that the receiver did not take, and queues its leading parts as new ones, and any rest loose.
func (r *Route) split(members []slab.ID, halves bool, parts ...[]slab.ID) {
	r.bind(members, 0)
	for _, id := range slices.Backward(members[len(slices.Concat(parts...)):]) {
		r.place([]slab.ID{id}, queue.Front)
	}
	for _, part := range slices.Backward(parts) {
		b := r.bind(part, r.tx.newBundle())
		b.neverReceived, b.half = true, halves
		r.place(b.members, queue.Front)
	}
}
