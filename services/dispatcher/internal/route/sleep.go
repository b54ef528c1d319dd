package route

import (
	"slices"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// Sleeping is what is left of a route that has had nothing to do for [sleepAfter]: its facts. The rest takes twenty times
// the memory, and is made again as after a crash. Of 100,000 routes, most are asleep.
type Sleeping struct {
	facts   []storedFact
	started delayq.Instant
}

// Metrics returns the part of [Route.Status] that the metrics show, without waking the route.
func (s Sleeping) Metrics(name string, cfg *config.Route) wire.RouteStatus {
	st := wire.RouteStatus{Name: name}
	for _, stored := range s.facts {
		if t, ok := stored.fact.(*event.Totals); ok {
			st.Delivered, st.Expired, st.Cancelled, st.Dropped = t.Delivered, t.Expired, t.Cancelled, t.Dropped
		}
	}
	for i := range cfg.Connectors {
		c := &cfg.Connectors[i]
		st.Connectors = append(st.Connectors, wire.ConnectorStatus{Name: c.Name, State: wire.ConnectorUp, LimitPerSecond: c.EffectiveRate().PerSecond()})
	}
	return st
}

// sleepsAt returns when the route may sleep if nothing happens to it; Never if it has anything but facts that last.
func (r *Route) sleepsAt() delayq.Instant {
	switch shares := func(c *pooled) bool { return c.Value.shared != nil }; {
	case r.index.messages.Len() > 0, r.flights.count > 0, len(r.jobs.pending) > 0:
		r.awakeUntil = delayq.Never
	case r.awakeUntil == delayq.Never:
		r.awakeUntil = r.tx.Now.Add(sleepAfter)
		return r.awakeUntil
	case r.settings.cfg != nil && r.Idle() && r.state.facts.expiry.Next() == delayq.Never && !slices.ContainsFunc(r.pool.All(), shares):
		return r.awakeUntil
	}
	return delayq.Never
}

// Sleep closes the route and returns what is left of it, if it has had nothing to do for long enough.
func (r *Route) Sleep() (Sleeping, bool) {
	if r.sleepsAt() > r.tx.Now {
		return Sleeping{}, false
	}
	r.Close()
	s := Sleeping{started: r.state.started}
	for _, stored := range r.state.facts.byName {
		s.facts = append(s.facts, *stored)
	}
	return s, true
}

// Wake returns the route, ready for [Route.Start].
func (s Sleeping) Wake(name string, env *Env) *Route {
	r := New(name, env)
	r.state.started = s.started
	for _, stored := range s.facts {
		r.state.facts.space.Release(stored.recordSeq, stored.size) // which applying it holds again
		r.Apply(stored.recordSeq, stored.fact, stored.size)
	}
	return r
}
