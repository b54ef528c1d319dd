// Package series keeps the last hour of a figure, minute by minute, for people to look at. It does no I/O and reads no clock.
//
// There may be 100,000 routes, so a series is one pointer until it has something to keep, and then 144 bytes.
// Time is given as an age: how long the series' owner has existed. It must not fall from one call to the next.
package series

import (
	"math/bits"
	"time"
)

// A series has up to Steps values, each for one Step. The last is for the step under way.
const (
	Step  = time.Minute
	Steps = 60
)

// Start is the age at which the first of a series' values begins.
func Start(age time.Duration) time.Duration { return time.Duration(firstStep(age)) * Step }

func stepAt(age time.Duration) int64    { return int64(age / Step) }
func firstStep(age time.Duration) int64 { return max(stepAt(age)-Steps+1, 0) }

// Counter keeps how much happened in each step. The zero value is ready for use.
type Counter struct{ ring *ring }

// Add counts n more.
func (c *Counter) Add(age time.Duration, n int64) {
	if c.ring == nil {
		c.ring = new(ring)
	}
	c.ring.advance(stepAt(age))
	c.ring.current += n
}

// Values returns the counts, oldest first.
func (c *Counter) Values(age time.Duration) []int64 { return c.ring.values(age) }

// Peak keeps the highest that a level was in each step. The zero value is ready for use, at a level of 0.
type Peak struct{ ring *ring }

// Set gives the level from now on.
func (p *Peak) Set(age time.Duration, level int64) {
	if p.ring == nil {
		if level == 0 {
			return
		}
		p.ring = new(ring)
	}
	p.ring.advance(stepAt(age))
	p.ring.current, p.ring.initial = max(p.ring.current, level), level
}

// Values returns the peaks, oldest first.
func (p *Peak) Values(age time.Duration) []int64 { return p.ring.values(age) }

type ring struct {
	// current is the value of the step with that number, and initial the one with which each later step begins.
	step, current, initial int64
	// past has the steps before it, each at its number modulo Steps.
	past [Steps]rounded
}

func (r *ring) advance(to int64) {
	for r.step < to {
		r.past[r.step%Steps], r.current = round(r.current), r.initial
		r.step = max(r.step+1, to-Steps)
	}
}

func (r *ring) values(age time.Duration) []int64 {
	first := firstStep(age)
	values := make([]int64, stepAt(age)-first+1)
	if r == nil {
		return values
	}
	r.advance(stepAt(age))
	for i := range values {
		values[i] = r.past[(first+int64(i))%Steps].value()
	}
	values[len(values)-1] = r.current
	return values
}

// rounded is a number in 16 bits: its highest 11, and how many follow them. It is exact below 2,048, and at most 0.1% low above.
type rounded uint16

const (
	keptBits   = 11
	maxRounded = 1<<(keptBits+1<<(16-keptBits)-1) - 1
)

func round(n int64) rounded {
	n = min(max(n, 0), maxRounded)
	dropped := max(bits.Len64(uint64(n))-keptBits, 0)
	return rounded(dropped<<keptBits) | rounded(n>>dropped)
}

func (r rounded) value() int64 { return int64(r&(1<<keptBits-1)) << (r >> keptBits) }
