// Package servicetest runs services in a test, on an embedded NATS and a manual clock.
package servicetest

import (
	"context"
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/internal/service"
)

// Start is where the clock of a new Env stands: a Monday.
var Start = time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)

// Env returns a new deployment with an empty config, and its clock.
func Env(t testing.TB, shards int) (*service.Env, *clock.Manual) {
	t.Helper()
	b, log, manual := brokertest.Start(t, shards), brokertest.Logger(t), clock.NewManual(Start)
	store, err := configstore.Open(context.WithoutCancel(t.Context()), b.Config, b.Shards, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(store.Close)
	return &service.Env{
		Broker: b, Config: store, Clock: manual, Log: log, Health: b.Health,
		Leases: lease.DefaultTiming(), PublicURL: func() string { return "http://sluice.test" }, MaxStore: 1 << 30,
		Memory: memory.Divide(memory.Unlimited, nil, true),
	}, manual
}

// Run starts a service as a new replica, with metrics of its own. It stops cleanly when stop is called or the test ends.
func Run(t testing.TB, env *service.Env, run func(context.Context, *service.Env) error) (stop func()) {
	replica := *env
	replica.Replica, replica.Metrics = rand.Text()[:8], prometheus.NewRegistry()
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	done := make(chan error, 1)
	go func() { done <- run(ctx, &replica) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("the service ended with: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}
