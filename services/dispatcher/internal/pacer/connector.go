package pacer

import (
	"slices"

	"github.com/sluice/sluice/pkg/delayq"
)

// Connector is one member of a [Pool]. C is what the caller keeps for it. It outlives edits of its settings.
type Connector[C any] struct {
	Name    string
	Value   C
	Standby bool
	Limiter
	// Shared is the limit that it shares with other routes' connectors, or nil. Who goes next under that is for the caller to decide.
	Shared *Limiter

	suspended bool
	rotation  *delayq.Rotation[*Connector[C]]
	member    *delayq.Member[*Connector[C]]
}

// rank brings the connector's position in the rotation up to date.
func (c *Connector[C]) rank() {
	c.rotation.Hold(c.member, c.heldUntil)
	if c.available() {
		c.rotation.Resume(c.member)
	} else {
		c.rotation.Suspend(c.member)
	}
}

func (c *Connector[C]) available() bool { return !c.suspended && c.Slots.Vacant() > 0 }

func (c *Connector[C]) suits(need Need) bool {
	return c.available() && !slices.Contains(need.Avoid, c.Name) && need.Cost <= c.MaxCost(need.Urgent)
}

// Suspend takes the connector out of the pool's choice, or with false brings it back. It can still take probes.
// It reports whether this call took it out.
func (c *Connector[C]) Suspend(suspended bool) (newly bool) {
	newly, c.suspended = suspended && !c.suspended, suspended
	c.rank()
	return newly
}

// Start is [Limiter.Start] for the connector's own limits, and ends its turn.
func (c *Connector[C]) Start(at delayq.Instant, cost int64, backlog bool) {
	c.Slots.inFlight++
	c.rotation.Reserve(c.member, at, c.Amount(cost), backlog)
	c.rank()
}

// noLimit stands in for a shared limit where there is none.
var noLimit Limiter

func (c *Connector[C]) shared() *Limiter {
	if c.Shared == nil {
		return &noLimit
	}
	return c.Shared
}

// The methods below take both its own limits and the shared ones into account.

// HeldUntil is when the last hold ends, or ended.
func (c *Connector[C]) HeldUntil() delayq.Instant { return max(c.heldUntil, c.shared().heldUntil) }

// MaxCost is the most that the quotas allow in one request.
func (c *Connector[C]) MaxCost(urgent bool) int64 {
	return min(c.maxCost(urgent), c.shared().maxCost(urgent))
}

// Room is how much cost a request may have at that instant, leaving the reserves alone.
func (c *Connector[C]) Room(at delayq.Instant) int64 { return min(c.room(at), c.shared().room(at)) }

// QuotaAt is when the quotas have room for a request.
func (c *Connector[C]) QuotaAt(need Need) delayq.Instant {
	return max(c.OwnQuotaAt(need), c.shared().OwnQuotaAt(need))
}
