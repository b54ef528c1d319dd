//go:build chaos

package faults

import (
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func TestACleanStopRepeatsNoSlowRequest(t *testing.T) {
	t.Parallel()
	slow, hanging, quick := receive(t, always(harness.Answer{Delay: 13 * time.Second})), receive(t, always(hang)), harness.Receive(t)
	s := serve(t, `
routes:
  slow:  { connectors: [{ name: a, http: { url: %q } }] }
  hangs: { connectors: [{ name: a, http: { url: %q, timeout: 5m, outcomes: [{ timeout: true, then: dead }] } }] }
  quick: { connectors: [{ name: a, http: { url: %q } }] }
`, slow.URL, hanging.URL, quick.URL)
	harness.Accept(t, s.API, row("slow", 0, 1), row("hangs", 0, 1))
	for _, r := range []*harness.Receiver{slow, hanging} {
		_, err := r.WaitRequests(harness.Patience(t), 1)
		harness.Must(t, err)
	}

	began, stopped := time.Now(), make(chan error, 1)
	go func() { stopped <- s.Stop() }()
	time.Sleep(5 * time.Second)
	ids, err := s.Send(t.Context(), harness.Numbered("quick", "m", 10)...)
	outcome(t, err == nil, "taken", "messages sent 5 s into the stop: %d taken, error %v", len(ids), err)
	harness.Must(t, <-stopped)
	took := time.Since(began)
	outcome(t, took < 20*time.Second, "under 20 s", "the stop took %v", took.Round(time.Second))

	harness.Must(t, s.Restart(t.Context()))
	harness.Drained(t, s.API, "quick", quick, ids)
	for name, ended := range map[string]func(wire.RouteStatus) int64{
		"slow": func(r wire.RouteStatus) int64 { return r.Delivered }, "hangs": func(r wire.RouteStatus) int64 { return r.Dead },
	} {
		got := status(t, s, name)
		outcome(t, got.Waiting == 0 && ended(got) == 1, "ended by its one request", "%s: %d waiting, %d delivered, %d dead", name, got.Waiting, got.Delivered, got.Dead)
	}
	outcome(t, len(slow.Requests())+len(hanging.Requests()) == 2, "one each", "%d and %d requests", len(slow.Requests()), len(hanging.Requests()))
}
