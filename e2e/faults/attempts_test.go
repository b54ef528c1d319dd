//go:build chaos

package faults

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// A message is sent no more times than its retry schedule says.

func isBad(id string) bool { return strings.HasPrefix(id, "bad") }

func TestBadMessagesFollowTheRetrySchedule(t *testing.T) {
	t.Parallel()
	r := receive(t, answerIf(isBad, serverError))
	s := serve(t, `routes: { hook: { connectors: [{ name: a, http: { url: %q } }] } }`, r.URL)

	bad := harness.Accept(t, s.API, harness.Numbered("hook", "bad", 20)...)
	stop := sendSteadily(t, s, time.Second, func(n int) harness.Message { return harness.Message{Route: "hook", ID: fmt.Sprint("good", n)} })
	time.Sleep(67 * time.Second) // the default schedule has retries after 5 and 30 s, and then after 5 minutes
	good := delays(t, r, stop())

	failed := where(r.Requests(), func(r harness.Request) bool { return !r.OK() })
	outcome(t, len(failed) == 60, "60", "%d requests failed in 67 s", len(failed))
	counted := where(bad, func(id string) bool {
		m, err := s.Message(t.Context(), "hook", "", id)
		harness.Must(t, err)
		return m.Attempts == 3 && len(arrivalsByID(failed)[id]) == 3
	})
	outcome(t, len(counted) == 20, "all 20", "%d bad messages were sent three times, and say so", len(counted))
	outcome(t, good.quantile(1) < time.Second, "not delayed; under 1s", "good messages took %v", good)
}

func TestNoRetriesMeansOneRequestEach(t *testing.T) {
	t.Parallel()
	r := receive(t, answerIf(isBad, hang))
	s := serve(t, `routes: { sms: { retry: { delays: [] }, connectors: [{ name: a, http: { url: %q, timeout: 1s } }] } }`, r.URL)

	harness.Accept(t, s.API, harness.Numbered("sms", "bad", 3)...)
	time.Sleep(50 * time.Second) // long enough for the circuit breaker to open, and to want probes
	good := harness.Accept(t, s.API, harness.Message{Route: "sms", ID: "good"})
	harness.Must(t, r.WaitDelivered(harness.Patience(t), good...))
	time.Sleep(5 * time.Second) // the connector is up again, which must bring no dead letter back

	requests, dead := len(r.Requests())-len(good), status(t, s, "sms").Dead
	outcome(t, requests == 3 && dead == 3, "3 and 3", "%d requests timed out, and left %d dead letters", requests, dead)
}

func TestUrgentMessageMovesToTheStandby(t *testing.T) {
	t.Parallel()
	primary, standby := receive(t, always(serverError)), harness.Receive(t)
	s := serve(t, `
routes:
  otp:
    connectors:
      - { name: primary, http: { url: %q } }
      - { name: spare, standby: true, http: { url: %q } }
`, primary.URL, standby.URL)

	urgent := sent{"code", time.Now()}
	harness.Accept(t, s.API, harness.Message{Route: "otp", To: "ann", ID: urgent.id, Priority: 1})
	took := delays(t, standby, []sent{urgent}).quantile(1)

	outcome(t, took < time.Second && len(primary.Requests()) == 1, "1 request to each, within 1s",
		"the primary had %d requests and the standby %d, after %v", len(primary.Requests()), len(standby.Requests()), took)
}

func TestRetriesHaveJitter(t *testing.T) {
	t.Parallel()
	const failures, delay = 40, 10 * time.Second
	r := receive(t, answerIf(isBad, serverError))
	s := serve(t, `routes: { hook: { retry: { delays: [%v] }, connectors: [{ name: a, http: { url: %q } }] } }`, delay, r.URL)

	// A success after each failure keeps the circuit breaker out of it.
	for n := range 2 * failures {
		id := fmt.Sprint([]string{"bad", "good"}[n%2], n)
		harness.Accept(t, s.API, harness.Message{Route: "hook", ID: id})
		_, err := r.Wait(harness.Patience(t), func(requests []harness.Request) bool { return len(arrivalsByID(requests)[id]) > 0 })
		harness.Must(t, err)
	}
	r.Script(nil)
	waitRequests(t, r, 3*failures)

	var waits durations
	for id, times := range arrivalsByID(r.Requests()) {
		if isBad(id) && len(times) > 1 {
			waits = append(waits, times[1].Sub(times[0]))
		}
	}
	slices.Sort(waits)
	outcome(t, waits.quantile(0.75)-waits.quantile(0.25) > delay/100, "spread over more than 1% of the delay",
		"the middle half of the retries came after %v to %v", waits.quantile(0.25), waits.quantile(0.75))
}

func TestTurningBundleOffKeepsTheWebhookID(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 5} {
		t.Run(fmt.Sprint("bundle of ", size), func(t *testing.T) {
			t.Parallel()
			r := receive(t, always(hang))
			config := func(bundle string) string {
				return fmt.Sprintf(`routes: { hook: { %s connectors: [{ name: a, http: { url: %q } }] } }`, bundle, r.URL)
			}
			s := serve(t, "%s", config("bundle: {},"))

			// The request is out, and may have arrived, when the edit comes and the process dies.
			ids := sendRows(t, s, "hook", size, 1)
			firstRequest(t, r)
			apply(t, s, "", config(""))
			time.Sleep(time.Second)
			s.Kill()
			r.Script(nil)
			harness.Must(t, s.Restart(t.Context()))
			harness.Drained(t, s.API, "hook", r, ids)

			first := r.Requests()[0]
			changed := where(r.Requests(), func(r harness.Request) bool { return r.WebhookID != first.WebhookID || !slices.Equal(r.IDs, first.IDs) })
			outcome(t, len(first.IDs) == size && len(changed) == 0, "none",
				"after a request with %d messages, %d of %d repeats had another webhook-id or other messages", len(first.IDs), len(changed), len(r.Requests())-1)
		})
	}
}

func TestCancelledThenRefusedIsNotAnnouncedAsDead(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	r := receive(t, always(harness.Answer{Status: http.StatusBadRequest, Hold: release}))
	s := serve(t, `routes: { sms: { connectors: [{ name: a, http: { url: %q } }] } }`, r.URL)
	conn := harness.Connect(t, s.NATSURL).Conn()
	deaths, err := conn.SubscribeSync("sluice.events.dead.sms")
	harness.Must(t, err)
	harness.Must(t, conn.Flush())

	harness.Accept(t, s.API, harness.Message{Route: "sms", ID: "cancelled"})
	firstRequest(t, r)
	harness.Must(t, s.Call(t.Context(), http.MethodDelete, "/v1/routes/sms/messages/cancelled", nil, nil))
	close(release)
	ended := waitRoute(t, s, "sms", func(r wire.RouteStatus) bool { return r.Waiting == 0 })
	// Events come in order, so this one's shows that there was none before it.
	harness.Accept(t, s.API, harness.Message{Route: "sms", ID: "refused"})
	event, err := deaths.NextMsgWithContext(harness.Patience(t))
	harness.Must(t, err)

	outcome(t, ended.Cancelled == 1 && ended.Dead == 0, "1 and 0", "%d cancelled and %d dead", ended.Cancelled, ended.Dead)
	announced := gjson.GetBytes(event.Data, "ids.0").Str
	outcome(t, announced == "refused", `"refused"`, "the first to be announced as dead was %q", announced)
}
