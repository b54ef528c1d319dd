package health

import "github.com/prometheus/client_golang/prometheus"

var (
	stuckDesc   = prometheus.NewDesc("sluice_work_stuck", "Pieces of work that wait and do not move.", []string{"part"}, nil)
	damagedDesc = prometheus.NewDesc("sluice_work_damaged", "Pieces of work that are halted because stored data is lost.", nil, nil)
)

// Describe implements [prometheus.Collector].
func (m *Monitor) Describe(descs chan<- *prometheus.Desc) {
	descs <- stuckDesc
	descs <- damagedDesc
}

// Collect implements [prometheus.Collector].
func (m *Monitor) Collect(out chan<- prometheus.Metric) {
	stuck, damaged := map[string]float64{}, 0.0
	m.mu.Lock()
	for part := range m.parts {
		stuck[part] = 0
	}
	m.mu.Unlock()
	for _, p := range m.Problems() {
		stuck[p.Part]++
		if p.Severity == Damaged {
			damaged++
		}
	}
	for part, n := range stuck {
		out <- prometheus.MustNewConstMetric(stuckDesc, prometheus.GaugeValue, n, part)
	}
	out <- prometheus.MustNewConstMetric(damagedDesc, prometheus.GaugeValue, damaged)
}
