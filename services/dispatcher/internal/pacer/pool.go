package pacer

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/sluice/sluice/pkg/delayq"
)

// Pool is a route's connectors, in a delay queue by when each may next send. The zero value is empty.
type Pool[C any] struct {
	connectors        []*Connector[C]
	regular, standbys delayq.Rotation[*Connector[C]]
}

// All returns the connectors in the order in which they were added.
func (p *Pool[C]) All() []*Connector[C] { return p.connectors }

// Clear takes every connector out. Their requests in flight may still be settled and released.
func (p *Pool[C]) Clear() {
	for _, c := range p.connectors {
		c.rotation.Remove(c.member)
	}
	p.connectors = nil
}

// Add puts in a connector that is new, or that Clear took out.
func (p *Pool[C]) Add(c *Connector[C], s Settings) {
	c.Settings, c.limits, c.rotation = s, s.Quotas, &p.regular
	c.Slots.base, c.Slots.fixed, c.Slots.perSecond = s.Slots, s.Fixed, s.PerSecond
	if s.Rate != nil {
		c.limits = append([]*Limit{s.Rate}, s.Quotas...)
	}
	if s.Standby {
		c.rotation = &p.standbys
	}
	var limits []*delayq.Limit
	for _, l := range c.limits {
		limits = append(limits, l.Limit)
	}
	c.member = c.rotation.Add(c, limits...)
	c.rotation.Hold(c.member, c.heldUntil)
	c.changed()
	p.connectors = append(p.connectors, c)
}

// Need describes a request that is to be placed.
type Need struct {
	Cost int64
	// Urgent lets it use a standby while the other connectors are on hold.
	Urgent bool
}

// Pick returns the connector that can take a request soonest, and when; or nil and Never.
// Any time up to soon is as good as now.
func (p *Pool[C]) Pick(now, soon delayq.Instant, need Need) (*Connector[C], delayq.Instant) {
	c, at := p.head(&p.regular, need.Cost)
	if at > soon && p.UsesStandbys(now, need) {
		if standby, sooner := p.head(&p.standbys, need.Cost); sooner < at {
			return standby, sooner
		}
	}
	return c, at
}

func (p *Pool[C]) head(r *delayq.Rotation[*Connector[C]], cost int64) (*Connector[C], delayq.Instant) {
	m, at := r.Head()
	if m == nil {
		return nil, delayq.Never
	}
	if m.Value.Next(cost) == at { // else the cost is more than it has room for
		return m.Value, at
	}
	return p.soonest(cost, func(c *Connector[C]) bool { return c.rotation == r })
}

func (p *Pool[C]) soonest(cost int64, eligible func(*Connector[C]) bool) (best *Connector[C], at delayq.Instant) {
	at = delayq.Never
	for _, c := range p.connectors {
		if c.available() && eligible(c) {
			if next := c.Next(cost); next < at {
				best, at = c, next
			}
		}
	}
	return best, at
}

// PickOther returns a connector that is not named in avoid and can take a request by the deadline, and when; or nil.
// It is a standby only if no other will do.
func (p *Pool[C]) PickOther(deadline delayq.Instant, cost int64, avoid []string) (*Connector[C], delayq.Instant) {
	for _, standby := range []bool{false, true} {
		c, at := p.soonest(cost, func(c *Connector[C]) bool { return c.Standby == standby && !slices.Contains(avoid, c.Name) })
		if at <= deadline {
			return c, at
		}
	}
	return nil, delayq.Never
}

// HasStandbys reports whether any connector is one.
func (p *Pool[C]) HasStandbys() bool { return p.standbys.Len() > 0 }

// UsesStandbys reports whether a request may go by a standby: every other connector is suspended or out of quota.
func (p *Pool[C]) UsesStandbys(now delayq.Instant, need Need) bool {
	return p.HasStandbys() && !slices.ContainsFunc(p.connectors, func(c *Connector[C]) bool {
		return !c.Standby && !c.suspended && c.QuotaAt(need.Cost) <= now && (!need.Urgent || c.heldUntil <= now)
	})
}

// Working reports whether some connector is neither suspended nor out of quota.
func (p *Pool[C]) Working(now delayq.Instant) bool {
	return slices.ContainsFunc(p.connectors, func(c *Connector[C]) bool { return !c.suspended && c.QuotaAt(1) <= now })
}

// OutOfQuota reports whether every connector is.
func (p *Pool[C]) OutOfQuota(now delayq.Instant) bool {
	return !slices.ContainsFunc(p.connectors, func(c *Connector[C]) bool { return c.QuotaAt(1) <= now })
}

// Load sums up the slots of the connectors that have the traffic.
type Load struct {
	Vacant int
	// MayHang counts their overdue requests, and during a slow start all, of the Ceiling that they may have in flight.
	MayHang, Ceiling int
	// Ramping means that one of them is in a slow start.
	Ramping bool
}

// Load takes time in proportion to the number of connectors.
func (p *Pool[C]) Load(now delayq.Instant) (load Load) {
	standbys := p.UsesStandbys(now, Need{Cost: 1})
	for _, c := range p.connectors {
		if !c.suspended && c.Standby == standbys {
			load.Vacant += c.Slots.Vacant()
			load.Ceiling += c.Slots.ceiling()
			if load.MayHang += c.Slots.overdue; c.Slots.Ramping() {
				load.Ramping, load.MayHang = true, load.MayHang+c.Slots.inFlight-c.Slots.overdue
			}
		}
	}
	return load
}

// MaxCost is the most that any connector's quotas allow in one request.
func (p *Pool[C]) MaxCost() (most int64) {
	for _, c := range p.connectors {
		most = max(most, c.MaxCost())
	}
	return most
}

// QuotaWait estimates how long the quotas will hold up that many requests, of that cost each.
func (p *Pool[C]) QuotaWait(now delayq.Instant, requests, cost float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	allows := func(seconds int) bool {
		total := 0.0
		for _, c := range p.connectors {
			most := math.Inf(1)
			for _, q := range c.Quotas {
				// Each whole period brings a whole quota, and the rest of the time what leaves the window in it.
				wait, rate := time.Duration(seconds)*time.Second, q.Rate()
				most = min(most, float64(wait/rate.Per)*float64(rate.N)+float64(q.Room(now.Add(wait%rate.Per))))
			}
			if c.CountsCost {
				most /= cost
			}
			total += most
		}
		return total >= requests
	}
	return time.Duration(sort.Search(century, allows)) * time.Second
}
