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

// shownFor is how long status shows an incident after it last happened.
const shownFor = 5 * time.Minute

// incidents counts, logs and shows what one shard has had to leave undone. It belongs to the stage's goroutine.
type incidents struct {
	log     *slog.Logger
	metrics *metrics
	// last says when each problem last happened. There is one for each route and schedule at most.
	last    map[string]time.Time
	logging rate.Sometimes
}

func newIncidents(log *slog.Logger, m *metrics) *incidents {
	return &incidents{log: log, metrics: m, last: map[string]time.Time{}, logging: rate.Sometimes{First: 10, Interval: time.Second}}
}

// droppedCommand is the sender's mistake, so status does not show it.
func (in *incidents) droppedCommand(c *wire.Command) {
	in.metrics.droppedCommands.Inc()
	in.logging.Do(func() {
		in.log.Warn("dropped a command for an unknown ticket", "action", c.Action, "policy", c.Policy, "key", c.Key, "dated", !c.At.IsZero())
	})
}

func (in *incidents) skippedMessage(now time.Time, route string) {
	in.metrics.skippedMessages.Inc()
	in.report(now, fmt.Sprintf("the route %s holds its share of the store, so tickets' messages for it are left out", route))
}

func (in *incidents) nobodyOnCall(now time.Time, schedule string) {
	in.metrics.uncovered.Inc()
	in.report(now, fmt.Sprintf("a level fired while the schedule %s had nobody on call", schedule))
}

func (in *incidents) droppedDueEvents(now time.Time, n int) {
	if n > 0 {
		in.metrics.droppedDue.Add(float64(n))
		in.report(now, "due events are being dropped, as more wait for their stream than their share of the store holds")
	}
}

// report logs a problem unless it is still being shown.
func (in *incidents) report(now time.Time, problem string) {
	if now.Sub(in.last[problem]) > shownFor {
		in.log.Warn(problem)
	}
	in.last[problem] = now
}

func (in *incidents) recent(now time.Time) []string {
	maps.DeleteFunc(in.last, func(_ string, at time.Time) bool { return now.Sub(at) > shownFor })
	return slices.Sorted(maps.Keys(in.last))
}
