package route

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
)

// dropOldDead drops the dead letters that are older than keep_dead, and returns when to look again.
func (r *Route) dropOldDead() delayq.Instant {
	x, now := &r.index, r.tx.Wall
	if x.counts[dead] == 0 || r.cfg == nil || r.cfg.KeepsDead() == 0 || slices.ContainsFunc(r.jobs.pending, func(j *job) bool { return j.Action == event.Drop }) {
		return delayq.Never
	}
	keep := r.cfg.KeepsDead()
	due := func() delayq.Instant {
		return max(x.firstDeath.Add(keep), r.droppedDeadAt.Add(max(keep/keepDeadSteps, keepDeadPause)))
	}
	if now >= due() {
		x.firstDeath, r.droppedDeadAt = now.Add(-keep+1), now
		r.beginJob(event.Job{Action: event.Drop, Until: x.firstDeath, Reason: fmt.Sprintf("it was dead for its route's keep_dead of %s", config.Duration(keep))}, "")
	}
	return r.tx.steady(due())
}
