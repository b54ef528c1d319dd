// Package bundler gathers each destination's messages into bundles. It reads a shard's `main` log and
// writes its `bundles` log, and keeps no other state.
//
// The rule by which a bundle closes is that of [bundleq]. A commit holds a [record.Bundle] for each, which says where
// its messages lie in `main`. The payloads stay there, so the dispatcher cuts that log, and not the bundler.
// An event is split here into its subscribers' queues, and each copy points to its one record.
// A control is copied after all that came before it, and before all that came after.
package bundler

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/bundleq"
	"github.com/sluice/sluice/pkg/wire"
)

var reasons = [...]bundleq.Reason{bundleq.Full, bundleq.Flipped, bundleq.Dry, bundleq.Old}

var role = service.Role{Service: wire.Bundler, Input: protocol.LogMain, Journal: protocol.LogBundles, Stateless: true, DelayCommits: true}

// Run bundles this replica's share of the shards until ctx ends.
func Run(ctx context.Context, env *service.Env) error {
	closed := promauto.With(env.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "sluice_bundles_closed_total", Help: "Bundles that the bundler closed, by reason: full, flips, dry or age.",
	}, []string{"reason"})
	var counters [len(reasons)]prometheus.Counter
	for _, why := range reasons {
		counters[why] = closed.WithLabelValues(why.String())
	}
	count := func(why bundleq.Reason, bundles int) { counters[why].Add(float64(bundles)) }
	route := func(name string) *config.Route { return env.Config.Current().Route(name) }

	return env.Own(ctx, role, func(ctx context.Context, shard *service.Shard) error {
		return shard.Run(ctx, func(j *journal.Journal) journal.Stage { return newStage(j, route, count) })
	})
}
