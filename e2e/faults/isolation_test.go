//go:build chaos

package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// No one waits behind someone else.

func TestHangingRecipientsDoNotDelayTheRest(t *testing.T) {
	t.Parallel()
	const recipients = 1000
	hangs := func(id string) bool { return rowNumber(id)%10 < 3 }
	r := harness.Receive(t)
	s := serve(t, `routes: { hook: { connectors: [{ name: a, http: { url: "%s/{{.to}}" } }] } }`, r.URL)

	stop := sendSteadily(t, s, 5*time.Millisecond, func(n int) harness.Message { return row("hook", n, recipients) })
	time.Sleep(5 * time.Second)
	r.Script(answerIf(hangs, hang))
	start := time.Now()
	time.Sleep(40 * time.Second) // past two time-outs, and their retries
	rest := delays(t, r, where(sentBetween(stop(), start, time.Now()), func(m sent) bool { return !hangs(m.id) }))

	outcome(t, rest.quantile(0.99) < time.Second, "p99 under 1s", "beside 300 recipients that hang, the other 700 took %v", rest)
}

func TestHeavySlowRoutesDoNotDelayHealthyOnes(t *testing.T) {
	// The slow routes' backlog wants more sockets than a process gives to requests, whatever its limit on open files.
	const backlog, reply = 30_000, 10 * time.Second
	routes := scaled(1000)
	healthy := harness.Receive(t)
	var slow [4]*harness.Receiver // several, as connections to one port could use up the local ports
	for i := range slow {
		slow[i] = receive(t, always(harness.Answer{Delay: reply}))
	}
	var config strings.Builder
	for i := range routes {
		fmt.Fprintf(&config, "  healthy-%d: { connectors: [{ name: a, http: { url: %q } }] }\n", i, healthy.URL)
		fmt.Fprintf(&config, "  slow-%d: { connectors: [{ name: a, http: { url: %q } }] }\n", i, slow[i%len(slow)].URL)
	}
	s := serve(t, "routes:\n%s", &config)

	start := time.Now()
	stop := sendSteadily(t, s, 10*time.Millisecond, func(n int) harness.Message { return row(fmt.Sprint("healthy-", n%routes), n, 1) })
	time.Sleep(10 * time.Second)
	slowed := time.Now()
	var messages []harness.Message
	for i := range routes {
		messages = append(messages, harness.Numbered(fmt.Sprint("slow-", i), "m", backlog/routes)...)
	}
	harness.Accept(t, s.API, messages...)
	time.Sleep(2 * reply)
	all := stop()
	before, beside := delays(t, healthy, sentBetween(all, start, slowed)), delays(t, healthy, sentBetween(all, slowed, time.Now()))

	outcome(t, beside.quantile(0.5) < 2*before.quantile(0.5)+5*time.Millisecond, "the median is unchanged",
		"healthy routes took %v; beside %d slow ones, %v", before, routes, beside)
}

func TestHeavyBulkOperationsDoNotStopTheShard(t *testing.T) {
	size := scaled(1_000_000)
	r := harness.Receive(t)
	// The big route's template names a field that no message has, which is the quickest way to many dead letters.
	config := func(settings string) string {
		return fmt.Sprintf(`
routes:
  big: { %s connectors: [{ name: a, http: { url: %q, json: { text: "{{.payload.absent}}" } } }] }
  quiet: { connectors: [{ name: a, http: { url: %[2]q } }] }
`, settings, r.URL)
	}
	s := harness.Serve(t, harness.Options{Config: config(""), Args: []string{"--shards", "1"}})
	sendRows(t, s, "big", size, size)
	waitRoute(t, s, "big", func(r wire.RouteStatus) bool { return r.Dead == int64(size) })
	post(t, s, "/v1/routes/big/pause")

	// during logs the delays on the quiet route while do runs, and for a while after.
	during := func(name string, after time.Duration, do func()) {
		start := time.Now()
		stop := sendSteadily(t, s, 10*time.Millisecond, func(n int) harness.Message { return harness.Message{Route: "quiet", ID: fmt.Sprint(name, n)} })
		do()
		took := time.Since(start).Round(time.Millisecond)
		time.Sleep(after)
		quiet := delays(t, r, stop())
		outcome(t, quiet.quantile(1) <= 50*time.Millisecond, "50ms at most", "%s, over %d messages and in %v: the other route took %v", name, size, took, quiet)
	}
	time.Sleep(5 * time.Second) // for the journal's cleaning to catch up
	during("nothing", 3*time.Second, func() {})
	during("replay", 2*time.Second, func() {
		post(t, s, "/v1/routes/big/dead/replay")
		waitRoute(t, s, "big", func(r wire.RouteStatus) bool { return r.Waiting == int64(size) })
	})
	// No call says when an edit has moved the whole backlog.
	during("edit", 6*time.Second, func() { apply(t, s, "", config("ordered: true, ttl: 1d,")) })
	during("cancel", 2*time.Second, func() {
		harness.Must(t, s.Call(t.Context(), http.MethodDelete, "/v1/routes/big/messages?tag="+campaign, nil, nil))
		waitRoute(t, s, "big", func(r wire.RouteStatus) bool { return r.Cancelled == int64(size) })
	})
}
