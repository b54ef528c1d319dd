package route

import (
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/series"
)

// LastHour returns the route's figures, minute by minute. They are not stored, so they start afresh with each owner.
func (r *Route) LastHour() *wire.LastHour {
	age := r.state.age()
	hour := &wire.LastHour{
		From: record.TimeOf(r.tx.Wall.Add(series.Start(age) - age)), Until: record.TimeOf(r.tx.Wall), StepSeconds: int(series.Step.Seconds()),
		Delivered: r.answers.deliveredLastHour.Values(age), Waiting: r.waitingLastHour.Values(age), Sent: map[string][]int64{},
	}
	for _, c := range r.pool.All() {
		hour.Sent[c.Name] = c.Value.sentLastHour.Values(age)
	}
	return hour
}
