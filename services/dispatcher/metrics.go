package dispatcher

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// maxLabelledRoutes bounds the routes of a shard that have series of their own, the first by name, beside those
	// from the file and those in trouble, which always have. The rest are added up under otherRoutes, which no route can be called.
	maxLabelledRoutes = 100
	otherRoutes       = "(other)"
	scrapeTimeout     = time.Second
)

var (
	routeLabels, connectorLabels = []string{"shard", "route"}, []string{"shard", "route", "connector"}

	waitingDesc = prometheus.NewDesc("sluice_messages_waiting", "Messages that have yet to end.", routeLabels, nil)
	delayedDesc = prometheus.NewDesc("sluice_messages_delayed", "Waiting messages whose send_at or retry is still to come.", routeLabels, nil)
	deadDesc    = prometheus.NewDesc("sluice_messages_dead", "Dead letters.", routeLabels, nil)
	endedDesc   = prometheus.NewDesc("sluice_messages_ended_total", "Messages that have ended, by how.", append(routeLabels[:2:2], "state"), nil)
	upDesc      = prometheus.NewDesc("sluice_connector_up", "0 while a connector is down or disabled.", connectorLabels, nil)
	rateDesc    = prometheus.NewDesc("sluice_connector_rate", "What a connector sent a second, lately.", connectorLabels, nil)
	limitDesc   = prometheus.NewDesc("sluice_connector_limit", "What a connector may send a second.", connectorLabels, nil)
)

// metrics counts requests as they end, and asks the shards for the rest when it is scraped.
type metrics struct {
	requests       map[wire.Outcome]prometheus.Counter
	requestSeconds prometheus.Histogram
	waitSeconds    prometheus.Histogram

	mu     sync.Mutex
	shards map[*shard]*query.Server
}

func newMetrics(r prometheus.Registerer) *metrics {
	with := promauto.With(r)
	m := &metrics{
		requests: map[wire.Outcome]prometheus.Counter{}, shards: map[*shard]*query.Server{},
		requestSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "sluice_request_seconds", Help: "Time from writing a request to its outcome.", Buckets: prometheus.ExponentialBuckets(0.001, 3, 10),
		}),
		waitSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "sluice_delivery_seconds", Help: "Time from when a request's first message could leave to its delivery.", Buckets: prometheus.ExponentialBuckets(0.004, 4, 13),
		}),
	}
	requests := with.NewCounterVec(prometheus.CounterOpts{Name: "sluice_requests_total", Help: "Requests, by outcome."}, []string{"outcome"})
	for _, o := range []wire.Outcome{wire.OutcomeDelivered, wire.OutcomeThrottled, wire.OutcomeRetry, wire.OutcomeDead, wire.OutcomeCancelled} {
		m.requests[o] = requests.WithLabelValues(string(o))
	}
	r.MustRegister(m)
	return m
}

func (m *metrics) finished(r *event.Report) {
	m.requests[r.Outcome].Inc()
	if r.Written {
		m.requestSeconds.Observe(r.Took.Seconds())
	}
	if r.Outcome == wire.OutcomeDelivered {
		m.waitSeconds.Observe(r.Waited.Seconds())
	}
}

// watch includes a shard in scrapes until the function that it returns is called.
func (m *metrics) watch(s *shard, q *query.Server) func() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shards[s] = q
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.shards, s)
	}
}

func (m *metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{waitingDesc, delayedDesc, deadDesc, endedDesc, upDesc, rateDesc, limitDesc} {
		descs <- d
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	shards := maps.Clone(m.shards)
	m.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for s, q := range shards {
		asking.Go(func() {
			// A shard that is still recovering is left out of this scrape.
			routes, _ := s.scrape(loopOf(ctx, q))
			for _, r := range routes {
				collectRoute(out, strconv.Itoa(s.index), r)
			}
		})
	}
	asking.Wait()
}

// scrape returns the routes that have series of their own, and the sum of the rest. It wakes no route.
func (s *shard) scrape(turn onLoop) ([]wire.RouteStatus, error) {
	var names []string
	if err := turn(func(time.Time) { names = s.routes.names(true) }); err != nil {
		return nil, err
	}
	slices.Sort(names)
	cfg := s.config()
	var routes []wire.RouteStatus
	sum, summed, spare := wire.RouteStatus{Name: otherRoutes}, false, maxLabelledRoutes
	for batch := range slices.Chunk(names, routesPerTurn) {
		var statuses []wire.RouteStatus
		if err := turn(func(now time.Time) { statuses = s.metricsOf(now, batch) }); err != nil {
			return nil, err
		}
		for _, r := range statuses {
			switch settings := cfg.Route(r.Name); {
			case settings != nil && !settings.FromAPI, r.InTrouble():
				routes = append(routes, r)
			case spare > 0:
				routes, spare = append(routes, r), spare-1
			default:
				summed = true
				sum.Waiting, sum.Delayed = sum.Waiting+r.Waiting, sum.Delayed+r.Delayed
				sum.Delivered, sum.Expired = sum.Delivered+r.Delivered, sum.Expired+r.Expired
				sum.Cancelled, sum.Dropped = sum.Cancelled+r.Cancelled, sum.Dropped+r.Dropped
			}
		}
	}
	if summed {
		routes = append(routes, sum)
	}
	return routes, nil
}

// metricsOf returns what the metrics show of those of the routes that are listed.
func (s *shard) metricsOf(now time.Time, names []string) []wire.RouteStatus {
	s.at(now)
	statuses := make([]wire.RouteStatus, 0, len(names))
	for _, name := range names {
		if r := s.routes.byName[name]; r != nil && r.Listed() {
			statuses = append(statuses, r.Status())
		} else if sleeping, ok := s.routes.sleeping[name]; ok && s.applied.Route(name) != nil {
			statuses = append(statuses, sleeping.Metrics(name, s.applied.Route(name)))
		}
	}
	return statuses
}

func collectRoute(out chan<- prometheus.Metric, shard string, r wire.RouteStatus) {
	gauge := func(d *prometheus.Desc, v float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, v, append([]string{shard, r.Name}, labels...)...)
	}
	gauge(waitingDesc, float64(r.Waiting))
	gauge(delayedDesc, float64(r.Delayed))
	gauge(deadDesc, float64(r.Dead))
	for state, n := range map[string]int64{"delivered": r.Delivered, "expired": r.Expired, "cancelled": r.Cancelled, "dropped": r.Dropped} {
		out <- prometheus.MustNewConstMetric(endedDesc, prometheus.CounterValue, float64(n), shard, r.Name, state)
	}
	for _, c := range r.Connectors {
		up := 1.0
		if c.State == wire.ConnectorDown || c.State == wire.ConnectorDisabled {
			up = 0
		}
		gauge(upDesc, up, c.Name)
		gauge(rateDesc, c.Rate, c.Name)
		if c.LimitPerSecond > 0 {
			gauge(limitDesc, c.LimitPerSecond, c.Name)
		}
	}
}
