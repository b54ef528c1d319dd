//go:build chaos

package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// Time in which a route may not send is not held against its messages, and nothing leaves in it.

// shutForAMinute returns the start of a minute that is soon, but leaves time to start a Sluice, and the config of
// the calendar "hours", which is open at all other times.
func shutForAMinute() (shut time.Time, calendars string) {
	shut = time.Now().UTC().Add(75 * time.Second).Truncate(time.Minute)
	// A period that ends earlier in the day than it starts runs overnight.
	return shut, fmt.Sprintf(`calendars: { hours: { zone: UTC, hours: { mon-sun: ["%s-%s"] } } }`, shut.Add(time.Minute).Format("15:04"), shut.Format("15:04"))
}

func TestAPauseDoesNotCountTowardsGivingUp(t *testing.T) {
	t.Parallel()
	r := receive(t, always(serverError))
	s := serve(t, `routes: { hook: { give_up_after: 15s, connectors: [{ name: a, http: { url: %q } }] } }`, r.URL)

	ids := sendRows(t, s, "hook", 30, 30)
	sleepUntil(firstRequest(t, r).Add(3 * time.Second))
	post(t, s, "/v1/routes/hook/pause")
	r.Script(nil)
	time.Sleep(20 * time.Second)
	post(t, s, "/v1/routes/hook/resume")

	allDelivered(t, s, r, ids)
}

func TestAShutWindowDoesNotCountTowardsGivingUp(t *testing.T) {
	t.Parallel()
	shut, calendars := shutForAMinute()
	r := receive(t, always(serverError))
	s := serve(t, "routes: { hook: { give_up_after: 15s, window: { calendar: hours }, connectors: [{ name: a, http: { url: %q } }] } }\n%s", r.URL, calendars)

	sleepUntil(shut.Add(-4 * time.Second))
	ids := sendRows(t, s, "hook", 30, 30)
	sleepUntil(shut.Add(time.Second))
	if len(r.Requests()) == 0 {
		t.Fatal("nothing failed before the window shut")
	}
	r.Script(nil)
	sleepUntil(shut.Add(time.Minute))

	allDelivered(t, s, r, ids)
}

// allDelivered allows for a message that has failed twice, and so waits 30 s.
func allDelivered(t *testing.T, s *harness.Sluice, r *harness.Receiver, ids []string) {
	t.Helper()
	delivered := deliveredWithin(t, r, 45*time.Second, ids)
	outcome(t, delivered == len(ids), "all are delivered", "of %d, %d were delivered and %d died", len(ids), delivered, status(t, s, "hook").Dead)
}

func TestNoRetryLeavesAfterItsWindowShuts(t *testing.T) {
	t.Parallel()
	const networkDelay = 100 * time.Millisecond
	shut, calendars := shutForAMinute()
	r := receive(t, answerIf(isBad, serverError))
	s := serve(t, `
routes:
  sms:
    window: { calendar: hours }
    retry: { delays: [300ms, 1h] }
    connectors:
      - { name: quick, http: { url: "%s/quick" } }
      - { name: slow, rate: 1/5s, http: { url: "%[1]s/slow" } }
%s`, r.URL, calendars)

	// The slow connector is next free 3 s after the window shuts. A retry would prefer it, as it has not failed there.
	sleepUntil(shut.Add(-2 * time.Second))
	harness.Must(t, r.WaitDelivered(harness.Patience(t), harness.Accept(t, s.API, harness.Numbered("sms", "good", 4)...)...))
	harness.Accept(t, s.API, harness.Message{Route: "sms", ID: "bad"})
	sleepUntil(shut.Add(8 * time.Second))

	var timeline []string
	for _, request := range r.Requests() {
		timeline = append(timeline, fmt.Sprintf("%s by %s at %v", request.IDs[0], request.Path[1:], request.At.Sub(shut).Round(100*time.Millisecond)))
	}
	if len(harness.Arrivals(r.Requests(), "/slow")) == 0 || len(arrivalsByID(r.Requests())["bad"]) == 0 {
		t.Fatalf("the timeline did not come about: %s", strings.Join(timeline, ", "))
	}
	late := where(r.Requests(), func(r harness.Request) bool { return r.At.After(shut.Add(networkDelay)) })
	outcome(t, len(late) == 0, "none", "%d requests left after the window shut: %s", len(late), strings.Join(timeline, ", "))
}
