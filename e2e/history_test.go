package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

const providerKey = "key-S3CRET"

const endingsConfig = `
routes:
  sms:
    on_end: app
    retry: { delays: [10ms] }
    connectors:
      - name: twilio
        max_in_flight: 8
        http:
          url: PROVIDER/sms
          headers: { X-Key: { env: PROVIDER_KEY } }
          json: { id: "{{.payload.id}}" }
          capture: { sid: "{{.answer.sid}}", account: "{{.answer.account}}" }
  bulk: { on_end: app, bundle: { max_messages: 10 }, connectors: [{ name: hook, max_in_flight: 8, http: { url: PROVIDER/bulk } }] }
  held: { on_end: app, connectors: [{ name: hook, http: { url: PROVIDER/held } }] }
  gone: { on_end: app, on_health: ops, give_up_after: 1s, connectors: [{ name: hook, http: { url: PROVIDER/gone } }] }
  app: { history: false, connectors: [{ name: hook, max_in_flight: 8, http: { url: APP } }] }
  ops: { history: false, connectors: [{ name: hook, http: { url: OPS } }] }
`

// ways are the ways in which a message can end. A message's id starts with the name of its way.
var ways = map[string]struct {
	route string
	state wire.MessageState
}{
	"delivered": {"sms", wire.MessageDelivered}, "bundled": {"bulk", wire.MessageDelivered},
	"refused": {"sms", wire.MessageDead}, "failing": {"sms", wire.MessageDead}, "unfit": {"sms", wire.MessageDead}, "abandoned": {"gone", wire.MessageDead},
	"expired": {"held", wire.MessageExpired}, "cancelled": {"held", wire.MessageCancelled},
}

func wayOf(id string) string {
	way, _, _ := strings.Cut(id, "-")
	return way
}

// answerLikeTwilio puts the message's sid after a long echo of its text, and repeats the key that it was given.
func answerLikeTwilio(r harness.Request) harness.Answer {
	id, key := r.IDs[0], r.Header.Get("X-Key")
	switch wayOf(id) {
	case "refused":
		return harness.Answer{Status: http.StatusBadRequest, Body: fmt.Sprintf(`{"code": 21211, "account": %q}`, key)}
	case "failing":
		return harness.Answer{Status: http.StatusInternalServerError}
	case "abandoned":
		return harness.Answer{Status: http.StatusGone}
	}
	body := fmt.Sprintf(`{"account": %q, "body": %q, "sid": "SM%s"}`, key, strings.Repeat("Your code is 4711. ", 50), id)
	return harness.Answer{Status: http.StatusCreated, Body: body, Delay: 2 * time.Millisecond}
}

// endings is a Sluice whose messages end in every way, with its receivers and the ids that it has accepted.
type endings struct {
	*harness.Sluice
	t                  *testing.T
	provider, app, ops *harness.Receiver
	ids                []string
}

func serveEndings(t *testing.T) *endings {
	t.Helper()
	e := &endings{t: t, provider: harness.Receive(t), app: harness.Receive(t), ops: harness.Receive(t)}
	e.provider.Script(answerLikeTwilio)
	config := strings.NewReplacer("PROVIDER/", e.provider.URL+"/", "APP", e.app.URL, "OPS", e.ops.URL).Replace(endingsConfig)
	e.Sluice = harness.Serve(t, harness.Options{Config: config, Env: []string{"PROVIDER_KEY=" + providerKey}})
	e.call(http.MethodPost, "/v1/routes/held/pause", "", nil)
	return e
}

// call makes a request until it succeeds.
func (e *endings) call(method, path, body string, answer any) {
	e.t.Helper()
	ctx := harness.Patience(e.t)
	harness.Must(e.t, harness.Poll(ctx, func() error { return e.Call(ctx, method, path, []byte(body), answer) }))
}

// send has n more messages end in each way.
func (e *endings) send(n int) {
	e.t.Helper()
	var messages []harness.Message
	for range n {
		for _, way := range slices.Sorted(maps.Keys(ways)) {
			m := harness.Message{Route: ways[way].route, To: "+15550100", Tag: way, ID: fmt.Sprint(way, "-", len(e.ids))}
			switch way {
			case "unfit":
				m.Payload = map[string]string{}
			case "expired":
				m.ExpiresAt = time.Now().Add(time.Second).Format(time.RFC3339Nano)
			}
			messages, e.ids = append(messages, m), append(e.ids, m.ID)
		}
	}
	harness.Accept(e.t, e.API, messages...)
	e.call(http.MethodDelete, "/v1/routes/held/messages?tag=cancelled", "", nil)
}

func (e *endings) history(query string) (entries []wire.HistoryEntry) {
	e.t.Helper()
	for after, more := "", true; more; more = after != "" {
		var page wire.History
		e.call(http.MethodGet, "/v1/history?limit=1000&"+query+"&after="+after, "", &page)
		entries, after = append(entries, page.Entries...), page.Next
	}
	return entries
}

// checkEachOnce checks that told has every message once, in the state that its way leads to.
func (e *endings) checkEachOnce(where string, told map[string][]wire.MessageState) {
	e.t.Helper()
	for _, id := range e.ids {
		if want := ways[wayOf(id)].state; !slices.Equal(told[id], []wire.MessageState{want}) {
			e.t.Fatalf("%s has %s as %v, want it once as %s", where, id, told[id], want)
		}
	}
	if len(told) != len(e.ids) {
		e.t.Fatalf("%s has %d messages, want %d", where, len(told), len(e.ids))
	}
}

// checkTold waits for every ending to reach the application, and checks those and history. So many requests to the application
// may have been made again, under the same webhook-id.
func (e *endings) checkTold(repeats int) {
	t := e.t
	t.Helper()
	harness.Drained(t, e.API, "app", e.app, e.ids)
	harness.CheckRepeats(t, e.app.Requests(), repeats)
	told, seen := map[string][]wire.MessageState{}, map[string]bool{}
	for _, r := range e.app.Requests() {
		var ending wire.Ending
		harness.Must(t, json.Unmarshal(r.Body, &ending))
		if !seen[r.WebhookID] {
			seen[r.WebhookID], told[ending.ID] = true, append(told[ending.ID], ending.State)
		}
		if way := wayOf(ending.ID); ending.Tag != way || way == "delivered" && gjson.GetBytes(ending.Captured, "sid").Str != "SM"+ending.ID {
			t.Fatalf("the application was told %s", r.Body)
		}
		e.checkNoSecret("on_end", string(r.Body))
	}
	e.checkEachOnce("on_end", told)

	kept := map[string][]wire.MessageState{}
	for _, entry := range e.history("") {
		if state, ended := entry.Outcome.Ending(); ended {
			for _, id := range entry.IDs {
				kept[id] = append(kept[id], state)
			}
		}
		if wayOf(entry.IDs[0]) == "refused" && !strings.Contains(entry.Answer, "21211") {
			t.Fatalf("history has lost the answer: %+v", entry)
		}
		if entry.Outcome == wire.OutcomeDelivered && entry.Answer != "" {
			t.Fatalf("history has kept the answer of a success: %+v", entry)
		}
		e.checkNoSecret("history", entry.Answer+entry.Reason+string(entry.Captured))
	}
	e.checkEachOnce("history", kept)
}

func (e *endings) checkNoSecret(where, text string) {
	e.t.Helper()
	if strings.Contains(text, providerKey) {
		e.t.Fatalf("%s shows the secret: %s", where, text)
	}
}

func TestEveryEndingIsToldAndKept(t *testing.T) {
	t.Parallel()
	e := serveEndings(t)
	conn, ctx := harness.Connect(t, e.NATSURL).Conn(), harness.Patience(t)
	events, err := conn.SubscribeSync("sluice.events.>")
	harness.Must(t, err)
	harness.Must(t, conn.Flush())
	follower := e.CLI("log", "sms", "--follow", "--limit", "0", "--outcome", "delivered", "--json")
	harness.Must(t, follower.Launch())
	t.Cleanup(follower.Kill)
	e.send(3)
	e.checkTold(0)

	announced := map[string][]wire.MessageState{}
	for len(announced) < len(e.ids) {
		m, err := events.NextMsgWithContext(ctx)
		harness.Must(t, err)
		var event wire.OutcomeEvent
		harness.Must(t, json.Unmarshal(m.Data, &event))
		e.checkNoSecret(m.Subject, string(m.Data))
		if state, ended := wire.Outcome(event.Outcome).Ending(); ended && event.Route != "app" && event.Route != "ops" {
			for _, id := range event.IDs {
				announced[id] = append(announced[id], state)
			}
		}
	}
	e.checkEachOnce("sluice.events", announced)

	// The follower goes on from where it was, though the server is killed under it.
	followed := func(n int) {
		harness.Must(t, follower.Await(ctx, func() error {
			if got := strings.Count(follower.Log(), `"sid":"SMdelivered-`); got != n {
				return fmt.Errorf("sluice log --follow has printed %d entries, want %d", got, n)
			}
			return nil
		}))
	}
	followed(3)
	restart(t, e.Sluice)
	deliver(t, e.Sluice, e.provider, "sms", "delivered-last")
	followed(4)
	harness.Must(t, follower.Stop())

	e.provider.Script(nil)
	run(t, e.Sluice, "route", "enable", "gone")
	var changes []string
	_, err = e.ops.Wait(ctx, func(requests []harness.Request) bool {
		changes = nil
		for _, r := range requests {
			changes = append(changes, gjson.GetBytes(r.Body, "text").Str)
		}
		changes = slices.Compact(changes) // one may have been in flight at the kill
		return len(changes) >= 2
	})
	if err != nil || !strings.Contains(changes[0], "gone is disabled. Its last answer: 410") || !strings.Contains(changes[1], "in use again") {
		t.Errorf("on_health was told %q, %v", changes, err)
	}
}

func TestATargetThatHangsDelaysNoDelivery(t *testing.T) {
	t.Parallel()
	e, mended := serveEndings(t), make(chan struct{})
	e.app.Script(func(harness.Request) harness.Answer { return harness.Answer{Hold: mended} })
	const rounds, each = 5, 40
	for round := range rounds {
		e.ids = append(e.ids, harness.Accept(t, e.API, harness.Numbered("sms", fmt.Sprint("delivered-", round, "-"), each)...)...)
		harness.Drained(t, e.API, "sms", e.provider, e.ids)
	}
	if app := waitRoute(t, e.Sluice, "app", func(r wire.RouteStatus) bool { return r.Waiting == rounds*each }); app.Delivered != 0 {
		t.Errorf("the target is %+v", app)
	}
	close(mended)
	e.call(http.MethodPost, "/v1/routes/app/retry", "", nil) // in case a request had timed out
	harness.Drained(t, e.API, "app", e.app, e.ids)
}

func TestWhatDiedSinceATimeIsReplayedOverSeveralRoutes(t *testing.T) {
	t.Parallel()
	receiver := harness.Receive(t)
	receiver.Script(func(harness.Request) harness.Answer { return harness.Answer{Status: http.StatusBadRequest} })
	routes, config := []string{"mail-eu", "mail-us", "mail-asia", "sms"}, "routes:\n"
	for _, name := range routes {
		config += route(name, "", "", receiver)
	}
	s := harness.Serve(t, harness.Options{Config: config})
	var since time.Time
	for round, age := range []string{"old", "new"} {
		since = time.Now()
		for _, name := range routes {
			harness.Accept(t, s.API, harness.Numbered(name, name+"-"+age, 2)...)
			waitRoute(t, s, name, func(r wire.RouteStatus) bool { return r.Dead == int64(2+2*round) })
		}
	}
	receiver.Script(nil)
	if said := run(t, s, "dead", "replay", "--routes", "mail-*", "--since", since.Format(time.RFC3339Nano)); !strings.Contains(said, "6 dead letters of 3 routes") {
		t.Errorf("the command said %q", said)
	}
	for _, name := range routes[:3] {
		harness.Must(t, receiver.WaitDelivered(harness.Patience(t), name+"-new0", name+"-new1"))
		waitRoute(t, s, name, func(r wire.RouteStatus) bool { return r.Delivered == 2 && r.Dead == 2 })
	}
	harness.CheckRepeats(t, receiver.Requests(), 0) // each kept its webhook-id
	if log := run(t, s, "log", "--outcome", "delivered"); strings.Count(log, "-new") != 6 || strings.Contains(log, "-old") || strings.Contains(log, "sms") {
		t.Errorf("history has:\n%s", log)
	}
}
