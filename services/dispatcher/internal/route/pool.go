package route

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/breaker"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/series"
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

type pool struct {
	pacer.Pool[connectorState]
	// unwell are the connectors that are disabled, or whose breakers are not closed.
	unwell []*pooled
	// withQuotas are those that have one, or share one.
	withQuotas []*pooled
}

func (p *pool) closeTransports() {
	for _, c := range p.All() {
		c.Value.transport.Close()
	}
}

func (p *pool) allDisabled() bool {
	return len(p.unwell) > 0 && !slices.ContainsFunc(p.All(), func(c *pooled) bool { return !c.Value.disabled })
}

// configurePool makes the pool equal the config. A connector keeps its hold and what it has spent, even under a new name,
// and keeps its health unless it was edited.
func (r *Route) configurePool() {
	before, stored := map[string]*pooled{}, map[string]*event.Health{}
	for _, c := range r.pool.All() {
		if before[c.Name] = c; c.Value.shared != nil {
			c.Value.shared.leave(r)
		}
	}
	r.pool.closeTransports()
	r.pool.Clear()
	r.pool.unwell, r.pool.withQuotas = nil, nil
	if r.cfg != nil {
		for _, h := range factsOf[*event.Health](&r.facts) {
			stored[h.Connector] = h
		}
		departed := maps.Clone(stored)
		for i := range r.cfg.Connectors {
			delete(departed, r.cfg.Connectors[i].Name)
		}
		for i := range r.cfg.Connectors {
			cfg := &r.cfg.Connectors[i]
			was := cfg.Name
			if stored[was] == nil && before[was] == nil {
				was = r.takeOverFrom(cfg, departed)
			}
			r.addConnector(cmp.Or(before[was], new(pooled)), cfg, stored[was])
			delete(before, was)
		}
		for _, name := range slices.Sorted(maps.Keys(stored)) {
			if !slices.ContainsFunc(r.pool.All(), func(c *pooled) bool { return c.Name == name }) {
				r.emit(&event.Health{Connector: name})
			}
		}
	}
	for _, c := range before {
		c.Value.settings = 0
	}
}

// takeOverFrom gives a new connector the limits of a departed one that sent to the same place, and returns that one's name.
func (r *Route) takeOverFrom(cfg *config.Connector, departed map[string]*event.Health) string {
	for _, name := range slices.Sorted(maps.Keys(departed)) {
		if departed[name].Target == cfg.TargetFingerprint() {
			delete(departed, name)
			r.limits.Rename(name, cfg.Name)
			return name
		}
	}
	return cfg.Name
}

func (r *Route) addConnector(c *pooled, cfg *config.Connector, stored *event.Health) {
	now, state := r.tx.Now, &c.Value
	c.Name, state.cfg, state.transport = cfg.Name, cfg, r.env.Connect(r.name, r.cfg, cfg)
	c.Standby, c.Shared, state.shared = cfg.Standby, nil, nil
	if cfg.Limit != "" {
		state.shared = r.join(cfg.Limit)
		if c.Shared = &state.shared.Limiter; len(cfg.Quota) == 0 && len(c.Shared.Quotas) > 0 {
			r.limits.MoveQuota(now, c.Name, c.Shared.Quotas)
		}
	}
	r.pool.Add(c, r.paceOf(cfg, state.shared))
	if len(c.Quotas) > 0 || c.Shared != nil && len(c.Shared.Quotas) > 0 {
		r.pool.withQuotas = append(r.pool.withQuotas, c)
	}
	state.sent.expect(cfg.EffectiveRate().PerSecond())
	if state.target = 0; c.Rate != nil || len(c.Quotas) > 0 {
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
				state.failingSince = r.tx.Wall.Add(stored.DownSince.Sub(now))
				state.breaker.Trip(stored.DownSince)
			}
		}
	}
	if stored != nil && stored.HeldUntil > max(now, c.OwnHold()) {
		c.Hold(stored.HeldUntil)
	}
	r.syncHealth(c)
}

func (r *Route) paceOf(cfg *config.Connector, shared *sharedLimit) pacer.Settings {
	s := r.limitsOf(cfg.Name, cfg.Pace())
	s.Slots, s.Fixed = cfg.InFlight(), cfg.MaxInFlight != 0
	rates := []config.Rate{cfg.EffectiveRate(), r.cfg.Rate}
	if shared != nil {
		rates = append(rates, shared.cfg.Rate)
	}
	for _, rate := range rates {
		s.PerSecond = cmp.Or(min(s.PerSecond, rate.PerSecond()), s.PerSecond, rate.PerSecond())
	}
	return s
}

// limitsOf returns the rate and quotas that the route keeps under that name.
func (r *Route) limitsOf(name string, cfg *config.Limit) pacer.Settings {
	get := func(scope event.Scope, per time.Duration, rate config.Rate) *pacer.Limit {
		return r.limits.Get(r.tx.Now, event.Limit{Scope: scope, Name: name, Per: per}, delayq.Rate(rate))
	}
	s := pacer.Settings{CountsCost: cfg.Counts == config.CountCost, Rate: get(event.ConnectorRate, 0, cfg.Rate)}
	// Of two quotas with the same period, the smaller binds.
	quotas := slices.SortedFunc(slices.Values(cfg.Quota), func(a, b config.Rate) int { return cmp.Or(cmp.Compare(a.Per, b.Per), cmp.Compare(a.N, b.N)) })
	for _, quota := range slices.CompactFunc(quotas, func(a, b config.Rate) bool { return a.Per == b.Per }) {
		s.Quotas = append(s.Quotas, pacer.Quota{Limit: get(event.ConnectorQuota, quota.Per, quota), Reserved: cfg.Reserve.Of(quota)})
	}
	if len(s.Quotas) > 0 {
		r.limits.DropQuotas(name, s.Quotas)
	}
	return s
}

// syncHealth follows any change to a connector's breaker, hold or disabling: the pool and the journal are made to agree with it.
func (r *Route) syncHealth(c *pooled) {
	state := &c.Value
	condition := state.breaker.State(r.tx.Now)
	if c.Suspend(state.disabled || state.breaker.IsOpen()) {
		r.revokeOn(c)
	}
	r.pool.unwell = slices.DeleteFunc(r.pool.unwell, func(other *pooled) bool { return other == c })
	if state.disabled || condition != breaker.Closed {
		r.pool.unwell = append(r.pool.unwell, c)
	}

	health := event.Health{Connector: c.Name, Settings: state.settings, Target: state.target, Disabled: state.disabled}
	if condition == breaker.Down {
		health.DownSince = state.breaker.FailingSince()
	}
	stored := cmp.Or(factOf[*event.Health](&r.facts, health.Name()), &event.Health{Connector: c.Name, Settings: state.settings})
	health.Failure, health.HeldUntil, health.QuotaReportedUntil = stored.Failure, stored.HeldUntil, stored.QuotaReportedUntil
	if c.OwnHold() > r.tx.Now {
		health.HeldUntil = c.OwnHold()
	}
	var reports []event.Event
	if health.State() != stored.State() {
		reports = append(reports, r.healthReport(c, health.State()))
	}
	if state.quotaReportedUntil = health.QuotaReportedUntil; r.newlyOutOfQuota(c) {
		health.QuotaReportedUntil = r.tx.Now.Add(quotaReportEvery)
		if at := c.QuotaAt(pacer.Plain); at != delayq.Never {
			health.QuotaReportedUntil = max(health.QuotaReportedUntil, at)
		}
		state.quotaReportedUntil, reports = health.QuotaReportedUntil, append(reports, r.healthReport(c, wire.ConnectorOutOfQuota))
	}
	if health != *stored {
		health.Failure = state.lastFailure
		r.emit(&health, reports...)
	}
}

// newlyOutOfQuota reports whether a connector is out of quota, and that has not been reported lately.
func (r *Route) newlyOutOfQuota(c *pooled) bool {
	return r.tx.Now >= c.Value.quotaReportedUntil && c.QuotaAt(pacer.Plain) > r.tx.Now
}

// watchQuotas reports the connectors that have run out.
func (r *Route) watchQuotas() {
	for _, c := range r.pool.withQuotas {
		if r.newlyOutOfQuota(c) {
			r.syncHealth(c)
		}
	}
}

// watchHealth follows the changes that time makes to breakers, and returns when it will next make one.
func (r *Route) watchHealth() delayq.Instant {
	next := delayq.Never
	for _, c := range slices.Clone(r.pool.unwell) {
		c.Value.breaker.Advance(r.tx.Now)
		r.syncHealth(c)
		next = min(next, c.Value.breaker.NextChange(r.tx.Now))
	}
	return next
}

// enable undoes the disabling of connectors, and returns how many there were.
func (r *Route) enable() (enabled int) {
	for _, c := range slices.Clone(r.pool.unwell) {
		if c.Value.disabled {
			c.Value.disabled, c.Value.lastFailure = false, nil
			c.Value.breaker.Reset(r.tx.Now)
			c.SlowStart(r.tx.Now)
			r.syncHealth(c)
			enabled++
		}
	}
	return enabled
}
