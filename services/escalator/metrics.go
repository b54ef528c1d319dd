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
	tickets    [len(wire.TicketStates)]prometheus.Gauge
	due        prometheus.Counter
	lateness   prometheus.Histogram
	dueWaiting prometheus.Gauge

	droppedDue, droppedCommands, skippedMessages, uncovered prometheus.Counter
}

func newMetrics(r prometheus.Registerer) *metrics {
	with := promauto.With(r)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &metrics{
		dueWaiting:      with.NewGauge(prometheus.GaugeOpts{Name: "sluice_due_events_waiting", Help: "Due events that are committed, and not yet in their stream."}),
		droppedDue:      counter("sluice_due_events_dropped_total", "Due events that were never stored, as too many were waiting."),
		droppedCommands: counter("sluice_ticket_commands_dropped_total", "Commands for tickets that do not exist."),
		skippedMessages: counter("sluice_ticket_messages_skipped_total", "Notices and events left out, as their route held its share of the store."),
		uncovered:       counter("sluice_nobody_on_call_total", "Levels that found nobody on call."),
		due:             counter("sluice_due_events_total", "Due events stored."),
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

// gauges is one shard's share of the gauges.
type gauges struct {
	tickets    ladder.Totals
	dueWaiting int
}

// updateGauges replaces a shard's share.
func (m *metrics) updateGauges(share *gauges, now gauges) {
	if *share == now {
		return
	}
	for i, n := range now.tickets {
		m.tickets[i].Add(float64(n - share.tickets[i]))
	}
	m.dueWaiting.Add(float64(now.dueWaiting - share.dueWaiting))
	*share = now
}

func (m *metrics) stored(d *pendingBatch, now time.Time) {
	m.due.Add(float64(len(d.lateFrom)))
	for _, lateFrom := range d.lateFrom {
		m.lateness.Observe(max(now.Sub(lateFrom), 0).Seconds())
	}
}
