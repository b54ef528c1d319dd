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
	favoursUrgent     bool
}

// All returns the connectors in the order in which they were added.
func (p *Pool[C]) All() []*Connector[C] { return p.connectors }

// Clear takes every connector out. Their requests in flight may still finish and be released.
func (p *Pool[C]) Clear() {
	for _, c := range p.connectors {
		c.rotation.Remove(c.member)
	}
	p.connectors, p.favoursUrgent = nil, false
}

// Add puts in a connector that is new, or that Clear took out.
func (p *Pool[C]) Add(c *Connector[C], s Settings) {
	c.Configure(s)
	c.rotation, c.Changed = &p.regular, c.rank
	if c.Standby {
		c.rotation = &p.standbys
	}
	var limits []*delayq.Limit
	for _, l := range c.limits {
		limits = append(limits, l.Limit)
	}
	c.member = c.rotation.Add(c, limits...)
	c.rank()
	p.connectors = append(p.connectors, c)
	p.favoursUrgent = p.favoursUrgent || c.Standby || slices.ContainsFunc(c.allQuotas(), func(q Quota) bool { return q.Reserved > 0 })
}

func (c *Connector[C]) allQuotas() []Quota { return slices.Concat(c.Quotas, c.shared().Quotas) }

// Pick returns the connector whose own limits can take a request soonest, and when; or nil and Never.
// Any time up to soon is as good as now.
func (p *Pool[C]) Pick(now, soon delayq.Instant, need Need) (*Connector[C], delayq.Instant) {
	c, at := p.head(&p.regular, need)
	if at > soon && p.UsesStandbys(now, need) {
		if standby, sooner := p.head(&p.standbys, need); sooner < at {
			return standby, sooner
		}
	}
	return c, at
}

func (p *Pool[C]) head(r *delayq.Rotation[*Connector[C]], need Need) (*Connector[C], delayq.Instant) {
	m, at := r.Head()
	if m == nil {
		return nil, delayq.Never
	}
	if c := m.Value; c.suits(need) && c.Next(need) == at { // the rotation goes by the least that a request can need
		return c, at
	}
	return p.soonest(r, need, (*Connector[C]).Next)
}

func (p *Pool[C]) soonest(r *delayq.Rotation[*Connector[C]], need Need, next func(*Connector[C], Need) delayq.Instant) (best *Connector[C], at delayq.Instant) {
	at = delayq.Never
	for _, c := range p.connectors {
		if c.rotation == r && c.suits(need) && next(c, need) < at {
			best, at = c, next(c, need)
		}
	}
	return best, at
}

// PickAny returns a connector that can take a request by the deadline, as far as shared limits allow too, and when; or nil.
// It is a standby only if no other will do.
func (p *Pool[C]) PickAny(deadline delayq.Instant, need Need) (*Connector[C], delayq.Instant) {
	next := func(c *Connector[C], need Need) delayq.Instant {
		if c.Shared != nil {
			return max(c.Next(need), c.Shared.Next(need))
		}
		return c.Next(need)
	}
	for _, r := range []*delayq.Rotation[*Connector[C]]{&p.regular, &p.standbys} {
		if c, at := p.soonest(r, need, next); at <= deadline {
			return c, at
		}
	}
	return nil, delayq.Never
}

// FavoursUrgent reports whether an urgent request may find a connector where another finds none.
func (p *Pool[C]) FavoursUrgent() bool { return p.favoursUrgent }

// UsesStandbys reports whether a request may go by a standby: every other connector is suspended or out of quota.
func (p *Pool[C]) UsesStandbys(now delayq.Instant, need Need) bool {
	return p.standbys.Len() > 0 && !slices.ContainsFunc(p.connectors, func(c *Connector[C]) bool {
		return !c.Standby && !c.suspended && c.QuotaAt(need) <= now && (!need.Urgent || c.HeldUntil() <= now)
	})
}

// Working reports whether some connector is neither suspended nor out of quota.
func (p *Pool[C]) Working(now delayq.Instant) bool {
	return slices.ContainsFunc(p.connectors, func(c *Connector[C]) bool { return !c.suspended && c.QuotaAt(Plain) <= now })
}

// OutOfQuota reports whether every connector is.
func (p *Pool[C]) OutOfQuota(now delayq.Instant) bool {
	return !slices.ContainsFunc(p.connectors, func(c *Connector[C]) bool { return c.QuotaAt(Plain) <= now })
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
	standbys := p.UsesStandbys(now, Plain)
	for _, c := range p.connectors {
		if !c.suspended && c.Standby == standbys {
			load.Vacant += c.Slots.Vacant()
			load.Ceiling += c.Slots.ceiling()
			load.MayHang += c.Slots.overdue
			if c.Slots.Ramping() {
				load.Ramping, load.MayHang = true, load.MayHang+c.Slots.inFlight-c.Slots.overdue
			}
		}
	}
	return load
}

// MaxCost is the most that any connector's quotas allow in one request.
func (p *Pool[C]) MaxCost(urgent bool) (most int64) {
	for _, c := range p.connectors {
		most = max(most, c.MaxCost(urgent))
	}
	return most
}

// QuotaWait estimates how long the quotas will hold up that many requests, of that cost each.
func (p *Pool[C]) QuotaWait(now delayq.Instant, requests float64, cost int64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	allows := func(seconds int) bool {
		wait, total := time.Duration(seconds)*time.Second, 0.0
		for _, c := range p.connectors {
			most := math.Inf(1)
			for _, l := range []*Limiter{&c.Limiter, c.shared()} {
				for _, q := range l.Quotas {
					// Each whole period brings a whole quota, and the rest of the time what leaves the window in it.
					rate := q.Rate()
					amount := float64(wait/rate.Per)*float64(rate.N-q.Reserved) + float64(max(q.Room(now.Add(wait%rate.Per))-q.Reserved, 0))
					most = min(most, amount/float64(l.Amount(cost)))
				}
			}
			total += most
		}
		return total >= requests
	}
	return time.Duration(sort.Search(century, allows)) * time.Second
}
