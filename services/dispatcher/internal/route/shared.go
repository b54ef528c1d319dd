package route

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// sharedLimit is a named limit, and the queue in which routes wait for it. It is kept by a route of its own, the limit
// route, which has no messages: that stores what it has spent and its hold, and steps it.
//
// A route that could send but for the limit makes a claim. When the limit allows a request, the claim whose turn it is
// gets a permit, and its route is stepped. So priority holds across routes, and equal priorities take turns.
type sharedLimit struct {
	pacer.Limiter
	limitRoute *pool
	cfg        *config.Limit
	users      map[string]*flights

	waiting   *queue.Queue[struct{}] // whose recipients are the routes
	claims    slab.Slab[claim]
	claimOf   map[*pooled]slab.ID
	permitted *pooled // until its route has been stepped
	// limited means that claims have been waiting for the limit, so its pace may catch up.
	limited bool
}

type claim struct {
	queue.Entry
	route     *flights
	connector *pooled
	need      pacer.Need
	priority  int
	// outOfQuota means that the route has been told so, and could turn to a standby.
	outOfQuota bool
}

// limitRoutePrefix starts the name of a limit route. No route of the config can have it, and it sorts first, so these start first.
const limitRoutePrefix = "#"

// join has the route share a limit until [sharedLimit.leave], and applies any edit of that limit.
func (p *pool) join(name string) *sharedLimit {
	limitRoute := &p.state.env.Route(limitRoutePrefix + name).pool
	if limitRoute.keptLimit == nil {
		s := &sharedLimit{limitRoute: limitRoute, users: map[string]*flights{}, claimOf: map[*pooled]slab.ID{}}
		s.waiting = queue.New[struct{}](func(id slab.ID) *queue.Entry { return &s.claims.At(id).Entry })
		s.Changed = s.wake
		if h := factOf[*event.Health](&limitRoute.state.facts, new(event.Health).Name()); h != nil {
			s.Hold(h.HeldUntil)
		}
		limitRoute.keptLimit = s
	}
	s := limitRoute.keptLimit
	if cfg := p.state.env.Limit(name); cfg != s.cfg {
		settings := limitRoute.limitsOf("", cfg)
		settings.Slots, settings.Fixed = cmp.Or(cfg.MaxInFlight, unboundedSlots), cfg.MaxInFlight != 0
		s.cfg = cfg
		s.Configure(settings)
	}
	s.users[p.state.name] = p.flights
	return s
}

func (s *sharedLimit) leave(route string) {
	delete(s.users, route)
	s.wake()
}

func (s *sharedLimit) wake() { s.limitRoute.state.wake() }

// inUse reports whether the limit route must stay; false for nil.
func (s *sharedLimit) inUse() bool { return s != nil && (len(s.users) > 0 || s.Slots.InFlight() > 0) }

// readyAt is when the limit allows a request.
func (s *sharedLimit) readyAt(need pacer.Need) delayq.Instant {
	if s.Slots.Vacant() == 0 {
		return delayq.Never
	}
	return s.Next(need)
}

// acquire reports whether a connector may stage a request now. If not, its route is stepped when it may.
func (s *sharedLimit) acquire(route *flights, c *pooled, need pacer.Need, priority int) bool {
	if s.permitted == c && s.readyAt(need) <= s.limitRoute.tx.Now.Add(route.leadTime()) {
		s.permitted = nil
		return true
	}
	id := s.claimOf[c]
	if id == 0 {
		id, _ = s.claims.New()
		s.claimOf[c], s.claims.At(id).Recipient = id, s.waiting.Intern(route.state.name)
		s.waiting.Refer(s.claims.At(id).Recipient, +1)
	}
	claim := s.claims.At(id)
	if claim.Queued() && claim.priority != priority {
		s.waiting.Remove(id)
	}
	claim.route, claim.connector, claim.need, claim.priority = route, c, need, priority
	if !claim.Queued() {
		s.waiting.Push(id, priority, queue.Back)
	}
	s.waiting.Wake(claim.Recipient)
	s.wake()
	return false
}

// step gives one permit if it can, and returns when it next may; Never for nil.
func (s *sharedLimit) step() delayq.Instant {
	if s == nil {
		return delayq.Never
	}
	now := s.limitRoute.tx.Now
	s.permitted = nil
	s.waiting.Advance(now, stepTimers)
	for {
		t, ok := s.waiting.Next(wire.PriorityLow)
		if !ok {
			s.limited = false
			return s.waiting.NextAdvance()
		}
		claim := *s.claims.At(t.Entry)
		if at := s.OwnQuotaAt(claim.need); at > now { // one that is more urgent, or costs less, may still fit
			if at == delayq.Never {
				at = now.Add(recheckEvery)
			}
			s.waiting.Defer(t, at)
			if !claim.outOfQuota {
				s.claims.At(t.Entry).outOfQuota = true
				claim.route.state.wake()
			}
			continue
		}
		if at := s.readyAt(claim.need).Add(-claim.route.leadTime()); at > now {
			s.limited = true
			return min(at, s.waiting.NextAdvance())
		}
		s.waiting.Start(t)
		s.waiting.Remove(t.Entry)
		s.waiting.Finished(t.Recipient)
		s.waiting.Refer(t.Recipient, -1)
		s.claims.Free(t.Entry)
		delete(s.claimOf, claim.connector)
		if s.users[claim.route.state.name] == claim.route {
			s.permitted = claim.connector
			claim.route.state.wake()
			s.wake() // which comes after the route's step
			return delayq.Never
		}
	}
}

// hold stops every route that shares the limit until then.
func (s *sharedLimit) hold(until delayq.Instant) {
	s.Hold(until)
	s.limitRoute.state.emit(&event.Health{HeldUntil: s.OwnHold()})
	for _, name := range slices.Sorted(maps.Keys(s.users)) {
		s.users[name].state.wake()
		s.users[name].revokeIf(func(a *Attempt) bool { return a.shared == s })
	}
}
