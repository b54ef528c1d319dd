//go:build chaos

package faults

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// A repeat is accepted, and not delivered again.

const busyAndQuiet = `
routes:
  busy: { bundle: { max_messages: 1000 }, connectors: [{ name: a, http: { url: %q } }] }
  quiet: { connectors: [{ name: a, http: { url: %q } }] }
`

// waitAccounted waits until a route has delivered or ignored n messages in all.
func waitAccounted(t *testing.T, s *harness.Sluice, route string, n int) wire.RouteStatus {
	t.Helper()
	return waitRoute(t, s, route, func(r wire.RouteStatus) bool { return r.Delivered+r.Repeats == int64(n) })
}

func TestHeavyABusyRouteDoesNotMakeAQuietOneForget(t *testing.T) {
	size, quiet := scaled(1_100_000), harness.Receive(t)
	// With a bound that the busy route passes, some route has to forget.
	s := harness.Serve(t, harness.Options{
		Config: fmt.Sprintf(busyAndQuiet, harness.Receive(t).URL, quiet.URL),
		Args:   []string{"--shards", "1", "--remember-count", fmt.Sprint(scaled(1_000_000))},
	})

	sendRows(t, s, "quiet", 100, 100)
	waitAccounted(t, s, "quiet", 100)
	sendRows(t, s, "busy", size, 100)
	waitAccounted(t, s, "busy", size)
	sendRows(t, s, "quiet", 100, 100)
	waitAccounted(t, s, "quiet", 200)

	twice := len(quiet.Requests()) - 100
	outcome(t, twice == 0, "none", "after another route had ended %d, %d of 100 repeats were delivered", size, twice)
}

func TestHeavyAMillionIDsSentTwice(t *testing.T) {
	size, r := scaled(1_050_000), harness.Receive(t)
	s := serve(t, busyAndQuiet, r.URL, r.URL)

	sendRows(t, s, "busy", size, 100)
	waitAccounted(t, s, "busy", size)
	sendRows(t, s, "busy", size, 100)
	waitAccounted(t, s, "busy", 2*size)

	delivered, twice := r.Delivered(), 0
	for _, times := range delivered {
		twice += times - 1
	}
	outcome(t, len(delivered) == size && twice == 0, "all, and none", "of %d ids, %d were delivered, and %d twice", size, len(delivered), twice)
}
