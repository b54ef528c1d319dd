package admission

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// scrapeWait is how long a scrape waits for a fresh reading before it makes do with the last.
const scrapeWait = time.Second

var (
	storeBytes = prometheus.NewDesc("sluice_store_bytes", "Bytes in all of the namespace's streams.", nil, nil)
	limitBytes = prometheus.NewDesc("sluice_store_limit_bytes", "The value of --max-store.", nil, nil)
	lagBytes   = prometheus.NewDesc("sluice_main_lag_bytes", "Bytes accepted that the bundler has not yet read.", nil, nil)
)

// Describe implements [prometheus.Collector].
func (g *Gate) Describe(descs chan<- *prometheus.Desc) {
	descs <- storeBytes
	descs <- limitBytes
	descs <- lagBytes
}

// Collect implements [prometheus.Collector]. It takes a reading, as an idle gate takes none by itself.
func (g *Gate) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeWait)
	defer cancel()
	status, _ := g.Store(ctx)
	metrics <- prometheus.MustNewConstMetric(storeBytes, prometheus.GaugeValue, float64(status.Bytes))
	metrics <- prometheus.MustNewConstMetric(limitBytes, prometheus.GaugeValue, float64(status.LimitBytes))
	metrics <- prometheus.MustNewConstMetric(lagBytes, prometheus.GaugeValue, float64(status.MainLagBytes))
}
