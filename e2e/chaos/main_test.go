//go:build chaos

// Package chaos kills, freezes and cuts off real processes under load, and checks that the promises hold.
// It asserts how soon sending resumes, so it wants a machine with little else to do.
package chaos

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/internal/protocol"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	shards = 4
	// rate is each route's limit a second, and inFlight its max_in_flight.
	rate, inFlight = 20, 8
)

// lane is a route and its receiver.
type lane struct {
	route    string
	receiver *harness.Receiver
	stop     func() []string
	probes   []string
}

// traffic has a lane on every shard, so that any owner's loss is felt; a route with no limit, which keeps
// the store busy; and a receiver for the ladder's notices.
type traffic struct {
	lanes   []*lane
	bulk    lane
	notices *harness.Receiver
}

func newTraffic(t *testing.T) *traffic {
	tr := &traffic{bulk: lane{route: "bulk", receiver: harness.Receive(t)}, notices: harness.Receive(t)}
	for n := 0; len(tr.lanes) < shards; n++ {
		if route := fmt.Sprint("r", n); protocol.Shard(route, shards) == len(tr.lanes) {
			tr.lanes = append(tr.lanes, &lane{route: route, receiver: harness.Receive(t)})
		}
	}
	return tr
}

// config has each lane send bundles of up to 20, so that what gathers in an outage is soon gone.
func (tr *traffic) config() string {
	config := fmt.Sprintf("routes:\n  notices: { connectors: [{ name: hook, http: { url: %q } }] }\n", tr.notices.URL)
	config += fmt.Sprintf("  bulk: { bundle: { max_messages: 100 }, connectors: [{ name: hook, max_in_flight: %d, http: { url: %q } }] }\n", inFlight, tr.bulk.receiver.URL)
	for _, l := range tr.lanes {
		config += fmt.Sprintf("  %s: { bundle: { max_messages: 20 }, connectors: [{ name: hook, rate: %d/s, max_in_flight: %d, http: { url: %q } }] }\n",
			l.route, rate, inFlight, l.receiver.URL)
	}
	return config + harness.Ladder
}

// start offers each lane 100 messages a second, for enough recipients to keep its connector at its rate,
// and the bulk route 3,000.
func (tr *traffic) start(t *testing.T, api harness.API) {
	tr.bulk.stop = harness.Load{Route: tr.bulk.route, Batch: 300, Recipients: 10, Every: 100 * time.Millisecond}.Start(t, api)
	for _, l := range tr.lanes {
		l.stop = harness.Load{Route: l.route, Batch: 10, Recipients: 20, Every: 100 * time.Millisecond}.Start(t, api)
	}
	tr.flowing(t, api)
}

// flowing returns once a message accepted from now on has come down every lane, and two seconds' worth after it.
func (tr *traffic) flowing(t *testing.T, api harness.API) {
	t.Helper()
	for _, l := range tr.lanes {
		probe := harness.Message{Route: l.route, ID: fmt.Sprint("probe-", len(l.probes)), Priority: 1}
		l.probes = append(l.probes, harness.Accept(t, api, probe)...)
	}
	for _, l := range tr.lanes {
		harness.Must(t, l.receiver.WaitDelivered(harness.Patience(t), l.probes...))
	}
	harness.More(t, tr.lanes[0].receiver, 2*rate)
}

// resumed checks that no lane has been silent for longer than that since a fault.
func (tr *traffic) resumed(t *testing.T, fault string, since time.Time, within time.Duration) {
	t.Helper()
	var longest time.Duration
	for _, l := range tr.lanes {
		longest = max(longest, longestSilence(harness.Arrivals(l.receiver.Requests(), ""), since))
	}
	report(t, fault, longest, within)
}

func report(t *testing.T, fault string, silence, within time.Duration) {
	t.Helper()
	t.Logf("%s: silent for %v at most", fault, silence.Round(10*time.Millisecond))
	if silence > within {
		t.Errorf("%s: want sending again within %v", fault, within)
	}
}

func longestSilence(times []time.Time, since time.Time) (longest time.Duration) {
	for _, at := range times {
		if at.After(since) {
			longest, since = max(longest, at.Sub(since)), at
		}
	}
	return longest
}

// finish stops the load, and checks that nothing was lost, no second was over, and that each lane repeated no more
// than that many crashes allow. It returns how many messages reached a dispatcher twice.
func (tr *traffic) finish(t *testing.T, api harness.API, crashes int) (twice int64) {
	t.Helper()
	accepted := map[*lane][]string{&tr.bulk: tr.bulk.stop()}
	for _, l := range tr.lanes {
		accepted[l] = append(l.stop(), l.probes...)
	}
	var messages, fullest, repeats int
	for l, ids := range accepted {
		twice += harness.Drained(t, api, l.route, l.receiver, ids).Repeats
		messages += len(ids)
		repeats += harness.CheckRepeats(t, l.receiver.Requests(), crashes*inFlight)
		if l != &tr.bulk {
			fullest = max(fullest, harness.CheckRate(t, l.receiver.Requests(), rate, time.Second))
		}
	}
	t.Logf("%d messages delivered; fullest second %d of %d; %d requests repeated", messages, fullest, rate, repeats)
	return twice
}
