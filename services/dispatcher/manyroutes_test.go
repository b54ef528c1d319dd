package dispatcher

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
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

// turns stands in for the shard's loop, and notes how long each turn took.
func (r *rig) turns(took *[]time.Duration) onLoop {
	return func(read func(time.Time)) error {
		start := time.Now()
		read(r.sim.Now)
		*took = append(*took, time.Since(start))
		return nil
	}
}

func (r *rig) scrape() (routes []wire.RouteStatus, turns []time.Duration) {
	routes, _ = r.shard.scrape(r.turns(&turns))
	return routes, turns
}

func (r *rig) routesPage(req protocol.RoutesRequest) protocol.RoutesPage {
	page, _ := r.shard.routesPage(r.turns(new([]time.Duration)), req)
	return page
}

func (r *rig) usage() protocol.Usage {
	usage, _ := r.shard.usage(r.turns(new([]time.Duration)))
	return usage
}

func TestAListOfRoutesTakesManyTurnsAndMissesNone(t *testing.T) {
	const n = maxPage + 100
	r := newRig(t, "routes: {}")
	r.setRoutes(n, "a")
	r.control(record.Control{Action: record.ControlPause, Route: "r7"})
	r.send(1, wire.Message{Route: "r7"})
	r.run(time.Second)
	var turns []time.Duration
	first, _ := r.shard.routesPage(r.turns(&turns), protocol.RoutesRequest{})
	within(t, "turns", len(turns), len(first.Routes)*wakeCost/routesPerTurn, len(first.Routes))
	second := r.routesPage(protocol.RoutesRequest{After: first.Routes[len(first.Routes)-1].Name})
	equal(t, "routes, and more after each page", fmt.Sprint(len(first.Routes)+len(second.Routes), first.More, second.More), fmt.Sprint(n, true, false))
	inTrouble := r.routesPage(protocol.RoutesRequest{Trouble: true}).Routes
	equal(t, "in trouble", fmt.Sprint(len(inTrouble), " ", inTrouble[0].Name), "1 r7")
}

func TestAnEditOfManyRoutesTakesManyStepsAndNoMessageMeetsTheOldConfig(t *testing.T) {
	const n = 20 * stepEdits
	r := newRig(t, "routes: {}")
	r.run(0)
	r.setRoutes(n, "old")
	r.sim.Tick()
	within(t, "routes started by one step", len(r.shard.routes.names(true)), 1, 2*stepEdits)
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
	const n = 3 * routesPerTurn
	r := newRig(t, "routes: {}")
	r.setRoutes(n, "a")
	r.send(2, wire.Message{Route: "r0"})
	r.run(2 * time.Hour)
	routes, turns := r.scrape()
	equal(t, "routes, turns and routes awake", fmt.Sprint(len(routes), len(turns), len(r.shard.routes.byName)), fmt.Sprint(n, 4, 0))
	equal(t, "delivered and limit", fmt.Sprint(routes[0].Delivered, routes[0].Connectors[0].LimitPerSecond), "2 5")
}

// BenchmarkManyRoutes reports the longest that an edit, a scrape and a query hold a shard of 25,000 routes that are all awake.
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
		turns = nil
		_, _ = r.shard.routesPage(r.turns(&turns), protocol.RoutesRequest{})
		b.ReportMetric(slices.Max(turns).Seconds()*1000, "ms/list-turn")
		turns = nil
		_, _ = r.shard.usage(r.turns(&turns))
		b.ReportMetric(slices.Max(turns).Seconds()*1000, "ms/usage")
		b.ReportMetric(slices.Max(edit(1)).Seconds()*1000, "ms/edit-of-one")
		b.ReportMetric(slices.Max(edit(n)).Seconds()*1000, "ms/step-of-edit-of-all")
	}
}
