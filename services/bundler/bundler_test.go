package bundler

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/internal/service/servicetest"
)

func TestServiceBundlesOverAHandOver(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	env, _ := servicetest.Env(t, 1)
	r := &rig{t: t}
	cfg, err := configfile.Parse("test.yaml", []byte("routes: {r: {bundle: {flips: 2}, connectors: [{name: out, stdout: {}}]}}"))
	r.must(err)
	_, err = env.Config.Apply(ctx, cfg, nil)
	r.must(err)
	r.must(env.Config.Sync(ctx))

	// replica has one new replica take a pack through, and returns its metrics once it has stopped.
	next := uint64(1)
	var main [][]byte
	replica := func(traffic, want string) prometheus.Gatherer {
		registry := prometheus.NewRegistry()
		stop := servicetest.Run(t, env, func(ctx context.Context, env *service.Env) error {
			env.Metrics = registry
			return Run(ctx, env)
		})
		defer stop()
		main = append(main, record.Pack{Records: r.encode(traffic)}.Encode())
		_, err := journal.Publish(ctx, env.Broker.Log(protocol.LogMain, 0), main[len(main)-1])
		r.must(err)
		var items []item
		r.must(env.Broker.Log(protocol.LogBundles, 0).Read(ctx, next, func(e journal.Entry) bool {
			next, items = e.Seq+1, readItems(t, main, [][]byte{e.Data})
			return len(items) == 0
		}))
		if got := fmt.Sprint(items); got != want {
			t.Errorf("the log has %s, want %s", got, want)
		}
		return registry
	}
	metrics, err := replica("A A B A C C", "[A[1 2 4] B[3] C[5 6]]").Gather()
	r.must(err)
	replica("A B C D E A A", "[A[7] B[8] C[9] D[10] E[11] A[12 13]]")

	var counts []string
	for _, family := range metrics {
		if family.GetName() == "sluice_bundles_closed_total" {
			for _, m := range family.GetMetric() {
				counts = append(counts, fmt.Sprint(m.GetLabel()[0].GetValue(), " ", m.GetCounter().GetValue()))
			}
		}
	}
	if want := []string{"age 0", "dry 1", "flips 2", "full 0"}; !slices.Equal(counts, want) {
		t.Errorf("counted %q, want %q", counts, want)
	}
}
