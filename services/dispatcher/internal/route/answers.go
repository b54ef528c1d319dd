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
	"github.com/sluice/sluice/services/dispatcher/internal/series"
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

// answers applies the failure rules to what became of each attempt.
type answers struct {
	tx       *Tx
	settings *settings
	index    *index
	queue    *queue.Queue[recipientState]
	state    *state
	reports  *reports
	backlog  *backlog
	flights  *flights
	pool     *pool
	jobs     *jobs
	turns    *turns
	outage   *outage

	delivered         gauge
	deliveredLastHour series.Counter
}

// take completes an attempt, and decides what becomes of its messages.
func (as *answers) take(a *Attempt, res Result) {
	members := a.members
	as.flights.complete(a, res.Wrote)
	switch p := as.index.progress(members[0]); res.Kind {
	case connector.NotSent:
		as.backlog.place(members, queue.Front)
	case connector.Again:
		as.state.emit(as.reports.ofRequest(request{a, &res, wire.OutcomeRetry}, p.Attempts, ""))
		as.backlog.place(members, queue.Front)
	case connector.Oversize:
		as.backlog.split(members, false, members[:res.Fits])
	case connector.Delivered:
		as.delivered.add(as.tx.Now, int64(len(members)))
		as.deliveredLastHour.Add(as.state.age(), int64(len(members)))
		as.backlog.endAs(members, &event.Ended{State: event.Delivered, At: as.tx.Wall, Attempts: p.Attempts + 1, Failure: as.index.failure(members[0])}, &request{a, &res, wire.OutcomeDelivered})
		as.succeeded(a, res)
	default:
		as.notDelivered(a, res)
	}
	if res.Wrote != 0 && res.Kind != connector.Throttled && a.current() {
		as.followRateLimitHeaders(a, res)
	}
}

// current reports whether an attempt's connector is as it was. If it has been edited or removed, the answer says nothing of it.
func (a *Attempt) current() bool { return a.settings == a.pooled.Value.settings }

// succeeded follows a delivery, for the route, the recipient and the connector.
func (as *answers) succeeded(a *Attempt, res Result) {
	now, c := as.tx.Now, a.pooled
	as.outage.succeeded()
	as.turns.accountHolds = 0
	as.state.backoffs.succeeded(as.queue.Recipient(a.recipient), res.Wrote, c.Slots.Limit())
	if !a.current() {
		return
	}
	state := &c.Value
	state.lastGood = max(state.lastGood, a.number)
	if now >= c.HeldUntil() && !state.disabled { // a request from before a hold or a disabling does not clear it
		state.throttling, state.lastFailure = throttling{}, nil
	}
	for l := range a.limiters {
		l.Succeeded(res.Wrote, now.Sub(res.Wrote))
	}
	wasClosed := state.breaker.State(now) == breaker.Closed
	if outage := state.breaker.Succeeded(now); outage >= longOutage {
		c.SlowStart(now)
		as.jobs.begin(event.Job{Action: event.Retry, Connector: c.Name, FailedSince: as.tx.Wall.Add(-outage)}, "")
	}
	if !wasClosed {
		as.pool.syncHealth(c)
	}
}

// decision is what a request that did not succeed means for its messages.
type decision struct {
	outcome wire.Outcome
	// spent means that the request counts as one of their attempts. final, if set, is why there is to be no retry.
	spent bool
	final string
	wait  time.Duration
	// yields means that they caused a hold of the connector, so another recipient goes first when it ends.
	yields bool
}

func (as *answers) notDelivered(a *Attempt, res Result) {
	failure := &event.Failure{At: as.tx.Wall, Connector: a.ConnectorName, Status: res.Status, Answer: res.Detail}
	v, members := as.applyFailureRules(a, res, failure), a.members
	p, failure := as.index.progress(members[0]), as.state.keptFailure(failure, len(members))
	next := &event.Attempted{Keys: as.index.keysOf(members), Attempts: p.Attempts, FailedBy: as.index.text(p.failedBy), Failure: failure}
	if b := as.index.bundle(members[0]); b != nil && (res.Kind == connector.Retry || res.TimedOut) && res.Wrote != 0 {
		b.neverReceived = false
	}
	// Each half of a bundle has its last attempt again, so that only the message that causes the failure dies.
	// But a rule makes a time-out dead so that nothing in the request is sent again.
	halve := v.final != "" && len(members) > 1 && (res.Kind != connector.Dead || !res.TimedOut)
	if v.spent && !halve {
		next.Attempts, next.FailedBy = p.Attempts+1, withName(next.FailedBy, a.ConnectorName)
	}
	if v.wait > 0 {
		next.RetryAt = as.tx.Wall.Add(v.wait)
	}

	if v.yields {
		as.turns.yielding = append(as.turns.yielding, yielder{a.To, next.Keys[0], as.index.priorityOf(members) == wire.PriorityUrgent})
	}

	wait := func(outcome wire.Outcome) {
		as.state.emit(next, as.reports.ofRequest(request{a, &res, outcome}, next.Attempts, ""))
	}
	end := func(state event.State, reason string) {
		as.backlog.endAs(members, &event.Ended{State: state, At: as.tx.Wall, Attempts: next.Attempts, Failure: failure, Reason: reason}, &request{a, &res, state.Outcome()})
	}
	cancelling := func(id slab.ID) bool { return as.index.progress(id).Cancelling }
	switch cancelled := !slices.ContainsFunc(members, func(id slab.ID) bool { return !cancelling(id) }); {
	case cancelled:
		end(event.Cancelled, "")
	case halve:
		wait(wire.OutcomeRetry)
		as.backlog.split(members, true, members[:len(members)/2], members[len(members)/2:])
	case v.final != "" && slices.ContainsFunc(members, cancelling): // a replay must not send those that were cancelled
		wait(wire.OutcomeRetry)
		as.state.bind(members, 0)
		for _, id := range members {
			if cancelling(id) {
				as.backlog.end([]slab.ID{id}, event.Cancelled, "")
			} else {
				as.backlog.end([]slab.ID{id}, event.Dead, v.final)
			}
		}
	case v.final != "":
		end(event.Dead, v.final)
	case v.yields && !as.settings.holdsRecipient(a.To) && !as.backlog.hasUnwanted(members):
		wait(v.outcome)
		as.backlog.setAside(members, delayed, delayq.Never)
	default:
		wait(v.outcome)
		as.backlog.place(members, queue.Front)
	}
}

// applyFailureRules updates the connector and the recipient after a failure, and returns what follows for the messages.
func (as *answers) applyFailureRules(a *Attempt, res Result, failure *event.Failure) decision {
	written, c := res.Wrote != 0, &a.pooled.Value
	if res.Kind == connector.Dead && !written {
		return decision{outcome: wire.OutcomeDead, final: "it cannot be sent: " + res.Detail}
	}
	as.outage.failed(failure)
	if a.current() {
		if c.lastFailure == nil {
			c.failingSince = failure.At
		}
		c.lastFailure = failure
		defer as.pool.syncHealth(a.pooled)
	} else {
		c = new(connectorState) // what is concluded of it is thrown away
	}
	switch {
	case res.Kind == connector.Disable:
		c.disabled = true
	case res.Kind == connector.Throttled && (res.Status < http.StatusInternalServerError || as.attributeToConnector(a)):
		return as.throttled(a, res)
	case !written, res.Kind == connector.Fault && as.attributeToConnector(a):
		c.breaker.Trip(as.tx.Now)
		if written && a.To != "" {
			as.queue.Recipient(a.recipient).State.failed = true // so that probes try another
		}
	default:
		return as.spendAttempt(a, res, c)
	}
	return decision{outcome: wire.OutcomeRetry}
}

// attributeToConnector notes an answer that points at the connector, and reports whether to believe it. It is not believed if
// the same message got one before, and the connector has succeeded since: then the message is the likelier cause.
func (as *answers) attributeToConnector(a *Attempt) bool {
	p := as.index.editProgress(a.members[0])
	last := p.lastConnectorFault
	p.lastConnectorFault = as.flights.begun
	return !a.pooled.Value.succeededSince(last)
}

// spendAttempt handles a failure that counts against the message: it tells the breaker, and chooses a retry or a dead letter.
func (as *answers) spendAttempt(a *Attempt, res Result, c *connectorState) decision {
	first := a.members[0]
	p, b := as.index.progress(first), as.index.bundle(first)
	if p.Attempts == 0 && (b == nil || !b.half) {
		othersWait, perReply := as.queue.OthersWait(a.recipient), a.pooled.Slots.PerReply()
		switch res.Kind {
		case connector.Retry:
			c.breaker.Failed(as.tx.Now, a.To, othersWait, perReply)
		case connector.Dead:
			c.breaker.Refused(as.tx.Now, a.To, othersWait, perReply)
		}
	}
	if a.To != "" {
		t := &as.queue.Recipient(a.recipient).State
		t.failed, t.hung = true, as.tx.Now.Sub(res.Wrote) >= a.pooled.Slots.OverdueAfter(false)
	}
	switch {
	case res.Kind == connector.Dead && res.TimedOut:
		return decision{outcome: wire.OutcomeDead, spent: true, final: "no answer came in time, so it may have arrived"}
	case res.Kind == connector.Dead:
		return decision{outcome: wire.OutcomeDead, spent: true, final: "the receiver refused it"}
	case p.Attempts >= len(as.settings.delays):
		return decision{outcome: wire.OutcomeDead, spent: true, final: fmt.Sprintf("attempt %d failed, and it was the last", p.Attempts+1)}
	case as.skipsDelay(a, as.index.text(p.failedBy)):
		return decision{outcome: wire.OutcomeRetry, spent: true}
	}
	delay := as.settings.delays[p.Attempts]
	delay += time.Duration(as.state.env.Random.Int64N(int64(delay/jitterShare) + 1))
	return decision{outcome: wire.OutcomeRetry, spent: true, wait: max(delay, res.Hold)}
}

// skipsDelay reports whether an urgent message goes again at once, by a connector that has not failed it. It does once for each.
func (as *answers) skipsDelay(a *Attempt, failedBefore string) bool {
	failedBy := withName(failedBefore, a.ConnectorName)
	if as.index.priorityOf(a.members) != wire.PriorityUrgent || failedBy == failedBefore {
		return false
	}
	other, _ := as.pool.otherConnector(as.index.needOf(a.members), failedBy)
	return other != nil
}

// withName adds a name to a list with commas, unless it is there.
func withName(list, name string) string {
	if slices.Contains(strings.Split(list, ","), name) {
		return list
	}
	return strings.TrimPrefix(list+","+name, ",")
}
