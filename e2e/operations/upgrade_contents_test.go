//go:build chaos

package operations

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

const busyInFlight = 8

// contents puts one of everything in a store, through the API alone, and finds it again after an upgrade.
// Each route has a receiver of its own.
type contents struct {
	t         *testing.T
	receivers map[string]*harness.Receiver
	paused    []string // the ids that wait on that route, in order
	later     time.Time
	ackPath   string
}

// routeSettings has each route's keys, and its connector's.
var routeSettings = map[string][2]string{
	"paused":  {"ordered: true,", ""},
	"plain":   {"retry: { delays: [10h] },", ""},
	"quota":   {"", "quota: [5/d],"},
	"single":  {"", ""},
	"bundled": {"bundle: { max_messages: 3, wait: 1h },", ""},
	"busy":    {"bundle: { max_messages: 20 },", fmt.Sprintf("max_in_flight: %d,", busyInFlight)},
	"notices": {"", ""},
	"churn0":  {"", ""},
	"churn1":  {"", ""},
	"churn2":  {"", ""},
	"churn3":  {"", ""},
}

func newContents(t *testing.T) *contents {
	c := &contents{t: t, receivers: map[string]*harness.Receiver{}, later: time.Now().Add(24 * time.Hour).Truncate(time.Second)}
	for route := range routeSettings {
		c.receivers[route] = harness.Receive(t)
	}
	return c
}

func (c *contents) config() string {
	config := "routes:\n"
	for route, keys := range routeSettings {
		config += fmt.Sprintf("  %s: { %s connectors: [{ name: a, %s http: { url: %q, timeout: 2m } }] }\n", route, keys[0], keys[1], c.receivers[route].URL)
	}
	return config + `
policies:
  support: { levels: [{ after: 0s, name: low, notify: [{ route: notices }] }, { after: 10h, name: high }] }`
}

func (c *contents) call(s *harness.Sluice, method, path, body string) {
	c.t.Helper()
	ctx := harness.Patience(c.t)
	harness.Must(c.t, harness.Poll(ctx, func() error { return s.Call(ctx, method, path, []byte(body), nil) }))
}

func (c *contents) await(s *harness.Sluice, route string, ok func(wire.RouteStatus) bool) wire.RouteStatus {
	c.t.Helper()
	status, err := s.WaitRoute(harness.Patience(c.t), route, ok)
	harness.Must(c.t, err)
	return status
}

func (c *contents) delivered(route string, ids ...string) {
	c.t.Helper()
	harness.Must(c.t, c.receivers[route].WaitDelivered(harness.Patience(c.t), ids...))
}

func (c *contents) requests(route string, n int) []harness.Request {
	c.t.Helper()
	requests, err := c.receivers[route].WaitRequests(harness.Patience(c.t), n)
	harness.Must(c.t, err)
	return requests
}

// wait adds messages to those of the paused route.
func (c *contents) wait(s *harness.Sluice, prefix string) {
	c.paused = append(c.paused, harness.Accept(c.t, s.API, harness.Numbered("paused", prefix+"-", 20)...)...)
}

// awaitBundler waits until a bundler with no dispatcher after it has passed on what wait added.
func (c *contents) awaitBundler(s *harness.Sluice) {
	passed := regexp.MustCompile(`sluice_bundles_closed_total\{reason="full"\} ([2-9]\d|\d{3,})`)
	harness.Must(c.t, s.Await(harness.Patience(c.t), func() error {
		response, err := http.Get(s.URL + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		metrics, err := io.ReadAll(response.Body)
		if err == nil && !passed.Match(metrics) {
			err = errors.New("the bundler has not closed 20 bundles")
		}
		return err
	}))
}

// churn passes enough through every shard that the cleaner copies the bodies which lay before it.
func (c *contents) churn(s *harness.Sluice, prefix string) {
	for n := range 4 {
		route := fmt.Sprint("churn", n)
		messages := harness.Numbered(route, prefix, 16)
		for i := range messages {
			messages[i].Payload = map[string]string{"id": messages[i].ID, "padding": strings.Repeat("x", 256<<10)}
		}
		c.delivered(route, harness.Accept(c.t, s.API, messages...)...)
	}
	ctx := harness.Patience(c.t)
	harness.Must(c.t, harness.Poll(ctx, func() error {
		status, err := s.Status(ctx)
		if err == nil && status.Store.Bytes > 10<<20 {
			err = fmt.Errorf("the store still holds %d bytes", status.Store.Bytes)
		}
		return err
	}))
}

func (c *contents) fill(s *harness.Sluice) {
	t := c.t
	c.call(s, http.MethodPut, "/v1/routes/customer", `{"connectors": [{"name": "a", "stdout": {}}]}`)
	c.call(s, http.MethodPost, "/v1/routes/paused/pause", "")
	c.wait(s, "cleaned")

	c.receivers["plain"].Script(func(r harness.Request) harness.Answer {
		return harness.Answer{Status: map[string]int{"dead": 400, "retrying": 500}[r.IDs[0]]}
	})
	harness.Accept(t, s.API,
		harness.Message{Route: "plain", ID: "delivered"}, harness.Message{Route: "plain", ID: "dead", To: "x"}, harness.Message{Route: "plain", ID: "retrying"},
		harness.Message{Route: "plain", ID: "scheduled", SendAt: c.later.Format(time.RFC3339), Tag: "spring", Priority: 2})
	harness.Accept(t, s.API, harness.Numbered("quota", "before-", 3)...)
	c.await(s, "plain", func(r wire.RouteStatus) bool { return r.Delivered == 1 && r.Dead == 1 && r.Delayed == 2 })
	c.await(s, "quota", func(r wire.RouteStatus) bool { return r.Delivered == 3 })
	c.receivers["plain"].Script(nil)

	harness.Must(t, s.Command(t.Context(), wire.Command{Action: wire.ActionOpen, Policy: "support", Key: "T-1", Summary: "The printer"}))
	link, err := url.Parse(gjson.GetBytes(c.requests("notices", 1)[0].Body, "ack_url").String())
	harness.Must(t, err)
	c.ackPath = link.Path

	c.churn(s, "before")
	c.wait(s, "waiting")

	// These requests are never answered, so they are in doubt however the process ends.
	for route, n := range map[string]int{"single": 1, "bundled": 3} {
		c.receivers[route].Script(func(harness.Request) harness.Answer { return harness.Answer{Hold: make(chan struct{})} })
		harness.Accept(t, s.API, harness.Numbered(route, "doubt-", n)...)
		c.requests(route, 1)
		c.receivers[route].Script(nil)
	}
}

// checkAtOnce checks what a new process does by itself, and what it must not.
func (c *contents) checkAtOnce(s *harness.Sluice) {
	t := c.t
	for _, route := range []string{"single", "bundled"} {
		if r := c.requests(route, 2); r[0].WebhookID != r[1].WebhookID || !slices.Equal(r[0].IDs, r[1].IDs) {
			t.Errorf("%s: %q under %s came again as %q under %s", route, r[0].IDs, r[0].WebhookID, r[1].IDs, r[1].WebhookID)
		}
	}
	harness.Accept(t, s.API, harness.Numbered("quota", "after-", 4)...)
	c.await(s, "quota", func(r wire.RouteStatus) bool {
		return r.Delivered == 5 && r.Waiting == 2 && r.Connectors[0].Quotas[0].Left == 0
	})
	c.await(s, "paused", func(r wire.RouteStatus) bool { return r.Paused && r.Waiting == int64(len(c.paused)) })
}

func (c *contents) checkTheRest(s *harness.Sluice) {
	t, ctx := c.t, harness.Patience(c.t)
	harness.Accept(t, s.API, harness.Message{Route: "plain", ID: "delivered"}, harness.Message{Route: "customer", ID: "1"})
	c.await(s, "plain", func(r wire.RouteStatus) bool {
		return r.Repeats == 1 && r.Delivered == 1 && r.Dead == 1 && r.Waiting == 2
	})
	c.await(s, "customer", func(r wire.RouteStatus) bool { return r.Delivered == 1 })
	if m, err := s.Message(ctx, "plain", "", "scheduled"); err != nil || !m.NextAttemptAt.Equal(c.later) || m.Tag != "spring" || m.Priority != 2 {
		t.Errorf("the scheduled message is %+v, %v", m, err)
	}
	if m, err := s.Message(ctx, "plain", "", "retrying"); err != nil || m.Attempts != 1 || time.Until(m.NextAttemptAt) < time.Hour || m.LastFailure.Status != 500 {
		t.Errorf("the message that waits for a retry is %+v, %v", m, err)
	}
	var page wire.DeadList
	if err := s.Call(ctx, http.MethodGet, "/v1/routes/plain/dead", nil, &page); err != nil || len(page.Dead) != 1 ||
		page.Dead[0].To != "x" || string(page.Dead[0].Payload) != `{"id":"dead"}` || page.Dead[0].Reason == "" || page.Dead[0].LastFailure.Status != 400 {
		t.Errorf("the dead letters are %+v, %v", page, err)
	}
	c.call(s, http.MethodPost, "/v1/routes/plain/dead/replay", "")
	c.delivered("plain", "dead")

	if n := len(c.receivers["paused"].Requests()); n > 0 {
		t.Errorf("the paused route sent %d requests", n)
	}
	c.call(s, http.MethodPost, "/v1/routes/paused/resume", "")
	harness.Drained(t, s.API, "paused", c.receivers["paused"], c.paused)
	var order []string
	for _, r := range c.receivers["paused"].Requests() {
		order = append(order, r.IDs...)
	}
	if !slices.Equal(order, c.paused) {
		t.Errorf("the paused route sent %q, want %q", order, c.paused)
	}

	c.call(s, http.MethodPost, c.ackPath, "")
	if ticket, err := s.Ticket(ctx, "support", "T-1"); err != nil || ticket.State != wire.TicketAcked || ticket.Level != "low" || ticket.Summary != "The printer" {
		t.Errorf("after its ack link, the ticket is %+v, %v", ticket, err)
	}
	for route, want := range map[string]int{"quota": 5, "plain": 4, "notices": 1, "single": 2, "bundled": 2} {
		if got := len(c.receivers[route].Requests()); got != want {
			t.Errorf("%s sent %d requests in all, want %d", route, got, want)
		}
	}
}
