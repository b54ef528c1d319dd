//go:build chaos

package faults

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// Messages pass from ingest to the receiver whole, without stalls, and in the bundles that the rule makes.

func TestFlipsDecideTheBundles(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		flips int
		// sent has each message's recipient, and bundles has the same for each request, sorted.
		sent, bundles string
	}{
		{1, "AABACC", "A AA B CC"},
		{2, "AABACC", "AAA B CC"},
		{2, "ABCDEAA", "A AA B C D E"},
		{64, "ABCDEAA", "AAA B C D E"},
	} {
		r := harness.Receive(t)
		s := serve(t, `routes: { hook: { bundle: { flips: %d }, connectors: [{ name: a, http: { url: %q } }] } }`, c.flips, r.URL)
		// Bundles that wait are merged, so the route must be ready to send.
		harness.Must(t, r.WaitDelivered(harness.Patience(t), harness.Accept(t, s.API, harness.Message{Route: "hook", ID: "first"})...))

		var messages []harness.Message
		for i, to := range strings.Split(c.sent, "") {
			messages = append(messages, harness.Message{Route: "hook", To: to, ID: fmt.Sprint(to, i)})
		}
		harness.Must(t, r.WaitDelivered(harness.Patience(t), harness.Accept(t, s.API, messages...)...))
		s.Kill()

		var bundles []string
		for _, request := range r.Requests()[1:] {
			bundles = append(bundles, strings.Repeat(request.IDs[0][:1], len(request.IDs)))
		}
		slices.Sort(bundles)
		got := strings.Join(bundles, " ")
		outcome(t, got == c.bundles, c.bundles, "with %d flips, %s left as %s", c.flips, c.sent, got)
	}
}

// The stall to be caught came in one run of five, so twenty runs miss it once in a hundred times.
func TestHeavyLargePayloadsNeverStall(t *testing.T) {
	const requests, lines, senders = 40, 1000, 32
	payload := strings.Repeat("x", 4<<10)
	var bodies [][]byte
	var ids []string
	for range requests {
		var batch []harness.Message
		for range lines {
			m := row("hook", len(ids), 100)
			m.Payload = payload
			batch, ids = append(batch, m), append(ids, m.ID)
		}
		body, err := json.Marshal(batch)
		harness.Must(t, err)
		bodies = append(bodies, body)
	}

	var longest []time.Duration
	for run := range scaled(20) {
		t.Run(fmt.Sprint(run), func(t *testing.T) {
			r := harness.Receive(t)
			s := serve(t, `routes: { hook: { bundle: {}, connectors: [{ name: a, http: { url: %q } }] } }`, r.URL)
			ctx := harness.Patience(t)
			var posts errgroup.Group
			posts.SetLimit(senders)
			firstAnswer := sync.OnceValue(time.Now)
			for _, body := range bodies {
				posts.Go(func() error {
					defer firstAnswer()
					return harness.Poll(ctx, func() error { return s.Call(ctx, http.MethodPost, "/v1/messages", body, nil) })
				})
			}
			harness.Must(t, posts.Wait())
			harness.Must(t, r.WaitDelivered(ctx, ids...))
			times := harness.Arrivals(r.Requests(), "")
			longest = append(longest, silences(r.Requests(), firstAnswer(), times[len(times)-1])[0])
		})
	}
	stalls := where(longest, func(gap time.Duration) bool { return gap > time.Second })
	outcome(t, len(stalls) == 0, "none", "%d of %d runs stood still for over a second; the longest silences were %v", len(stalls), len(longest), longest)
}

func TestHeavyCollegeMessagesArriveWholeThroughKills(t *testing.T) {
	const inFlight, batchSize = 16, 10_000
	messages := harness.CollegeMessages(t, "../../../shared/data", "inbox")
	r := receive(t, always(harness.Answer{Delay: 5 * time.Millisecond}))
	s := serve(t, `routes: { inbox: { bundle: { max_messages: 20 }, connectors: [{ name: a, max_in_flight: %d, http: { url: %q } }] } }`, inFlight, r.URL)

	// Each kill comes with requests in flight and a backlog, and may cut a batch off on its way in.
	var ids []string
	kills := 0
	for batch := range slices.Chunk(messages, batchSize) {
		var sending errgroup.Group
		ctx := harness.Patience(t)
		sending.Go(func() error {
			return harness.Poll(ctx, func() error {
				accepted, err := s.Send(ctx, batch...)
				ids = append(ids, accepted...)
				return err
			})
		})
		harness.More(t, r, 2*inFlight)
		harness.Must(t, s.Restart(t.Context()))
		kills++
		harness.Must(t, sending.Wait())
	}
	harness.Drained(t, s.API, "inbox", r, ids)

	repeats := harness.CheckRepeats(t, r.Requests(), kills*inFlight)
	recipients := harness.CheckBundles(t, r.Requests(), messages)
	outcome(t, len(r.Delivered()) == 59_835 && recipients == 1862, "59835 for 1862", "through %d kills, %d messages arrived for %d recipients; %d requests were repeated",
		kills, len(r.Delivered()), recipients, repeats)
}
