package route

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
)

// Status describes the route.
func (r *Route) Status() wire.RouteStatus {
	x, t := &r.index, r.state.totals
	since, most := r.state.env.IDs.Reach(r.state.name)
	st := wire.RouteStatus{
		Name: r.state.name, Paused: t.Paused, Removed: r.settings.cfg == nil, Repeats: t.Repeats, Bytes: r.state.usage.stored,
		Waiting: x.waiting(), Delayed: x.counts[scheduled] + x.counts[delayed], Dead: x.counts[dead],
		Delivered: t.Delivered, Expired: t.Expired, Cancelled: t.Cancelled, Dropped: t.Dropped,
		Rate: r.answers.delivered.perSecond(r.tx.Now), RemembersSince: record.TimeOf(since), RememberLimit: most,
		Connectors: make([]wire.ConnectorStatus, 0, len(r.pool.All())),
	}
	if cfg := r.settings.cfg; cfg != nil {
		st.Limit, st.LimitPerSecond = cfg.Rate.String(), cfg.Rate.PerSecond()
	}
	standbysInUse := r.pool.UsesStandbys(r.tx.Now, pacer.Plain)
	for _, c := range r.pool.All() {
		st.Connectors = append(st.Connectors, r.pool.status(c, standbysInUse))
	}
	if st.Waiting > 0 {
		st.Blocked = r.blocked(st)
		st.DrainSeconds = r.drainTime(st).Seconds()
	}
	return st
}

// Idle reports whether the route holds nothing, and nothing keeps a connector from sending. It then cannot be in trouble.
// It is far cheaper than [Route.Status].
func (r *Route) Idle() bool {
	held := func(c *pooled) bool { return c.HeldUntil() > r.tx.Now || c.QuotaAt(pacer.Plain) > r.tx.Now }
	return r.index.messages.Len() == 0 && len(r.pool.unhealthy) == 0 && !slices.ContainsFunc(r.pool.All(), held)
}

func (r *Route) blocked(st wire.RouteStatus) string {
	none := func(states ...wire.ConnectorState) bool {
		return !slices.ContainsFunc(st.Connectors, func(c wire.ConnectorStatus) bool { return slices.Contains(states, c.State) })
	}
	switch {
	case st.Removed:
		return "the route is not in the config"
	case st.Paused:
		return "the route is paused"
	case r.pool.allDisabled():
		return "every connector is disabled: enable the route, or edit them"
	case st.Waiting == st.Delayed && r.turns.yielding == nil:
		return "every message waits for its send_at or a retry"
	case r.settings.window.lowest(r.tx.Wall) < wire.PriorityLow:
		return fmt.Sprintf("the route's window is shut until %s", record.TimeOf(r.settings.window.until).Format(time.RFC3339))
	case none(wire.ConnectorUp, wire.ConnectorFailing, wire.ConnectorThrottled, wire.ConnectorOutOfQuota):
		return "every connector is down, and is being probed"
	case none(wire.ConnectorUp, wire.ConnectorFailing):
		return "every connector is throttled, out of quota or down"
	case r.flights.unanswered(r.tx.Now) >= reportUnansweredAfter:
		return fmt.Sprintf("none of its requests has been answered for %v", r.flights.unanswered(r.tx.Now).Truncate(time.Second))
	}
	return ""
}

// drainTime estimates how long what is due will take, under the route's rates, quotas and window. It returns 0 if
// the backlog is not moving, or if all but a moment's worth of it waits for a send_at or a retry.
func (r *Route) drainTime(st wire.RouteStatus) time.Duration {
	someUp := slices.ContainsFunc(st.Connectors, func(c wire.ConnectorStatus) bool { return c.State == wire.ConnectorUp })
	if st.Blocked != "" || st.Waiting == st.Delayed || !someUp && st.Rate == 0 {
		return 0
	}
	most, _ := r.settings.cfg.BundleLimits()
	messages, cost := float64(st.Waiting-st.Delayed), float64(r.index.cost(r.index.arrivals.Back(r.index.arrivalLink)))
	requests := min(messages, max(messages/float64(most), float64(r.queue.Waiting())))
	perSecond := r.pool.allowance(r.queue.Waiting()) * messages / requests
	if st.Rate > 0 && perSecond > 1 { // a slower route has sent too little lately to go by
		perSecond = st.Rate
	}
	seconds := min(messages/perSecond, 100*365*24*3600)
	now := record.TimeOf(r.tx.Wall)
	sending := r.settings.window.calendar.Add(now, time.Duration(seconds*float64(time.Second))).Sub(now)
	estimate := max(sending, r.pool.QuotaWait(r.tx.Now, requests, int64(cost*messages/requests)))
	if estimate < time.Second && st.Delayed > 0 {
		return 0
	}
	return estimate
}

// MessageStatus describes a waiting or dead message, without its route, recipient and id; nil if the route has no such message.
func (r *Route) MessageStatus(key event.Key) *wire.MessageStatus {
	id := r.index.find(key)
	if id == 0 {
		return nil
	}
	m, e, p := r.index.at(id), r.index.extra(id), r.index.progress(id)
	st := &wire.MessageStatus{
		State: wire.MessageDead, Attempts: p.Attempts, Priority: int(m.priority), Tag: r.index.tag(id), Reason: r.index.text(p.reason),
		AcceptedAt: record.TimeOf(m.accepted), ExpiresAt: record.TimeOf(e.ExpiresAt), EndedAt: record.TimeOf(p.DiedAt), LastFailure: r.index.failure(id).Public(),
	}
	if m.phase != dead {
		st.State, st.InFlight, st.ExpiresAt = wire.MessageWaiting, m.phase == sending, record.TimeOf(r.backlog.expiry(id))
		held := r.tx.Wall.Add(r.queue.HeldUntil(m.Recipient).Sub(r.tx.Now))
		if next := max(p.RetryAt, e.SendAt, held); next > r.tx.Wall {
			st.NextAttemptAt = record.TimeOf(next)
		}
	}
	return st
}
