package sluicetest_test

import (
	"fmt"
	"iter"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/sluicetest"
	"github.com/sluice/sluice/pkg/wire"
)

const day = 24 * time.Hour

func always(a sluicetest.Answer) func(wire.Request) sluicetest.Answer {
	return func(wire.Request) sluicetest.Answer { return a }
}

// inTurn gives each answer once, and then successes.
func inTurn(answers ...sluicetest.Answer) func(wire.Request) sluicetest.Answer {
	return func(wire.Request) (a sluicetest.Answer) {
		if len(answers) > 0 {
			a, answers = answers[0], answers[1:]
		}
		return a
	}
}

func send(t testing.TB, p *sluicetest.Pipeline, m wire.Message) wire.Ref {
	t.Helper()
	if m.Payload == nil {
		m.Payload = []byte(`"Hi"`)
	}
	sent, err := p.Client().Send(t.Context(), m)
	must(t, err)
	return sent.Ref
}

func statusOf(t testing.TB, p *sluicetest.Pipeline, route string, ref wire.Ref) wire.MessageStatus {
	t.Helper()
	status, err := p.Client().Messages.Get(t.Context(), route, ref)
	must(t, err)
	return status
}

func stateOf(t testing.TB, p *sluicetest.Pipeline, route string) wire.ConnectorState {
	t.Helper()
	detail, err := p.Client().Routes.Get(t.Context(), route)
	must(t, err)
	return detail.Connectors[0].State
}

func collect[T any](t testing.TB, items iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range items {
		must(t, err)
		all = append(all, item)
	}
	return all
}

// timeline gives each request's recipient, and the whole seconds since the first.
func timeline(requests []wire.Request) string {
	var words []string
	for _, r := range requests {
		words = append(words, fmt.Sprintf("%s@%d", r.To, r.At.Sub(requests[0].At)/time.Second))
	}
	return strings.Join(words, " ")
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// outage has a message fail by a connector and its standby until its retries are spent, and then replays it.
func outage(t testing.TB) {
	p := sluicetest.Start(t, `
routes:
  hook:
    connectors:
      - { name: main, http: { url: "https://main.example/" } }
      - { name: spare, standby: true, http: { url: "https://spare.example/" } }`)
	p.Respond("hook", always(sluicetest.Answer{Status: 503, Body: "gone fishing"}))
	ref := send(t, p, wire.Message{Route: "hook"})
	p.Advance(4 * day)

	tried, dead := p.Requests("hook"), statusOf(t, p, "hook", ref)
	if took := tried[len(tried)-1].At.Sub(tried[0].At); dead.State != wire.MessageDead || dead.Attempts != len(tried) || took < 2*day {
		t.Fatalf("after %d requests in %s: %+v", len(tried), took, dead)
	}
	equal(t, "the first two connectors", tried[0].Connector+" "+tried[1].Connector, "main spare")
	equal(t, "the last answer", dead.LastFailure.Answer, "gone fishing")

	p.Respond("hook", func(r wire.Request) (a sluicetest.Answer) {
		if r.Connector == "main" {
			a.Status = 503
		}
		return a
	})
	_, err := p.Client().Dead.Replay(t.Context(), "hook", wire.Selection{All: true})
	must(t, err)
	p.Advance(time.Hour)
	replayed := statusOf(t, p, "hook", ref)
	equal(t, "the replay", string(replayed.State)+" by "+replayed.History[0].Connector, "delivered by spare")
}

func TestThreeDaysOfRetriesAFailoverAndAReplay(t *testing.T) { outage(t) }

// BenchmarkOutage includes starting the pipeline, but not stopping it.
func BenchmarkOutage(b *testing.B) {
	for b.Loop() {
		outage(b)
	}
}

func TestEachKindOfConnectorJudgesByItsOwnRules(t *testing.T) {
	const (
		plain = `http: { url: "https://a.example/" }`
		ruled = `http: { url: "https://a.example/", outcomes: [{ status: 200, body_matches: refused, then: dead }, { header: { X-Busy: "1" }, then: throttled }, { timeout: true, then: delivered }] }`
		slack = `slack: { url: { env: NOT_SET_ANYWHERE } }`
		mail  = `smtp: { address: "relay.example:587", from: app@example.com }`
		nats  = `nats: { subject: work }`
	)
	cases := []struct {
		connector string
		answer    sluicetest.Answer
		outcome   wire.Outcome
		status    int
	}{
		{plain, sluicetest.Answer{}, wire.OutcomeDelivered, 200},
		{plain, sluicetest.Answer{Status: 422}, wire.OutcomeDead, 422},
		{plain, sluicetest.Answer{Status: 302}, wire.OutcomeRetry, 302},
		{plain, sluicetest.Answer{Status: 503, Header: http.Header{"retry-after": {"60"}}}, wire.OutcomeThrottled, 503},
		{plain, sluicetest.Answer{Hang: true}, wire.OutcomeRetry, 0},
		{plain, sluicetest.Answer{Delay: time.Hour}, wire.OutcomeRetry, 0},
		{ruled, sluicetest.Answer{Body: `{"error": "refused"}`}, wire.OutcomeDead, 200},
		{ruled, sluicetest.Answer{Header: http.Header{"X-Busy": {"1"}}}, wire.OutcomeThrottled, 200},
		{ruled, sluicetest.Answer{Hang: true}, wire.OutcomeDelivered, 0},
		{slack, sluicetest.Answer{Status: 400, Body: "invalid_payload"}, wire.OutcomeDead, 400},
		{mail, sluicetest.Answer{}, wire.OutcomeDelivered, 250},
		{mail, sluicetest.Answer{Status: 550, Body: "No such user"}, wire.OutcomeDead, 550},
		{mail, sluicetest.Answer{Status: 552, Body: "5.3.4 Too big"}, wire.OutcomeDead, 552},
		{mail, sluicetest.Answer{Status: 451, Body: "Try later"}, wire.OutcomeRetry, 451},
		{mail, sluicetest.Answer{Status: 454, Body: "Throttling failure"}, wire.OutcomeThrottled, 454},
		{mail, sluicetest.Answer{Hang: true}, wire.OutcomeRetry, 0},
		{nats, sluicetest.Answer{Body: "ok"}, wire.OutcomeDelivered, 0},
		{nats, sluicetest.Answer{Status: 400}, wire.OutcomeDead, 400},
		{nats, sluicetest.Answer{Status: 500, Header: http.Header{"Retry-After": {"60"}}}, wire.OutcomeThrottled, 500},
		{nats, sluicetest.Answer{Hang: true}, wire.OutcomeRetry, 0},
		{`stdout: {}`, sluicetest.Answer{Status: 500}, wire.OutcomeRetry, 0},
	}
	config := "routes:\n"
	for i, c := range cases {
		config += fmt.Sprintf("  r%d: { connectors: [{ name: a, %s }] }\n", i, c.connector)
	}
	p, ref := sluicetest.Start(t, config), wire.Ref{To: "ann@example.com", ID: "m"}
	for i, c := range cases {
		p.Respond(fmt.Sprint("r", i), inTurn(c.answer))
		send(t, p, wire.Message{Route: fmt.Sprint("r", i), To: ref.To, ID: ref.ID})
	}
	p.Advance(5 * time.Minute)
	for i, c := range cases {
		history := statusOf(t, p, fmt.Sprint("r", i), ref).History
		if first := history[len(history)-1]; first.Outcome != c.outcome || first.Status != c.status {
			t.Errorf("%s, answered %+v: got %+v", c.connector, c.answer, first)
		}
	}
}

func TestWithNoResponderEvenARuleThatRefusesAllDoesNotApply(t *testing.T) {
	p := sluicetest.Start(t, `routes: { r: { connectors: [{ name: a, http: { url: "https://a.example/", outcomes: [{ status: 200, then: dead }] } }] } }`)
	equal(t, "at first", statusOf(t, p, "r", send(t, p, wire.Message{Route: "r"})).State, wire.MessageDelivered)
	p.Respond("r", always(sluicetest.Answer{}))
	equal(t, "with a responder", statusOf(t, p, "r", send(t, p, wire.Message{Route: "r"})).State, wire.MessageDead)
	p.Respond("r", nil)
	equal(t, "without it", statusOf(t, p, "r", send(t, p, wire.Message{Route: "r"})).State, wire.MessageDelivered)
}

func TestAHangingRequestIsInFlightUntilItsTimeOut(t *testing.T) {
	p := sluicetest.Start(t, `routes: { r: { connectors: [{ name: a, http: { url: "https://a.example/", timeout: 20s } }] } }`)
	p.Respond("r", func(r wire.Request) sluicetest.Answer { return sluicetest.Answer{Hang: r.To == "slow"} })
	slow, quick := send(t, p, wire.Message{Route: "r", To: "slow"}), send(t, p, wire.Message{Route: "r", To: "quick"})
	p.Advance(20*time.Second - time.Millisecond)
	equal(t, "in flight just before", statusOf(t, p, "r", slow).InFlight, true)
	equal(t, "the other", statusOf(t, p, "r", quick).State, wire.MessageDelivered)

	p.Advance(time.Millisecond)
	status := statusOf(t, p, "r", slow)
	if status.InFlight || *status.History[0].DurationMS != 20_000 || !strings.Contains(status.LastFailure.Answer, "timed out after 20s") {
		t.Errorf("at the time-out: %+v", status)
	}
	p.Advance(10 * time.Second) // so that the test ends with a request that hangs
	equal(t, "its retry in flight", statusOf(t, p, "r", slow).InFlight, true)
}

func TestSlowAnswersHoldTheirSlots(t *testing.T) {
	p := sluicetest.Start(t, `routes: { r: { connectors: [{ name: a, max_in_flight: 2, http: { url: "https://a.example/" } }] } }`)
	p.Respond("r", always(sluicetest.Answer{Delay: 3 * time.Second}))
	for range 5 {
		send(t, p, wire.Message{Route: "r"})
	}
	p.Advance(time.Minute)
	equal(t, "requests", timeline(p.Requests("r")), "@0 @0 @3 @3 @6")
}

func TestThrottlesAndRateLimitHeadersHold(t *testing.T) {
	throttled := sluicetest.Answer{Status: 429, Header: http.Header{"Retry-After": {"30"}}}
	spent := sluicetest.Answer{Header: http.Header{"X-RateLimit-Remaining": {"0"}, "X-RateLimit-Reset-After": {"45"}}}
	for name, test := range map[string]struct {
		url    string
		answer sluicetest.Answer
		want   string
	}{
		"the connector": {"https://a.example/", throttled, "ann@0 bo@30 ann@30"},
		"the recipient": {"https://a.example/{{.to}}", throttled, "ann@0 bo@0 ann@30"},
		"by headers":    {"https://a.example/", spent, "ann@0 bo@45"},
	} {
		p := sluicetest.Start(t, `routes: { r: { connectors: [{ name: a, http: { url: "`+test.url+`" } }] } }`)
		p.Respond("r", inTurn(test.answer))
		send(t, p, wire.Message{Route: "r", To: "ann"})
		send(t, p, wire.Message{Route: "r", To: "bo"})
		p.Advance(time.Minute)
		equal(t, name, timeline(p.Requests("r")), test.want)
	}
}

func TestTheBreakerOpensAndOnHealthIsTold(t *testing.T) {
	p := sluicetest.Start(t, `
routes:
  r: { on_health: ops, connectors: [{ name: a, max_in_flight: 1, http: { url: "https://a.example/" } }] }
  ops: { connectors: [{ name: a, http: { url: "https://ops.example/" } }] }`)
	p.Respond("r", always(sluicetest.Answer{Status: 500}))
	call(t, http.MethodPost, p.URL()+"/v1/messages", lines(200, `{"route": "r", "to": "%d", "payload": 1}`))
	p.Advance(time.Minute)
	if state, n := stateOf(t, p, "r"), len(p.Requests("r")); state != wire.ConnectorDown || n > 100 {
		t.Errorf("it is %s after %d requests", state, n)
	}

	p.Respond("r", nil)
	p.Advance(time.Minute)
	route, err := p.Client().Routes.Get(t.Context(), "r")
	must(t, err)
	equal(t, "delivered", route.Delivered, 200)
	var told []wire.ConnectorState
	for _, r := range p.Requests("ops") {
		told = append(told, decode[wire.HealthChange](t, r).State)
	}
	equal(t, "on_health", fmt.Sprint(told), "[down up]")
}

func TestAGoneEndpointIsDisabledUntilItIsEnabled(t *testing.T) {
	p := sluicetest.Start(t, `routes: { r: { connectors: [{ name: a, http: { url: "https://a.example/" } }] } }`)
	p.Respond("r", inTurn(sluicetest.Answer{Status: 410}))
	ref := send(t, p, wire.Message{Route: "r"})
	p.Advance(day)
	equal(t, "the connector", stateOf(t, p, "r"), wire.ConnectorDisabled)
	equal(t, "requests", len(p.Requests("r")), 1)
	_, err := p.Client().Routes.Enable(t.Context(), "r")
	must(t, err)
	equal(t, "once enabled", statusOf(t, p, "r", ref).State, wire.MessageDelivered)
}

func TestOnlyTheBadMessageOfABundleDies(t *testing.T) {
	p := sluicetest.Start(t, `routes: { r: { bundle: { max_messages: 8, wait: 1s }, connectors: [{ name: a, http: { url: "https://a.example/" } }] } }`)
	p.Respond("r", func(r wire.Request) (a sluicetest.Answer) {
		if strings.Contains(r.Body, "row 5") {
			a.Status = 400
		}
		return a
	})
	call(t, http.MethodPost, p.URL()+"/v1/messages", lines(8, `{"route": "r", "payload": "row %d"}`))
	p.Advance(time.Minute)
	if dead := collect(t, p.Client().Dead.List(t.Context(), "r", 0)); len(dead) != 1 || string(dead[0].Payload) != `"row 5"` {
		t.Errorf("dead letters: %+v", dead)
	}
}

func TestWhatAResponderSendsIsTakenBeforeAResultIsRead(t *testing.T) {
	p := sluicetest.Start(t, `
routes:
  first: { connectors: &print [{ name: a, stdout: {} }] }
  second: { connectors: *print }
policies: { support: { levels: [{ after: 0s, name: now, notify: [{ route: second }] }] } }`)
	c := p.Client()
	p.Respond("first", func(r wire.Request) sluicetest.Answer {
		if err := c.Tickets.Command(t.Context(), wire.Command{Action: wire.ActionOpen, Policy: "support", Key: r.WebhookID}); err != nil {
			t.Error(err)
		}
		return sluicetest.Answer{}
	})
	for want := 1; want <= 10; want++ {
		send(t, p, wire.Message{Route: "first"})
		equal(t, "notices", len(p.Requests("second")), want)
	}
}
