package route

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/breaker"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/series"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// pooled is one of the route's connectors.
type pooled = pacer.Connector[connectorState]

// connectorState is what the route keeps for a connector, beside its pace. It outlives edits.
type connectorState struct {
	cfg       *config.Connector
	transport connector.Connector
	shared    *sharedLimit // or nil
	// settings and target are those of [event.Health]. settings is 0 once the connector has left the config.
	settings, target uint64

	breaker     breaker.Breaker
	disabled    bool
	throttling  throttling
	lastFailure *event.Failure
	// failingSince is the wall-clock time of the first in the run of failures that lastFailure ends.
	failingSince delayq.Instant
	// lastGood is the highest number of an attempt that succeeded on it.
	lastGood     uint64
	sent         gauge
	sentLastHour series.Counter
	// quotaReportedUntil is that of its stored [event.Health].
	quotaReportedUntil delayq.Instant
}

// succeededSince reports whether a request has succeeded that was begun after the route had begun that many; never for 0.
func (c *connectorState) succeededSince(begun uint64) bool { return begun != 0 && c.lastGood > begun }

// pool is the route's connectors, with their limits and their health.
type pool struct {
	tx       *Tx
	settings *settings
	state    *state
	flights  *flights

	pacer.Pool[connectorState]
	// unhealthy are the connectors that are disabled, or whose breakers are not closed.
	unhealthy []*pooled
	// withQuotas are those that have one, or share one.
	withQuotas []*pooled

	limits    *pacer.Limits
	rate      *pacer.Limit // over all connectors, or nil
	keptLimit *sharedLimit // set only in a limit route
}

func (p *pool) closeTransports() {
	for _, c := range p.All() {
		c.Value.transport.Close()
	}
}

func (p *pool) allDisabled() bool {
	return len(p.unhealthy) > 0 && !slices.ContainsFunc(p.All(), func(c *pooled) bool { return !c.Value.disabled })
}

// configure makes the pool equal the config. A connector keeps its hold and what it has spent, even under a new name,
// and keeps its health unless it was edited.
func (p *pool) configure() {
	before, stored := map[string]*pooled{}, map[string]*event.Health{}
	ratesBefore := map[*pooled]rates{}
	for _, c := range p.All() {
		ratesBefore[c] = p.ratesOf(c)
		before[c.Name] = c
		if c.Value.shared != nil {
			c.Value.shared.leave(p.state.name)
		}
	}
	p.closeTransports()
	p.Clear()
	p.unhealthy, p.withQuotas = nil, nil
	if p.settings.cfg != nil {
		for _, h := range factsOf[*event.Health](&p.state.facts) {
			stored[h.Connector] = h
		}
		departed := maps.Clone(stored)
		for i := range p.settings.cfg.Connectors {
			delete(departed, p.settings.cfg.Connectors[i].Name)
		}
		for i := range p.settings.cfg.Connectors {
			cfg := &p.settings.cfg.Connectors[i]
			was := cfg.Name
			if stored[was] == nil && before[was] == nil {
				was = p.takeOverFrom(cfg, departed)
			}
			p.addConnector(cmp.Or(before[was], new(pooled)), cfg, stored[was])
			delete(before, was)
		}
		for _, name := range slices.Sorted(maps.Keys(stored)) {
			if !slices.ContainsFunc(p.All(), func(c *pooled) bool { return c.Name == name }) {
				p.state.emit(&event.Health{Connector: name})
			}
		}
		p.rate = p.limits.Get(p.tx.Now, event.Limit{Scope: event.RouteRate}, delayq.Rate(p.settings.cfg.Rate))
		p.followMovedRates(ratesBefore)
	}
	for _, c := range before {
		c.Value.settings = 0
	}
}

// rates are those that bind a connector: its own, the route's and a shared one. Each may be nil.
type rates [3]*pacer.Limit

func (p *pool) ratesOf(c *pooled) rates {
	all := rates{c.Rate, p.rate}
	if c.Shared != nil {
		all[2] = c.Shared.Rate
	}
	return all
}

// followMovedRates follows an edit that takes one rate from a connector and gives it another, as when a rate is moved
// from the connector to its route. The new one starts with what the old has spent.
func (p *pool) followMovedRates(before map[*pooled]rates) {
	for _, c := range p.All() {
		was, is := before[c], p.ratesOf(c)
		for _, from := range was {
			for _, to := range is {
				if from != nil && to != nil && !slices.Contains(is[:], from) && !slices.Contains(was[:], to) {
					to.Inherit(from)
					c.Changed()
				}
			}
		}
	}
}

// takeOverFrom gives a new connector the limits of a departed one that sent to the same target, and returns that one's name.
func (p *pool) takeOverFrom(cfg *config.Connector, departed map[string]*event.Health) string {
	for _, name := range slices.Sorted(maps.Keys(departed)) {
		if departed[name].Target == cfg.TargetFingerprint() {
			delete(departed, name)
			p.limits.Rename(name, cfg.Name)
			return name
		}
	}
	return cfg.Name
}

func (p *pool) addConnector(c *pooled, cfg *config.Connector, stored *event.Health) {
	now, state := p.tx.Now, &c.Value
	c.Name, state.cfg, state.transport = cfg.Name, cfg, p.state.env.Connect(p.state.name, p.settings.cfg, cfg)
	c.Standby, c.Shared, state.shared = cfg.Standby, nil, nil
	if cfg.Limit != "" {
		state.shared = p.join(cfg.Limit)
		c.Shared = &state.shared.Limiter
		if len(cfg.Quota) == 0 && len(c.Shared.Quotas) > 0 {
			p.limits.MoveQuota(now, c.Name, c.Shared.Quotas)
		}
	}
	p.Add(c, p.paceOf(cfg, state.shared))
	if len(c.Quotas) > 0 || c.Shared != nil && len(c.Shared.Quotas) > 0 {
		p.withQuotas = append(p.withQuotas, c)
	}
	state.sent.expect(cfg.EffectiveRate().PerSecond())
	state.target = 0
	if c.Rate != nil || len(c.Quotas) > 0 {
		state.target = cfg.TargetFingerprint()
	}
	if settings := cfg.Fingerprint(); settings != state.settings {
		// An edit may have fixed the URL or key, so the connector starts afresh. A new owner carries on from what is stored.
		state.settings, state.disabled, state.lastFailure = settings, false, nil
		state.breaker.Reset(now)
		if stored != nil && stored.Settings == settings {
			state.disabled, state.lastFailure = stored.Disabled, stored.Failure
			if stored.Failure != nil {
				state.failingSince = stored.Failure.At
			}
			if stored.DownSince != 0 {
				state.failingSince = p.tx.Wall.Add(stored.DownSince.Sub(now))
				state.breaker.Trip(stored.DownSince)
			}
		}
	}
	if stored != nil && stored.HeldUntil > max(now, c.OwnHold()) {
		c.Hold(stored.HeldUntil)
	}
	p.syncHealth(c)
}

func (p *pool) paceOf(cfg *config.Connector, shared *sharedLimit) pacer.Settings {
	s := p.limitsOf(cfg.Name, cfg.Pace())
	s.Slots, s.Fixed = cfg.InFlight(), cfg.MaxInFlight != 0
	rates := []config.Rate{cfg.EffectiveRate(), p.settings.cfg.Rate}
	if shared != nil {
		rates = append(rates, shared.cfg.Rate)
	}
	for _, rate := range rates {
		s.PerSecond = cmp.Or(min(s.PerSecond, rate.PerSecond()), s.PerSecond, rate.PerSecond())
	}
	return s
}

// limitsOf returns the rate and quotas that the route keeps under that name.
func (p *pool) limitsOf(name string, cfg *config.Limit) pacer.Settings {
	get := func(scope event.Scope, per time.Duration, rate config.Rate) *pacer.Limit {
		return p.limits.Get(p.tx.Now, event.Limit{Scope: scope, Name: name, Per: per}, delayq.Rate(rate))
	}
	s := pacer.Settings{CountsCost: cfg.Counts == config.CountCost, Rate: get(event.ConnectorRate, 0, cfg.Rate)}
	// Of two quotas with the same period, the smaller binds.
	quotas := slices.SortedFunc(slices.Values(cfg.Quota), func(a, b config.Rate) int { return cmp.Or(cmp.Compare(a.Per, b.Per), cmp.Compare(a.N, b.N)) })
	for _, quota := range slices.CompactFunc(quotas, func(a, b config.Rate) bool { return a.Per == b.Per }) {
		s.Quotas = append(s.Quotas, pacer.Quota{Limit: get(event.ConnectorQuota, quota.Per, quota), Reserved: cfg.Reserve.Of(quota)})
	}
	if len(s.Quotas) > 0 {
		p.limits.DropQuotas(name, s.Quotas)
	}
	return s
}

func (p *pool) routeRateAt() delayq.Instant {
	if p.rate == nil {
		return p.tx.Now
	}
	return max(p.tx.Now, p.rate.Next(1))
}

func (p *pool) destinationRate(recipient slab.ID) *pacer.Limit {
	if p.settings.cfg.DestinationRate.IsZero() {
		return nil
	}
	return p.limits.Get(p.tx.Now, event.Limit{Scope: event.DestinationRate, Name: p.state.queue.Name(recipient)}, delayq.Rate(p.settings.cfg.DestinationRate))
}

// otherConnector returns one that can take a request soon and is not in failedBy, and when; or nil.
func (p *pool) otherConnector(need pacer.Need, failedBy string) (*pooled, delayq.Instant) {
	need.Avoid = strings.Split(failedBy, ",")
	return p.PickAny(p.tx.Now.Add(maxFailoverWait), need)
}

// allowance is about how many requests a second the route's rates allow, to that many recipients; infinite if they do not bind.
func (p *pool) allowance(recipients int) (sum float64) {
	perSecond := func(rate config.Rate) float64 { return cmp.Or(rate.PerSecond(), math.Inf(1)) }
	for _, c := range p.All() {
		if !c.Standby {
			sum += cmp.Or(c.PerSecond, math.Inf(1))
		}
	}
	return min(sum, perSecond(p.settings.cfg.Rate), perSecond(p.settings.cfg.DestinationRate)*float64(max(recipients, 1)))
}
