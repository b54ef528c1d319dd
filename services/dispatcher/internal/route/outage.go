package route

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// outage is the clock of give_up_after: how long the route has been free to send, and has had only failures.
// The zero value is a route that is well.
type outage struct {
	failing bool
	elapsed time.Duration
	// runningSince is the last tick, if the clock has run since; otherwise 0.
	runningSince delayq.Instant
	// failure is the latest, if no tick has seen it.
	failure *event.Failure
	// gaveUpAt is what had elapsed when the route last gave up.
	gaveUpAt time.Duration
}

func newOutage(elapsed time.Duration) outage { return outage{failing: elapsed > 0, elapsed: elapsed} }

func (o *outage) succeeded() { *o = outage{} }

func (o *outage) failed(f *event.Failure) { o.failing, o.failure = true, f }

// tick brings the clock up to now, and says whether it runs from now on. It returns the failure on which to give up, if the time has come.
func (o *outage) tick(now delayq.Instant, free bool, limit time.Duration) (giveUpOn *event.Failure) {
	if o.runningSince != 0 {
		o.elapsed += now.Sub(o.runningSince)
	}
	o.runningSince = 0
	if free && o.failing {
		o.runningSince = now
	}
	if o.failure != nil && free && o.elapsed >= o.due(limit) {
		giveUpOn, o.gaveUpAt = o.failure, o.elapsed
	}
	o.failure = nil
	return giveUpOn
}

// due is what must have elapsed for the next failure to end messages.
func (o *outage) due(limit time.Duration) time.Duration {
	return max(limit, o.gaveUpAt+limit/giveUpSteps)
}

// watchOutage gives up on the messages that have waited too long, and returns when to look again.
func (r *Route) watchOutage(sending bool) delayq.Instant {
	now, o, x := r.tx.Now, &r.outage, &r.index
	if r.settings.cfg == nil {
		o.tick(now, false, 0)
		return delayq.Never
	}
	limit, disabled := r.settings.cfg.GiveUp(), r.pool.allDisabled()
	if x.waiting() == x.counts[scheduled] {
		o.succeeded() // with nothing to send, nothing is failing
	} else if disabled {
		o.failed(r.pool.unhealthy[0].Value.lastFailure)
	}
	free := o.failing && sending && r.settings.window.lowest(r.tx.Wall) == wire.PriorityLow && (disabled || !r.pool.OutOfQuota(now))
	if failure := o.tick(now, free, limit); failure != nil {
		reason := fmt.Sprintf("nothing was delivered on its route for %s", config.Duration(limit))
		r.jobs.begin(event.Job{Action: event.GiveUp, Until: r.tx.Wall.Add(-limit + 1), Reason: reason, Failure: failure}, "")
	}
	if stored := r.state.totals.Failing; o.elapsed < stored || o.elapsed >= stored+max(limit/giveUpSteps, 1) {
		r.state.updateTotals(func(t *event.Totals) { t.Failing = o.elapsed })
	}
	switch {
	case !o.failing:
		return delayq.Never
	case disabled && free: // no failure will come to wake the route
		return min(r.tx.steady(r.settings.window.until), now.Add(max(min(o.due(limit)-o.elapsed, limit/giveUpSteps), time.Millisecond)))
	case sending:
		return r.tx.steady(r.settings.window.until)
	}
	return delayq.Never
}
