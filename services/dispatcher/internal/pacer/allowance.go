package pacer

import (
	"cmp"
	"math"

	"github.com/sluice/sluice/pkg/delayq"
)

// Reading is what one answer's rate-limit headers said: that Remaining more requests are taken before Until.
// Until is 0 for an answer without them.
type Reading struct {
	Wrote, Answered, Until delayq.Instant
	Remaining              int64
}

// Allowance bounds the requests in flight to a receiver, or to one of its recipients, by what it is known to take.
// After a hold that is one, and one more with each success: a slow start. If its answers say how many more it takes, it is
// that, so that the answer which says that none remain comes before any is refused. The zero value sets no bound.
type Allowance struct {
	last Reading
	// During a slow start, which began at rampFrom, only ramp requests may be in flight.
	ramp     int
	rampFrom delayq.Instant
}

// SlowStart begins a slow start at that instant.
func (a *Allowance) SlowStart(from delayq.Instant) { a.ramp, a.rampFrom = 1, from }

// Ramping reports whether a slow start is under way.
func (a *Allowance) Ramping() bool { return a.ramp > 0 }

// Succeeded widens a slow start, which ends at most. A request from before it says nothing of what the receiver takes now.
func (a *Allowance) Succeeded(wrote delayq.Instant, most int) {
	if a.ramp > 0 && wrote >= a.rampFrom {
		a.ramp++
		if a.ramp >= most {
			a.ramp, a.rampFrom = 0, 0
		}
	}
}

// Update takes a reading. Answers come in any order, so more than was last said is believed only of a request
// that left after that was heard.
func (a *Allowance) Update(r Reading) {
	switch {
	case r.Until == 0 && r.Answered >= a.last.Until:
		a.last = Reading{}
	case r.Until != 0 && (r.Answered >= a.last.Until || r.Remaining <= a.last.Remaining || r.Wrote > a.last.Answered):
		a.last = r
		if r.Remaining > 0 && r.Wrote >= a.rampFrom {
			a.ramp, a.rampFrom = 0, 0 // there is no need to find out
		}
	}
}

// Limit is the most requests that may be in flight. When none remain, the caller holds off.
func (a *Allowance) Limit() int {
	return min(cmp.Or(a.ramp, math.MaxInt), cmp.Or(int(min(a.last.Remaining, math.MaxInt32)), math.MaxInt))
}
