package route

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/breaker"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
)

// syncHealth follows any change to a connector's breaker, hold or disabling: the pool and the journal are made to agree with it.
func (p *pool) syncHealth(c *pooled) {
	state := &c.Value
	condition := state.breaker.State(p.tx.Now)
	if c.Suspend(state.disabled || state.breaker.IsOpen()) {
		p.flights.revokeOn(c)
	}
	p.unhealthy = slices.DeleteFunc(p.unhealthy, func(other *pooled) bool { return other == c })
	if state.disabled || condition != breaker.Closed {
		p.unhealthy = append(p.unhealthy, c)
	}

	health := event.Health{Connector: c.Name, Settings: state.settings, Target: state.target, Disabled: state.disabled}
	if condition == breaker.Down {
		health.DownSince = state.breaker.FailingSince()
	}
	stored := cmp.Or(factOf[*event.Health](&p.state.facts, health.Name()), &event.Health{Connector: c.Name, Settings: state.settings})
	health.Failure, health.HeldUntil, health.QuotaReportedUntil = stored.Failure, stored.HeldUntil, stored.QuotaReportedUntil
	if c.OwnHold() > p.tx.Now {
		health.HeldUntil = c.OwnHold()
	}
	var reports []event.Event
	if health.State() != stored.State() {
		reports = append(reports, p.healthReport(c, health.State()))
	}
	state.quotaReportedUntil = health.QuotaReportedUntil
	if p.newlyOutOfQuota(c) {
		health.QuotaReportedUntil = p.tx.Now.Add(quotaReportEvery)
		if at := c.QuotaAt(pacer.Plain); at != delayq.Never {
			health.QuotaReportedUntil = max(health.QuotaReportedUntil, at)
		}
		state.quotaReportedUntil, reports = health.QuotaReportedUntil, append(reports, p.healthReport(c, wire.ConnectorOutOfQuota))
	}
	if health != *stored {
		health.Failure = state.lastFailure
		p.state.emit(&health, reports...)
	}
}

// healthReport tells of a connector's new state.
func (p *pool) healthReport(c *pooled, state wire.ConnectorState) *event.HealthReport {
	report := &event.HealthReport{At: p.tx.Wall, Connector: c.Name, State: state}
	switch state {
	case wire.ConnectorDown, wire.ConnectorDisabled:
		report.Failure = c.Value.lastFailure
	case wire.ConnectorOutOfQuota:
		if at := c.QuotaAt(pacer.Plain); at != delayq.Never {
			report.Until = p.tx.Wall.Add(at.Sub(p.tx.Now))
		}
	}
	if target := p.settings.cfg.OnHealth; target != nil {
		report.Notice = p.tx.newNotices(target.Route, target.To, p.state.env.ShardOf(target.Route), 1)
	}
	return report
}

// newlyOutOfQuota reports whether a connector is out of quota, and that has not been reported lately.
func (p *pool) newlyOutOfQuota(c *pooled) bool {
	return p.tx.Now >= c.Value.quotaReportedUntil && c.QuotaAt(pacer.Plain) > p.tx.Now
}

// watchQuotas reports the connectors that have run out.
func (p *pool) watchQuotas() {
	for _, c := range p.withQuotas {
		if p.newlyOutOfQuota(c) {
			p.syncHealth(c)
		}
	}
}

// watchHealth follows the changes that time makes to breakers, and returns when it will next make one.
func (p *pool) watchHealth() delayq.Instant {
	next := delayq.Never
	for _, c := range slices.Clone(p.unhealthy) {
		c.Value.breaker.Advance(p.tx.Now)
		p.syncHealth(c)
		next = min(next, c.Value.breaker.NextChange(p.tx.Now))
	}
	return next
}

// enable undoes the disabling of connectors, and returns how many there were.
func (p *pool) enable() (enabled int) {
	for _, c := range slices.Clone(p.unhealthy) {
		if c.Value.disabled {
			c.Value.disabled, c.Value.lastFailure = false, nil
			c.Value.breaker.Reset(p.tx.Now)
			c.SlowStart(p.tx.Now)
			p.syncHealth(c)
			enabled++
		}
	}
	return enabled
}

// newMessageFor tells open breakers of a message that would make a good probe.
func (p *pool) newMessageFor(to *recipient) {
	for _, c := range p.unhealthy {
		if !failing(to) {
			c.Value.breaker.NoteNewMessage()
		}
	}
}

// hold stops an attempt's connector, and any limit that it shares, until then.
func (p *pool) hold(a *Attempt, until delayq.Instant) {
	a.pooled.Hold(until)
	if a.pooled.Value.settings != 0 {
		p.syncHealth(a.pooled)
	}
	p.flights.revokeOn(a.pooled)
	if a.shared != nil {
		a.shared.hold(until)
	}
}

func (p *pool) status(c *pooled, standbysInUse bool) wire.ConnectorStatus {
	now, state, rate := p.tx.Now, &c.Value, c.Value.cfg.EffectiveRate()
	st := wire.ConnectorStatus{
		Name: c.Name, State: wire.ConnectorUp, Limit: rate.String(), LimitPerSecond: rate.PerSecond(), Rate: state.sent.perSecond(now),
		InFlight: c.Slots.InFlight(), MaxInFlight: c.Slots.Limit(), LastFailure: state.lastFailure.Public(), Shared: state.cfg.Limit, CountsCost: c.CountsCost,
	}
	describe := func(l *pacer.Limiter, shared string) {
		for _, q := range l.Quotas {
			st.Quotas = append(st.Quotas, wire.QuotaStatus{Limit: config.Rate(q.Rate()).String(), Left: q.Room(now), Reserved: q.Reserved, Shared: shared, CountsCost: l.CountsCost})
		}
	}
	describe(&c.Limiter, "")
	if c.Shared != nil {
		describe(c.Shared, state.cfg.Limit)
		if shared := state.shared.cfg.Rate; rate.IsZero() || !shared.IsZero() && shared.PerSecond() < rate.PerSecond() {
			st.Limit, st.LimitPerSecond, st.CountsCost = shared.String(), shared.PerSecond(), c.Shared.CountsCost
		}
	}
	until := delayq.Never
	switch condition := state.breaker.State(now); {
	case state.disabled:
		st.State = wire.ConnectorDisabled
	case condition == breaker.Down:
		st.State, until = wire.ConnectorDown, state.breaker.ProbeAt(p.Working(now))
	case c.HeldUntil() > now:
		st.State, until = wire.ConnectorThrottled, c.HeldUntil()
	case c.QuotaAt(pacer.Plain) > now:
		st.State, until = wire.ConnectorOutOfQuota, c.QuotaAt(pacer.Plain)
	case c.Standby && !standbysInUse:
		st.State = wire.ConnectorStandby
	case condition != breaker.Closed:
		st.State = wire.ConnectorFailing
	}
	if state.lastFailure != nil && !st.State.Well() && st.State != wire.ConnectorOutOfQuota {
		st.FailingSince = record.TimeOf(state.failingSince)
	}
	if until != delayq.Never {
		st.Until = record.TimeOf(p.tx.Wall.Add(max(until.Sub(now), 0)))
	}
	return st
}
