//go:build chaos

package faults

import (
	"net/http"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// A receiver that throttles is left alone for as long as it asks, and no one else waits behind it.

func TestOnlyTheRecipientThatTheURLNamesWaits(t *testing.T) {
	t.Parallel()
	const recipients, rate, hold = 1000, 100, 30 * time.Second
	refuses := func(id string) bool { return rowNumber(id)%recipients == 200 }
	r := receive(t, answerIf(refuses, throttle(hold)))
	s := serve(t, `routes: { chat: { connectors: [{ name: a, rate: %d/s, http: { url: "%s/{{.to}}" } }] } }`, rate, r.URL)

	others := where(sendRows(t, s, "chat", 4*recipients, recipients), func(id string) bool { return !refuses(id) })
	start := firstRequest(t, r)
	delivered := deliveredWithin(t, r, 50*time.Second, others)
	used := rateUsed(r.Requests(), rate, start, time.Now())

	outcome(t, delivered == len(others) && used >= 95, "all, at 95% or more", "%d of the %d others arrived, at %.1f%% of the rate", delivered, len(others), used)
	time.Sleep(time.Second) // after its hold it waits its turn, which may be the last
	refused := harness.Arrivals(r.Requests(), "/user-200")
	if len(refused) < 2 {
		t.Fatalf("the throttled recipient had %d requests, and should have had another after its hold", len(refused))
	}
	waited := refused[1].Sub(refused[0])
	outcome(t, waited >= hold, "30s or more", "the throttled recipient waited %v", waited.Round(time.Millisecond))
}

func TestARecipientInTheBodyCostsTheOthersOneHold(t *testing.T) {
	t.Parallel()
	const recipients, rate, hold = 200, 50, 5 * time.Second
	refuses := func(id string) bool { return rowNumber(id)%recipients == 20 }
	r := receive(t, answerIf(refuses, throttle(hold)))
	s := serve(t, `routes: { sms: { connectors: [{ name: a, rate: %d/s, http: { url: %q, json: { to: "{{.to}}", id: "{{.id}}" } } }] } }`, rate, r.URL)

	others := where(sendRows(t, s, "sms", 8*recipients, recipients), func(id string) bool { return !refuses(id) })
	start := firstRequest(t, r)
	delivered := deliveredWithin(t, r, 50*time.Second, others)
	holds := where(silences(r.Requests(), start, time.Now()), func(gap time.Duration) bool { return gap > time.Second })

	outcome(t, delivered == len(others), "all", "%d of the %d others arrived", delivered, len(others))
	outcome(t, len(holds) == 0 || len(holds) == 1 && holds[0] < hold+time.Second, "one hold of 5s at most", "the route stood still for %v", holds)
}

func TestAfterAHoldOneRequestGoesFirst(t *testing.T) {
	t.Parallel()
	const waiting, hold, reply = 300, 5 * time.Second, 300 * time.Millisecond
	r := receive(t, func(r harness.Request) harness.Answer {
		if r.N == 0 {
			return throttle(hold)
		}
		return harness.Answer{Delay: reply}
	})
	s := serve(t, `routes: { hook: { connectors: [{ name: a, http: { url: %q } }] } }`, r.URL)

	harness.Accept(t, s.API, row("hook", 0, waiting))
	waitRoute(t, s, "hook", isThrottled)
	ids := sendRows(t, s, "hook", waiting, waiting)
	harness.Must(t, r.WaitDelivered(harness.Patience(t), ids...))

	// A wave is the requests of one reply time.
	after := harness.Arrivals(r.Requests(), "")[1:]
	waves := make([]int, after[len(after)-1].Sub(after[0])/reply+1)
	for _, at := range after {
		waves[at.Sub(after[0])/reply]++
	}
	outcome(t, waves[0] == 1 && len(waves) < 30, "one, and more as they succeed", "the requests left in waves of %v", waves)
}

func isThrottled(r wire.RouteStatus) bool { return connectorIs(r, wire.ConnectorThrottled) }

func connectorIs(r wire.RouteStatus, state wire.ConnectorState) bool {
	return len(r.Connectors) > 0 && r.Connectors[0].State == state
}

func TestAHoldOutlivesItsOwner(t *testing.T) {
	t.Parallel()
	const hold = 20 * time.Second
	for name, end := range map[string]func(*harness.Sluice) error{
		"hand-over": (*harness.Sluice).Stop,
		"kill":      func(s *harness.Sluice) error { s.Kill(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := receive(t, always(throttle(hold)))
			host := harness.Serve(t, harness.Options{
				Services: []string{"ingest", "bundler"}, Config: `routes: { hook: { connectors: [{ name: a, http: { url: "` + r.URL + `" } }] } }`,
			})
			dispatcher := harness.Options{Services: []string{"dispatcher"}, NATS: host.NATSURL}
			owner := harness.Serve(t, dispatcher)

			ids := sendRows(t, host, "hook", 1, 1)
			told := firstRequest(t, r)
			r.Script(nil)
			waitRoute(t, host, "hook", isThrottled)
			time.Sleep(time.Second)
			harness.Must(t, end(owner))
			harness.Serve(t, dispatcher)
			harness.Must(t, r.WaitDelivered(harness.Patience(t), ids...))

			waited := r.Requests()[1].At.Sub(told)
			outcome(t, waited >= hold, "20s or more", "the successor sent %v after the 429", waited.Round(time.Millisecond))
		})
	}
}

func TestAGoneReceiverIsLeftAloneUntilEnabled(t *testing.T) {
	t.Parallel()
	r := receive(t, always(harness.Answer{Status: http.StatusGone}))
	s := serve(t, `routes: { hook: { connectors: [{ name: a, http: { url: %q } }] } }`, r.URL)

	harness.Accept(t, s.API, row("hook", 0, 1))
	firstRequest(t, r)
	time.Sleep(time.Second)
	ids := sendRows(t, s, "hook", 10, 10)
	harness.Must(t, s.Restart(t.Context()))
	time.Sleep(20 * time.Second)
	after := status(t, s, "hook")
	outcome(t, len(r.Requests()) == 1 && connectorIs(after, wire.ConnectorDisabled), "1, and disabled",
		"20 s after a 410 and a kill -9 there had been %d requests, and the connector was %s", len(r.Requests()), after.Connectors[0].State)

	r.Script(nil)
	post(t, s, "/v1/routes/hook/enable")
	delivered := deliveredWithin(t, r, 10*time.Second, ids)
	outcome(t, delivered == len(ids), "all", "once it was enabled, %d of %d were delivered", delivered, len(ids))
}
