package pacer

import (
	"math"
	"time"

	"github.com/sluice/sluice/pkg/delayq"
)

const (
	// Slots that are not fixed rise to twice what the rate and the usual reply need, up to maxSlots.
	maxSlots = 1024
	// maxWithOverdue bounds a connector's requests in all, where overdue ones take no slot.
	maxWithOverdue = 4 * maxSlots
	// A request is overdue after overdueFactor times the usual reply, and leastOverdue at least.
	overdueFactor = 10
	leastOverdue  = time.Second
	// A probe is overdue sooner, as the whole connector waits for it.
	probeOverdueFactor = 2
	leastProbeOverdue  = leastOverdue / 2
)

// Slots bounds a connector's requests in flight.
type Slots struct {
	base      int
	fixed     bool    // base is the operator's, and is never exceeded
	perSecond float64 // the most that the rates allow, or 0 for no bound

	inFlight, overdue int
	reply             time.Duration // the usual time of a success
	Allowance         Allowance
}

// InFlight is the number of requests that have been started and not released.
func (s *Slots) InFlight() int { return s.inFlight }

// Limit is how many slots there are now, a slow start aside.
func (s *Slots) Limit() int {
	if s.fixed {
		return s.base
	}
	return max(s.base, int(min(math.Ceil(2*s.perSecond*s.reply.Seconds()), maxSlots)))
}

// PerReply is how many requests the rates let out during one usual reply; 0 with no rate, or before any success.
func (s *Slots) PerReply() int { return min(int(s.perSecond*s.reply.Seconds()), s.Limit()) }

// ceiling bounds all requests, overdue ones and probes included.
func (s *Slots) ceiling() int {
	if s.fixed {
		return s.base
	}
	return max(s.base, maxWithOverdue)
}

// Vacant is how many more requests may start.
func (s *Slots) Vacant() int {
	limit := min(s.Limit(), s.Allowance.Limit())
	return max(min(limit-(s.inFlight-s.overdue), s.ceiling()-s.inFlight), 0)
}

// Ramping reports whether a slow start is under way.
func (s *Slots) Ramping() bool { return s.Allowance.Ramping() }

// OverdueAfter is how long a request may take before it is overdue.
func (s *Slots) OverdueAfter(probe bool) time.Duration {
	if probe {
		return max(probeOverdueFactor*s.reply, leastProbeOverdue)
	}
	return max(overdueFactor*s.reply, leastOverdue)
}

// Quick reports whether replies are known to come within leastOverdue, and none is overdue.
func (s *Slots) Quick() bool { return s.reply > 0 && s.reply < leastOverdue && s.overdue == 0 }

func (s *Slots) succeeded(wrote delayq.Instant, took time.Duration) {
	took = max(took, 1)
	if s.reply == 0 {
		s.reply = took
	}
	s.reply += (took - s.reply) / 8
	s.Allowance.Succeeded(wrote, s.Limit())
}
