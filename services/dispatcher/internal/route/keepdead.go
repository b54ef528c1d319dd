package route

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
)

// dropOldDead drops the dead letters that are older than keep_dead, and returns when to look again.
func (js *jobs) dropOldDead() delayq.Instant {
	x, now := js.index, js.tx.Wall
	if x.counts[dead] == 0 || js.settings.cfg == nil || js.settings.cfg.KeepsDead() == 0 || slices.ContainsFunc(js.pending, func(j *job) bool { return j.Action == event.Drop }) {
		return delayq.Never
	}
	keep := js.settings.cfg.KeepsDead()
	due := func() delayq.Instant {
		return max(x.firstDeath.Add(keep), js.droppedDeadAt.Add(max(keep/keepDeadSteps, keepDeadPause)))
	}
	if now >= due() {
		x.firstDeath, js.droppedDeadAt = now.Add(-keep+1), now
		js.begin(event.Job{Action: event.Drop, Until: x.firstDeath, Reason: fmt.Sprintf("it was dead for its route's keep_dead of %s", config.Duration(keep))}, "")
	}
	return js.tx.steady(due())
}
