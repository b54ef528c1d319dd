package escalator

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/pkg/wire"
)

// shownFor is how long status shows a problem after it last happened.
const shownFor = 5 * time.Minute

// problemLog counts and logs what one shard has had to drop or skip, and keeps it for `sluice status`. It belongs to
// the stage's goroutine.
type problemLog struct {
	log     *slog.Logger
	metrics *metrics
	// last says when each problem last happened. There is one for each route and schedule at most.
	last    map[string]time.Time
	logging rate.Sometimes
}

func newProblemLog(log *slog.Logger, m *metrics) *problemLog {
	return &problemLog{log: log, metrics: m, last: map[string]time.Time{}, logging: rate.Sometimes{First: 10, Interval: time.Second}}
}

// droppedCommand is the sender's mistake, so status does not show it.
func (p *problemLog) droppedCommand(c *wire.Command) {
	p.metrics.droppedCommands.Inc()
	p.logging.Do(func() {
		p.log.Warn("dropped a command for an unknown ticket", "action", c.Action, "policy", c.Policy, "key", c.Key, "dated", !c.At.IsZero())
	})
}

func (p *problemLog) skippedMessage(now time.Time, route string) {
	p.metrics.skippedMessages.Inc()
	p.report(now, fmt.Sprintf("the route %s holds its share of the store, so tickets' messages for it are left out", route))
}

func (p *problemLog) nobodyOnCall(now time.Time, schedule string) {
	p.metrics.uncovered.Inc()
	p.report(now, fmt.Sprintf("a level fired while the schedule %s had nobody on call", schedule))
}

func (p *problemLog) droppedDueEvents(now time.Time, n int) {
	if n > 0 {
		p.metrics.droppedDue.Add(float64(n))
		p.report(now, "due events are being dropped, as more wait for their stream than their share of the store holds")
	}
}

// report logs a problem unless it is still being shown.
func (p *problemLog) report(now time.Time, problem string) {
	if now.Sub(p.last[problem]) > shownFor {
		p.log.Warn(problem)
	}
	p.last[problem] = now
}

func (p *problemLog) recent(now time.Time) []string {
	maps.DeleteFunc(p.last, func(_ string, at time.Time) bool { return now.Sub(at) > shownFor })
	return slices.Sorted(maps.Keys(p.last))
}
