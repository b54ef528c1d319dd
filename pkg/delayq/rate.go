package delayq

import (
	"math"
	"math/bits"
	"time"
)

// Rate allows N sends, or N units of cost, in any period of length Per. The
// zero Rate, like any whose N or Per is not positive, sets no limit.
type Rate struct {
	N   int64
	Per time.Duration
}

// Per returns the rate of n in every d.
func Per(n int64, d time.Duration) Rate { return Rate{N: n, Per: d} }

// Window returns how long a send counts against the rate: Per, stretched by 1%
// (one second at most) so that jitter on the way cannot make a receiver see
// more than N in Per.
func (r Rate) Window() time.Duration {
	if !r.limits() {
		return 0
	}
	return time.Duration(Instant(r.Per).Add(min(r.Per/100, time.Second)))
}

func (r Rate) limits() bool { return r.N > 0 && r.Per > 0 }

// span returns the time that cost takes at this rate. Both carry and rest are
// in Nths of a nanosecond: feeding each rest into the next call avoids drift.
func (r Rate) span(cost int64, carry uint64) (d time.Duration, rest uint64) {
	hi, lo := bits.Mul64(uint64(cost), uint64(r.Per))
	lo, over := bits.Add64(lo, carry, 0)
	hi += over
	if hi >= uint64(r.N) {
		return math.MaxInt64, 0
	}
	whole, rest := bits.Div64(hi, lo, uint64(r.N))
	return time.Duration(min(whole, math.MaxInt64)), rest
}
