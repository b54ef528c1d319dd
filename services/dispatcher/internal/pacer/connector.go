package pacer

import (
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/pkg/delayq"
)

// Settings are what the config says of a connector's pace.
type Settings struct {
	Standby, CountsCost bool
	Rate                *Limit // or nil
	Quotas              []*Limit
	// PerSecond is the most that its own and its route's rates allow, or 0 for no bound.
	PerSecond float64
	// Slots is the most requests in flight: for good if Fixed, and otherwise at first.
	Slots int
	Fixed bool
}

// Connector is one member of a [Pool]. C is what the caller keeps for it. It outlives edits of its settings.
type Connector[C any] struct {
	Name  string
	Value C
	Settings
	Slots Slots

	limits    []*Limit
	heldUntil delayq.Instant
	suspended bool
	rotation  *delayq.Rotation[*Connector[C]]
	member    *delayq.Member[*Connector[C]]
}

// changed follows any change to what decides the connector's place in the rotation.
func (c *Connector[C]) changed() {
	if c.available() {
		c.rotation.Resume(c.member)
	} else {
		c.rotation.Suspend(c.member)
	}
}

func (c *Connector[C]) available() bool { return !c.suspended && c.Slots.Vacant() > 0 }

// Suspend takes the connector out of the pool's choice, or with false brings it back. It can still take probes.
// It reports whether this call took it out.
func (c *Connector[C]) Suspend(suspended bool) (newly bool) {
	newly, c.suspended = suspended && !c.suspended, suspended
	c.changed()
	return newly
}

// Hold stops the connector until then, and has it start slowly afterwards. It never shortens a hold.
func (c *Connector[C]) Hold(until delayq.Instant) {
	c.heldUntil = max(c.heldUntil, until)
	c.rotation.Hold(c.member, until)
	c.SlowStart(c.heldUntil)
}

// HeldUntil is when the last hold ends, or ended.
func (c *Connector[C]) HeldUntil() delayq.Instant { return c.heldUntil }

// SlowStart allows one request from then on, and one more at a time with each success.
func (c *Connector[C]) SlowStart(from delayq.Instant) {
	c.Slots.slowStart(from)
	c.changed()
}

// Amount is what a request whose messages have that cost counts for in the connector's limits.
func (c *Connector[C]) Amount(cost int64) int64 {
	if c.CountsCost {
		return cost
	}
	return 1
}

// MaxCost is the most that its quotas allow in one request.
func (c *Connector[C]) MaxCost() int64 {
	return c.least(c.Quotas, func(l *Limit) int64 { return l.Rate().N })
}

// Room is how much cost a request may have at that instant.
func (c *Connector[C]) Room(at delayq.Instant) int64 {
	return c.least(c.limits, func(l *Limit) int64 { return l.Room(at) })
}

func (c *Connector[C]) least(limits []*Limit, of func(*Limit) int64) int64 {
	least := int64(math.MaxInt64)
	for _, l := range limits {
		if c.CountsCost {
			least = min(least, of(l))
		}
	}
	return least
}

// QuotaAt is when its quotas have room for a request of that cost.
func (c *Connector[C]) QuotaAt(cost int64) (at delayq.Instant) {
	if cost > c.MaxCost() {
		return delayq.Never
	}
	for _, q := range c.Quotas {
		at = max(at, q.Next(c.Amount(cost)))
	}
	return at
}

// Next is when its limits and its hold allow a request of that cost. It is Never if it has all that it may in flight.
func (c *Connector[C]) Next(cost int64) delayq.Instant {
	if cost > c.MaxCost() || c.Slots.inFlight >= c.Slots.ceiling() {
		return delayq.Never
	}
	return c.member.Next(c.Amount(cost))
}

// Start takes a slot and reserves the connector's limits, for a request that will be written at or after at.
// It returns those limits. backlog says that the request was waiting for them.
func (c *Connector[C]) Start(at delayq.Instant, cost int64, backlog bool) []*Limit {
	c.Slots.inFlight++
	c.rotation.Reserve(c.member, at, c.Amount(cost), backlog)
	c.changed()
	return slices.Clip(c.limits)
}

// Settled follows the closing of a reservation, which may have made room.
func (c *Connector[C]) Settled() { c.changed() }

// Overdue says that a request in flight no longer counts against the others.
func (c *Connector[C]) Overdue() {
	c.Slots.overdue++
	c.changed()
}

// Succeeded records how long the reply took to a request that was written at that instant.
func (c *Connector[C]) Succeeded(wrote delayq.Instant, took time.Duration) {
	c.Slots.succeeded(wrote, took)
	c.changed()
}

// Release gives up a request's slot.
func (c *Connector[C]) Release(wasOverdue bool) {
	if c.Slots.inFlight--; wasOverdue {
		c.Slots.overdue--
	}
	c.changed()
}
