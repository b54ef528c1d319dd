// Package service holds what the four services have in common: what they are given, how they report
// their health, and how a replica comes to own shards.
package service

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/internal/memory"
)

// Env is what a process gives each of its services.
type Env struct {
	Broker *broker.Broker
	Config *configstore.Store
	Clock  clock.Clock
	Log    *slog.Logger
	// Metrics is the process's own registry.
	Metrics prometheus.Registerer
	Health  *health.Monitor
	// Replica names the process among those that share the broker.
	Replica string
	Leases  lease.Timing
	// PublicURL is where people reach ingest, with no slash at the end.
	PublicURL func() string
	// MaxStore is how many bytes the streams may hold together.
	MaxStore int64
	// Memory is how the process divides its own.
	Memory memory.Shares
	// Backpressure is for what writes much to the logs.
	Backpressure *memory.Backpressure
}
