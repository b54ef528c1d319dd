package route

import (
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/series"
)

// lastHour is what a route's charts show. It is not stored, so it starts afresh with each owner.
type lastHour struct {
	started   delayq.Instant
	delivered series.Counter
	waiting   series.Peak
}

// age is how long this owner has had the route.
func (r *Route) age() time.Duration { return max(r.tx.Now.Sub(r.lastHour.started), 0) }

// LastHour returns the route's figures, minute by minute.
func (r *Route) LastHour() *wire.LastHour {
	age := r.age()
	hour := &wire.LastHour{
		From: event.Time(r.tx.Wall.Add(series.Start(age) - age)), Until: event.Time(r.tx.Wall), StepSeconds: int(series.Step.Seconds()),
		Delivered: r.lastHour.delivered.Values(age), Waiting: r.lastHour.waiting.Values(age), Sent: map[string][]int64{},
	}
	for _, c := range r.pool.All() {
		hour.Sent[c.Name] = c.Value.sentLastHour.Values(age)
	}
	return hour
}
