package route

import (
	"strings"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
)

var jobActions = map[record.ControlAction]event.Action{
	record.ControlCancel: event.Cancel, record.ControlReplay: event.Replay, record.ControlDrop: event.Drop, record.ControlRetry: event.Retry,
}

// Control carries out an operator's order, or a withdrawal. Its result goes to [Env.Done], now or later.
func (r *Route) Control(c *record.Control) {
	result, token := protocol.ControlResult{Known: true}, strings.Clone(c.Token)
	switch action, isJob := jobActions[c.Action]; {
	case c.Action == record.ControlPause, c.Action == record.ControlResume:
		r.state.updateTotals(func(t *event.Totals) { t.Paused = c.Action == record.ControlPause })
		if r.state.totals.Paused {
			r.flights.revokeAll()
		}
	case c.Action == record.ControlEnable:
		result.Affected = r.pool.enable()
	case isJob && len(c.Refs) > 0:
		result = r.jobs.applyTo(c.Refs, action)
	case isJob && (c.All || c.Tag != "" || c.To != "" || !c.Since.IsZero() || !c.Until.IsZero()):
		r.jobs.begin(event.Job{Action: action, Tag: strings.Clone(c.Tag), To: strings.Clone(c.To), Since: record.Instant(c.Since), Until: record.Instant(c.Until)}, token)
		return
	}
	r.state.env.Done(token, result)
}
