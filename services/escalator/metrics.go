package escalator

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

// metrics add up the shards that this process owns.
type metrics struct {
	tickets  [len(wire.TicketStates)]prometheus.Gauge
	due      prometheus.Counter
	lateness prometheus.Histogram
}

func newMetrics(r prometheus.Registerer) *metrics {
	with := promauto.With(r)
	m := &metrics{
		due: with.NewCounter(prometheus.CounterOpts{Name: "sluice_due_events_total", Help: "Due events stored."}),
		lateness: with.NewHistogram(prometheus.HistogramOpts{
			Name: "sluice_due_lateness_seconds", Help: "Time from a level falling due to its event being stored.",
			Buckets: []float64{0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5, 30, 300, 3600},
		}),
	}
	tickets := with.NewGaugeVec(prometheus.GaugeOpts{Name: "sluice_tickets", Help: "Tickets on the shards that this process runs."}, []string{"state"})
	for i, state := range wire.TicketStates {
		m.tickets[i] = tickets.WithLabelValues(string(state))
	}
	return m
}

// recount replaces one shard's share of the gauges.
func (m *metrics) recount(share *ladder.Totals, totals ladder.Totals) {
	for i, n := range totals {
		if n != share[i] {
			m.tickets[i].Add(float64(n - share[i]))
		}
	}
	*share = totals
}

func (m *metrics) stored(d *delivery, now time.Time) {
	m.due.Add(float64(len(d.owed)))
	for _, owed := range d.owed {
		m.lateness.Observe(max(now.Sub(owed), 0).Seconds())
	}
}
