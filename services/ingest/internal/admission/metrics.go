package admission

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/pkg/wire"
)

// scrapeWait is how long a scrape waits for a fresh reading before it makes do with the last.
const scrapeWait = time.Second

var (
	storeBytes = prometheus.NewDesc("sluice_store_bytes", "Bytes in all of the namespace's streams.", nil, nil)
	limitBytes = prometheus.NewDesc("sluice_store_limit_bytes", "The value of --max-store.", nil, nil)
	lagBytes   = prometheus.NewDesc("sluice_main_lag_bytes", "Bytes accepted that the bundler has not yet read.", nil, nil)

	backlogBytes = prometheus.NewDesc("sluice_backlog_bytes",
		"What waiting messages, dead letters and tickets count for, in the store or in memory.", []string{"resource"}, nil)
	backlogLimitBytes = prometheus.NewDesc("sluice_backlog_limit_bytes", "The room that there is for them.", []string{"resource"}, nil)
)

func (b *budget) status() wire.StoreStatus {
	status := wire.StoreStatus{Bytes: b.bytes, LimitBytes: b.store.Limit, BacklogBytes: b.owned, CapacityBytes: b.capacity}
	for _, s := range b.last.shards {
		status.MainLagBytes += s.main
	}
	fullest := -1.0
	for _, ofPolicy := range []bool{false, true} {
		// A process that runs both services knows their limit without asking.
		if m, owned, _ := b.memoryOf(ofPolicy); (m.reported || m.shared) && float64(owned)/float64(m.limit) > fullest {
			status.MemoryBytes, status.MemoryLimitBytes, fullest = owned, m.limit, float64(owned)/float64(m.limit)
		}
	}
	return status
}

// Describe implements [prometheus.Collector].
func (g *Gate) Describe(descs chan<- *prometheus.Desc) {
	descs <- storeBytes
	descs <- limitBytes
	descs <- lagBytes
	descs <- backlogBytes
	descs <- backlogLimitBytes
}

// Collect implements [prometheus.Collector]. It takes a reading, as an idle gate takes none by itself.
func (g *Gate) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeWait)
	defer cancel()
	status, _ := g.Store(ctx)
	metrics <- prometheus.MustNewConstMetric(storeBytes, prometheus.GaugeValue, float64(status.Bytes))
	metrics <- prometheus.MustNewConstMetric(limitBytes, prometheus.GaugeValue, float64(status.LimitBytes))
	metrics <- prometheus.MustNewConstMetric(lagBytes, prometheus.GaugeValue, float64(status.MainLagBytes))
	backlog := func(resource string, bytes, limit int64) {
		metrics <- prometheus.MustNewConstMetric(backlogBytes, prometheus.GaugeValue, float64(bytes), resource)
		metrics <- prometheus.MustNewConstMetric(backlogLimitBytes, prometheus.GaugeValue, float64(limit), resource)
	}
	backlog("store", status.BacklogBytes, status.CapacityBytes)
	if status.MemoryLimitBytes > 0 {
		backlog("memory", status.MemoryBytes, status.MemoryLimitBytes)
	}
}
