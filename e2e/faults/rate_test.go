//go:build chaos

package faults

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// Never over the rate, and never idle under it, however slow the replies and whichever messages fail.

const pacedRoute = `routes: { sms: { connectors: [{ name: a, rate: %d/s, http: { url: %q } }] } }`

func TestARunOfBadRowsDoesNotStopACampaign(t *testing.T) {
	t.Parallel()
	const rows, rate = 3000, 50
	inRun := func(id string) bool { return rowNumber(id) >= 100 && rowNumber(id) < 150 }
	r := receive(t, answerIf(inRun, harness.Answer{Status: http.StatusNotFound}))
	s := serve(t, pacedRoute, rate, r.URL)

	good := where(sendRows(t, s, "sms", rows, rows), func(id string) bool { return !inRun(id) })
	start := firstRequest(t, r)
	delivered := deliveredWithin(t, r, 75*time.Second, good)
	end := time.Now()

	outcome(t, delivered == len(good), "all", "%d of %d good rows were delivered in %v", delivered, len(good), end.Sub(start).Round(time.Second))
	used, silence := rateUsed(r.Requests(), rate, start, end), silences(r.Requests(), start, end)[0]
	outcome(t, used >= 95 && silence < time.Second, "the rate is used throughout; 95% or more, and under 1s",
		"%.1f%% of the rate was used, and the longest silence was %v", used, silence)
	harness.CheckRate(t, r.Requests(), rate, time.Second)
}

func TestFailingRowsLeaveTheRateUsed(t *testing.T) {
	t.Parallel()
	const rows, rate, length = 3000, 50, 45 * time.Second
	for _, percent := range []int{10, 30, 50} {
		t.Run(fmt.Sprint(percent, " percent"), func(t *testing.T) {
			t.Parallel()
			order := rand.New(rand.NewPCG(1, 2)).Perm(rows)
			r := receive(t, answerIf(func(id string) bool { return order[rowNumber(id)] < rows*percent/100 }, serverError))
			s := serve(t, pacedRoute, rate, r.URL)

			sendRows(t, s, "sms", rows, rows)
			start := firstRequest(t, r)
			sleepUntil(start.Add(length))

			used := rateUsed(r.Requests(), rate, start, start.Add(length))
			outcome(t, used >= 95, "95% or more", "%.1f%% of the rate was used", used)
			harness.CheckRate(t, r.Requests(), rate, time.Second)
		})
	}
}

func TestSlowRepliesLeaveTheRateUsed(t *testing.T) {
	t.Parallel()
	// Nothing can be known of the reply time until the first replies are in.
	const rate, reply, learning, length = 100, 2 * time.Second, 5 * time.Second, 35 * time.Second
	r := receive(t, always(harness.Answer{Delay: reply}))
	s := serve(t, pacedRoute, rate, r.URL)

	sendRows(t, s, "sms", 4000, 4000)
	start := firstRequest(t, r)
	sleepUntil(start.Add(length))

	used := rateUsed(r.Requests(), rate, start.Add(learning), start.Add(length))
	outcome(t, used >= 98, "98%", "%.1f%% of the rate was used after the first %v, and %.1f%% in them",
		used, learning, rateUsed(r.Requests(), rate, start, start.Add(learning)))
	harness.CheckRate(t, r.Requests(), rate, time.Second)
}

func TestRenamingAConnectorKeepsItsQuotaOrSaysSo(t *testing.T) {
	t.Parallel()
	const quota = 20
	r := harness.Receive(t)
	config := func(name, path string) string {
		return fmt.Sprintf(`routes: { sms: { connectors: [{ name: %s, quota: %d/h, http: { url: %q } }] } }`, name, quota, r.URL+path)
	}
	note := func(a wire.Applied) string {
		_, text, _ := strings.Cut(a.Text, "note: ")
		return text
	}
	s := serve(t, "%s", config("old", "/"))

	sendRows(t, s, "sms", 3*quota, 3*quota)
	waitRoute(t, s, "sms", func(r wire.RouteStatus) bool { return r.Delivered == quota })
	renamed := apply(t, s, "", config("new", "/"))
	time.Sleep(3 * time.Second)
	outcome(t, len(r.Requests()) == quota && note(renamed) == "", "20, and no note", "after a rename, %d had left; the apply noted %q", len(r.Requests()), note(renamed))

	harness.Must(t, s.Restart(t.Context()))
	status(t, s, "sms") // answered once the shard has an owner again
	time.Sleep(3 * time.Second)
	outcome(t, len(r.Requests()) == quota, "20", "after a kill -9, %d had left", len(r.Requests()))

	for _, query := range []string{"?dry_run=true", ""} {
		noted := note(apply(t, s, query, config("other", "/other")))
		outcome(t, strings.Contains(noted, "starts afresh"), "that the quota starts afresh", "with a new name and URL, PUT /v1/config%s noted %q", query, noted)
	}
}

func TestTimeToDrainCountsQuotasAndWindows(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	now := time.Now().UTC()
	s := serve(t, `
routes:
  capped: { connectors: [{ name: a, rate: 3/s, quota: 100/d, http: { url: %[1]q } }] }
  hourly: { window: { calendar: hour }, connectors: [{ name: a, rate: 5/m, http: { url: %[1]q } }] }
calendars:
  hour: { zone: UTC, hours: { mon-sun: ["%s-%s"] } }
`, harness.Receive(t).URL, now.Format("15:04"), now.Add(time.Hour).Format("15:04"))

	sendRows(t, s, "capped", 2850, 2850) // 100 today, and on each of 28 more days
	sendRows(t, s, "hourly", 3150, 3150) // 300 today, and on each of 10 more days
	time.Sleep(15 * time.Second)

	for route, right := range map[string]time.Duration{"capped": 28 * day, "hourly": 10 * day} {
		shown := time.Duration(status(t, s, route).DrainSeconds * float64(time.Second))
		outcome(t, (shown-right).Abs() <= day, fmt.Sprintf("%d days, to within one", right/day), "%s drains in %.2f days", route, shown.Hours()/24)
	}
}
