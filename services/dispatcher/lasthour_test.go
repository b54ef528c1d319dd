package dispatcher

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

func TestARouteKeepsItsLastHour(t *testing.T) {
	r := newRig(t, `routes: { r: { connectors: [{ name: a, rate: 10/m, http: { url: "http://receiver.example" } }] } }`)
	r.send(15, wire.Message{Route: "r"})
	r.run(150 * time.Second)
	hour := r.routesPage(protocol.RoutesRequest{Route: "r", LastHour: true}).Routes[0].LastHour
	if want := []int64{10, 5, 0}; !slices.Equal(hour.Delivered, want) || !slices.Equal(hour.Sent["a"], want) || !slices.Equal(hour.Waiting, []int64{15, 5, 0}) {
		t.Errorf("got %+v", hour)
	}
	within(t, "the time covered", hour.Until.Sub(hour.From), 150*time.Second, 151*time.Second)
	equal(t, "the last hour, unasked", r.route("r").LastHour, nil)
}
