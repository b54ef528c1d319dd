package service

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sluice/sluice/pkg/wire"
)

// shardMetrics are the same for each service that owns shards, and labelled with its name.
type shardMetrics struct {
	owned, halted prometheus.Gauge
	commitSeconds prometheus.Histogram
	commitBytes   prometheus.Counter
	quarantined   prometheus.Counter
}

func newShardMetrics(r prometheus.Registerer, service wire.Service) *shardMetrics {
	with := promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"service": string(service)}, r))
	return &shardMetrics{
		owned:  with.NewGauge(prometheus.GaugeOpts{Name: "sluice_shards_owned", Help: "Shards that this process runs."}),
		halted: with.NewGauge(prometheus.GaugeOpts{Name: "sluice_shards_halted", Help: "Shards whose logs this process cannot use."}),
		commitSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "sluice_commit_seconds", Help: "Time to store one commit.", Buckets: prometheus.ExponentialBuckets(0.0005, 3, 10),
		}),
		commitBytes: with.NewCounter(prometheus.CounterOpts{Name: "sluice_commit_bytes_total", Help: "Bytes committed."}),
		quarantined: with.NewCounter(prometheus.CounterOpts{Name: "sluice_packs_set_aside_total", Help: "Input packs that could not be decoded."}),
	}
}
