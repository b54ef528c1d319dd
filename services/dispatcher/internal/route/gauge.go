package route

import (
	"math"
	"time"

	"github.com/sluice/sluice/pkg/delayq"
)

// gaugeSteps is how many whole steps a gauge looks back.
const gaugeSteps = 3

// gauge measures how much happens a second, for people to look at.
type gauge struct {
	step  time.Duration
	slots [gaugeSteps + 1]struct{ number, amount int64 }
}

// expect makes a step the fewest intervals of a rate that fill a second, so that what keeps to a slow rate
// never reads as more.
func (g *gauge) expect(perSecond float64) {
	step := time.Second
	if perSecond > 0 && !math.IsInf(perSecond, 1) {
		step = time.Duration(math.Ceil(perSecond) / perSecond * float64(time.Second))
	}
	if step != g.step {
		*g = gauge{step: step}
	}
}

func (g *gauge) add(now delayq.Instant, amount int64) {
	number := int64(now) / int64(g.step)
	slot := &g.slots[number%int64(len(g.slots))]
	if slot.number != number {
		slot.number, slot.amount = number, 0
	}
	slot.amount += amount
}

func (g *gauge) perSecond(now delayq.Instant) float64 {
	if g.step == 0 {
		return 0
	}
	number, total := int64(now)/int64(g.step), int64(0)
	for _, slot := range g.slots {
		if age := number - slot.number; age >= 1 && age <= gaugeSteps {
			total += slot.amount
		}
	}
	return float64(total) / (gaugeSteps * g.step.Seconds())
}
