//go:build chaos

package e2e

import (
	"math/rand/v2"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func TestThroughKillsEachEndingIsToldAndKeptOnce(t *testing.T) {
	const kills, eachWay, inFlight = 8, 60, 8
	e, random := serveEndings(t), rand.New(rand.NewPCG(1, 5))
	for round := range kills {
		// By turns the kill comes among the requests, and among the notices of their endings.
		watched := []*harness.Receiver{e.provider, e.app}[round%2]
		before := len(watched.Requests())
		e.send(eachWay)
		_, err := watched.WaitRequests(harness.Patience(t), before+10+random.IntN(2*eachWay))
		harness.Must(t, err)
		restart(t, e.Sluice)
	}
	e.checkTold(kills * inFlight)
	if health := waitRoute(t, e.Sluice, "ops", func(r wire.RouteStatus) bool { return r.Delivered > 0 && r.Waiting == 0 }); health.Delivered != 1 {
		t.Errorf("on_health was told %d times that one connector is disabled", health.Delivered)
	}
	t.Logf("%d endings through %d kills, in %d requests to the application", len(e.ids), kills, len(e.app.Requests()))
}
