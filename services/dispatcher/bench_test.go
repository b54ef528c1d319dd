package dispatcher

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/route"
)

// BenchmarkDecide is the cost of admitting one message, choosing one, and recording its delivery, with
// a standing backlog. It leaves out loading the body and sending it.
func BenchmarkDecide(b *testing.B) {
	for _, c := range []struct{ backlog, destinations, routes int }{
		{1000, 1, 1}, {1_000_000, 1, 1}, {1000, 1000, 1}, {1_000_000, 1_000_000, 1}, {1000, 1000, 10}, {1_000_000, 1_000_000, 10_000},
	} {
		b.Run(fmt.Sprintf("backlog=%d/destinations=%d/routes=%d", c.backlog, c.destinations, c.routes), func(b *testing.B) {
			const perSecond = 10_000 // over all routes
			var yaml strings.Builder
			yaml.WriteString("routes:\n")
			for i := range c.routes {
				fmt.Fprintf(&yaml, "  r%d: { connectors: [{ name: a, rate: %d/s, stdout: {} }] }\n", i, perSecond/c.routes)
			}
			r := newRig(b, yaml.String())
			r.sim.Input.Rand, r.sim.Journal.Rand, r.sim.Shard.GarbageAllowance, r.remember.Count = nil, nil, 1<<40, 1000
			var batch []wire.Message
			sent := 0
			accept := func(n int) {
				for batch = batch[:0]; len(batch) < n; sent++ {
					batch = append(batch, wire.Message{Route: fmt.Sprint("r", sent%c.routes), To: fmt.Sprint(sent % c.destinations), ID: fmt.Sprint(sent)})
				}
				r.accept(batch...)
				r.sim.Settle()
			}
			for sent < c.backlog {
				accept(1000)
			}
			b.ResetTimer()
			for done := 0; done < b.N; {
				n := len(r.flights)
				r.deliverAll()
				accept(n)
				done += n
			}
		})
	}
}

// BenchmarkBundles is the cost of one message, from its admission to its delivery in a bundle of 100, behind a backlog.
func BenchmarkBundles(b *testing.B) {
	const backlog, destinations, pack = 100_000, 100, 3000
	r := newRig(b, routeWith("bundle: {}", "a"))
	r.sim.Input.Rand, r.sim.Journal.Rand, r.sim.Shard.GarbageAllowance = nil, nil, 1<<40
	batch := make([]wire.Message, pack)
	for sent := 0; sent < b.N; {
		r.control(only(record.ControlPause))
		for end := sent + backlog; sent < min(end, b.N); sent += pack {
			b.StopTimer()
			for i := range batch {
				batch[i] = to(fmt.Sprint(i * destinations / pack))
			}
			r.accept(batch...)
			b.StartTimer()
			r.sim.Settle()
		}
		for r.control(only(record.ControlResume)); len(r.flights) > 0; r.sim.Settle() {
			r.deliverAll()
		}
	}
}

var ids = slices.Repeat([]string{"01JGQ4Z8X3K9V2M7N5P6R8T0WY"}, 100)

// deliverAll has every request succeed at once, without loading its bodies.
func (r *rig) deliverAll() {
	now := r.shard.at(r.sim.Now)
	for _, f := range r.flights {
		r.shard.routeOf(r.sim.Now, f.attempt).Finish(f.attempt, route.Result{Outcome: delivered.Outcome, Wrote: now, IDs: ids[:len(f.attempt.Bodies)]})
	}
	r.flights, r.sim.Now = r.flights[:0], r.sim.Now.Add(5*time.Millisecond)
}
