package pacer

import (
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/pkg/delayq"
)

// Settings are what the config says of a connector's pace, or of a shared limit.
type Settings struct {
	CountsCost bool
	Rate       *Limit // or nil
	Quotas     []Quota
	// PerSecond is the most that all rates which bind it allow, or 0 for no bound.
	PerSecond float64
	// Slots is the most requests in flight: for good if Fixed, and otherwise at first.
	Slots int
	Fixed bool
}

// Quota is a limit that is not paced, of which Reserved is for urgent requests alone.
type Quota struct {
	*Limit
	Reserved int64
}

func (q Quota) keptFrom(urgent bool) int64 {
	if urgent {
		return 0
	}
	return q.Reserved
}

// Need describes a request for which a connector is to be picked.
type Need struct {
	Cost int64
	// Urgent lets it use the reserve of a quota, and a standby while the other connectors are on hold.
	Urgent bool
	// Avoid names connectors that it must not go by.
	Avoid []string
}

// Plain is the need of an ordinary message.
var Plain = Need{Cost: 1}

// Limiter is a rate, quotas, a hold and in-flight slots: a connector's own, or those that several share. It outlives edits.
type Limiter struct {
	Settings
	Slots Slots
	// Changed follows anything that may let a request go sooner or later.
	Changed func()

	limits    []*Limit
	heldUntil delayq.Instant
}

// Configure applies new settings.
func (l *Limiter) Configure(s Settings) {
	l.Settings, l.limits = s, nil
	l.Slots.base, l.Slots.fixed, l.Slots.perSecond = s.Slots, s.Fixed, s.PerSecond
	if s.Rate != nil {
		l.limits = append(l.limits, s.Rate)
	}
	for _, q := range s.Quotas {
		l.limits = append(l.limits, q.Limit)
	}
}

// Limits returns the rate and the quotas.
func (l *Limiter) Limits() []*Limit { return slices.Clip(l.limits) }

// Amount is what a request whose messages have that cost counts for.
func (l *Limiter) Amount(cost int64) int64 {
	if l.CountsCost {
		return cost
	}
	return 1
}

func (l *Limiter) maxCost(urgent bool) int64 {
	most := int64(math.MaxInt64)
	for _, q := range l.Quotas {
		if l.CountsCost {
			most = min(most, q.Rate().N-q.keptFrom(urgent))
		}
	}
	return most
}

func (l *Limiter) room(at delayq.Instant) int64 {
	room := int64(math.MaxInt64)
	if l.CountsCost && l.Rate != nil {
		room = l.Rate.Room(at)
	}
	for _, q := range l.Quotas {
		if l.CountsCost {
			room = min(room, q.Room(at)-q.Reserved)
		}
	}
	return room
}

// OwnQuotaAt is when its quotas have room for a request.
func (l *Limiter) OwnQuotaAt(need Need) (at delayq.Instant) {
	if need.Cost > l.maxCost(need.Urgent) {
		return delayq.Never
	}
	for _, q := range l.Quotas {
		at = max(at, q.Next(l.Amount(need.Cost)+q.keptFrom(need.Urgent)))
	}
	return at
}

// Next is when its limits and its hold allow a request. It is Never if it has all that it may in flight.
func (l *Limiter) Next(need Need) delayq.Instant {
	if l.Slots.inFlight >= l.Slots.ceiling() {
		return delayq.Never
	}
	at := max(l.heldUntil, l.OwnQuotaAt(need))
	if l.Rate != nil {
		at = max(at, l.Rate.Next(l.Amount(need.Cost)))
	}
	return at
}

// Start takes a slot and reserves the limits, for a request that will be written at or after at.
// backlog says that the request was waiting for them.
func (l *Limiter) Start(at delayq.Instant, cost int64, backlog bool) {
	for _, limit := range l.limits {
		limit.Reserve(at, l.Amount(cost), backlog)
	}
	l.Slots.inFlight++
	l.Changed()
}

// Hold stops requests until then, and has them start slowly afterwards. It never shortens a hold.
func (l *Limiter) Hold(until delayq.Instant) {
	l.heldUntil = max(l.heldUntil, until)
	l.SlowStart(l.heldUntil)
}

// OwnHold is when the last hold ends, or ended.
func (l *Limiter) OwnHold() delayq.Instant { return l.heldUntil }

// SlowStart allows one request from then on, and one more at a time with each success.
func (l *Limiter) SlowStart(from delayq.Instant) {
	l.Slots.Allowance.SlowStart(from)
	l.Changed()
}

// Overdue says that a request in flight no longer counts against the others.
func (l *Limiter) Overdue() {
	l.Slots.overdue++
	l.Changed()
}

// Succeeded records how long the reply took to a request that was written at that instant.
func (l *Limiter) Succeeded(wrote delayq.Instant, took time.Duration) {
	l.Slots.succeeded(wrote, took)
	l.Changed()
}

// UpdateAllowance takes what an answer said of the receiver's own limit.
func (l *Limiter) UpdateAllowance(r Reading) {
	l.Slots.Allowance.Update(r)
	l.Changed()
}

// Release gives up a request's slot.
func (l *Limiter) Release(wasOverdue bool) {
	l.Slots.inFlight--
	if wasOverdue {
		l.Slots.overdue--
	}
	l.Changed()
}
