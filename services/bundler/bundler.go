// Package bundler gathers each destination's messages into bundles. It reads a shard's `main` log and
// writes its `bundles` log, and keeps no other state.
//
// One runner takes messages off the main queue and appends each to its destination's queue. A queue
// has its own size limit, and a countdown, num_flips, which its own messages reset and all others
// lower. Numbering messages from 1, a bundle that does not fill is ready at
//
//	max(position of its last message, position of its first + 1) + num_flips
//
// or when main runs dry, or after 10 ms. So a rare destination never waits for a busy one's bundle to
// fill. A ready bundle takes further messages until its commit is taken, so bundles grow under load.
//
// A commit holds, for each bundle, a [record.Bundle] record and then its messages' records as they were
// read. A control is copied after all that came before it, and before all that came after.
package bundler

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
)

// Run bundles this replica's share of the shards until ctx ends.
func Run(ctx context.Context, env *service.Env) error {
	closed := promauto.With(env.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "sluice_bundles_closed_total", Help: "Bundles that the bundler closed, by reason: full, flips, dry or age.",
	}, []string{"reason"})
	var counters [reasons]prometheus.Counter
	for why := range reasons {
		counters[why] = closed.WithLabelValues(why.String())
	}
	count := func(why reason, bundles int) { counters[why].Add(float64(bundles)) }
	route := func(name string) *config.Route { return env.Config.Current().Route(name) }

	role := service.Role{Service: wire.Bundler, Input: wire.LogMain, Journal: wire.LogBundles, Stateless: true, Rests: true}
	return env.Own(ctx, role, func(ctx context.Context, shard *service.Shard) error {
		return shard.Run(ctx, func(j *journal.Journal) journal.Stage { return newStage(j, route, count) })
	})
}
