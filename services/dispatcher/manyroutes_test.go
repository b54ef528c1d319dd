package dispatcher

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
)

// setRoutes gives the routes r0 to r(n-1) a connector of that name, and leaves the rest of the config as it is.
func (r *rig) setRoutes(n int, connector string) {
	draft := config.NewDraft(r.config)
	r.configure(routeWith("", connector+", rate: 5/s"))
	for i := range n {
		draft.SetRoute(fmt.Sprint("r", i), new(*r.config.Route("r")))
	}
	r.config = draft.Snapshot()
}

// scrape returns what a scrape finds, and how long each of its turns on the loop took.
func (r *rig) scrape() (routes []wire.RouteStatus, turns []time.Duration) {
	routes, _ = r.shard.scrape(func(read func(time.Time)) error {
		start := time.Now()
		read(r.sim.Now)
		turns = append(turns, time.Since(start))
		return nil
	})
	return routes, turns
}

func TestAnEditOfManyRoutesTakesManyStepsAndNoMessageMeetsTheOldConfig(t *testing.T) {
	const n = 20 * stepEdits
	r := newRig(t, "routes: {}")
	r.run(0)
	r.setRoutes(n, "old")
	r.sim.Tick()
	within(t, "routes started by one step", len(r.shard.routes.names()), 1, 2*stepEdits)
	sendToAll := func() {
		var messages []wire.Message
		for i := range n {
			messages = append(messages, wire.Message{Route: fmt.Sprint("r", i)})
		}
		r.accept(messages...)
		r.run(time.Second)
	}
	sendToAll()
	r.setRoutes(n, "new")
	sendToAll()
	equal(t, "requests by each connector", fmt.Sprint(len(r.via("old")), len(r.via("new"))), fmt.Sprint(n, n))
}

func TestAScrapeTakesManyTurnsAndWakesNoRoute(t *testing.T) {
	const n = 3 * scrapeBatch
	r := newRig(t, "routes: {}")
	r.setRoutes(n, "a")
	r.send(2, wire.Message{Route: "r0"})
	r.run(2 * time.Hour)
	routes, turns := r.scrape()
	equal(t, "routes, turns and routes awake", fmt.Sprint(len(routes), len(turns), len(r.shard.routes.byName)), fmt.Sprint(n, 4, 0))
	equal(t, "delivered and limit", fmt.Sprint(routes[0].Delivered, routes[0].Connectors[0].LimitPerSecond), "2 5")
}

// BenchmarkManyRoutes reports the longest that an edit and a scrape hold a shard of 25,000 routes that are all awake.
func BenchmarkManyRoutes(b *testing.B) {
	const n = 25_000
	r := newRig(b, "routes: {}")
	r.setRoutes(n, "a")
	for i := range n {
		r.accept(wire.Message{Route: fmt.Sprint("r", i), SendAt: r.start.Add(time.Hour)})
	}
	r.run(time.Second)
	edit := func(routes int) (steps []time.Duration) {
		r.setRoutes(routes, "a")
		for len(steps) == 0 || len(r.shard.edited) > 0 {
			start := time.Now()
			r.sim.Tick()
			steps = append(steps, time.Since(start))
		}
		return steps
	}
	for b.Loop() {
		_, turns := r.scrape()
		b.ReportMetric(slices.Max(turns).Seconds()*1000, "ms/scrape-turn")
		b.ReportMetric(slices.Max(edit(1)).Seconds()*1000, "ms/edit-of-one")
		b.ReportMetric(slices.Max(edit(n)).Seconds()*1000, "ms/step-of-edit-of-all")
	}
}
