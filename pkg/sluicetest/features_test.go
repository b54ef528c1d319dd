package sluicetest_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/client"
	"github.com/sluice/sluice/pkg/sluicetest"
	"github.com/sluice/sluice/pkg/wire"
)

var mondayAtNine = time.Date(2027, time.January, 4, 9, 0, 0, 0, time.UTC)

func command(t *testing.T, p *sluicetest.Pipeline, commands ...wire.Command) {
	t.Helper()
	must(t, p.Client().Tickets.Command(t.Context(), commands...))
}

func TestRoutesShareALimitAndItsReserve(t *testing.T) {
	p := sluicetest.Start(t, `
limits: { account: { rate: 1/10s, quota: [4/d], reserve: 1 } }
routes:
  campaign: { connectors: &account [{ name: a, limit: account, http: { url: "https://sms.example/" } }] }
  otp: { connectors: *account }`)
	var sent []wire.Request
	for _, route := range []string{"campaign", "otp"} {
		p.Respond(route, func(r wire.Request) (a sluicetest.Answer) {
			sent = append(sent, r)
			return a
		})
	}
	for range 5 {
		send(t, p, wire.Message{Route: "campaign", To: "ad"})
	}
	p.Advance(21 * time.Second)
	send(t, p, wire.Message{Route: "otp", To: "code", Priority: wire.PriorityUrgent})
	p.Advance(time.Hour)
	equal(t, "requests", timeline(sent), "ad@0 ad@10 ad@20 code@30")
	p.Advance(day)
	equal(t, "requests a day later", len(sent), 6)
}

func TestHeadersAndBytesLeaveAsTheyCame(t *testing.T) {
	p := sluicetest.Start(t, `routes: { r: { forward_headers: [ce-*], connectors: [{ name: a, http: { url: "https://a.example/" } }] } }`)
	p.Respond("r", always(sluicetest.Answer{Status: 400}))
	const payload = "\x00\n\xff"
	ref := send(t, p, wire.Message{
		Route: "r", Payload: []byte(payload), ContentType: "application/protobuf", Headers: wire.Headers{{Name: "ce-type", Value: "order"}, {Name: "X-Other", Value: "no"}},
	})
	r := p.Requests("r")[0]
	header := http.Header(r.Header)
	equal(t, "the request", [...]string{r.Body, header.Get("Content-Type"), header.Get("ce-type"), header.Get("X-Other")}, [...]string{payload, "application/protobuf", "order", ""})
	equal(t, "the dead letter", string(statusOf(t, p, "r", ref).PayloadBase64), payload)
}

func TestATenantSubscribesTestsAndGetsOnlyItsOwnEvents(t *testing.T) {
	p, ctx := sluicetest.Start(t, `routes: { audit: { subscribe: { topics: [invoice.*] }, connectors: [{ name: a, stdout: {} }] } }`), t.Context()
	issued, err := p.Client().Tokens.Issue(ctx, "acme", wire.TokenRequest{Topics: []string{"invoice.*"}, ExpiresIn: "1h"})
	must(t, err)
	acme, err := client.New(p.URL(), client.Options{Token: issued.Token})
	must(t, err)
	defer acme.Close()
	_, err = acme.Routes.Put(ctx, "acme-hooks", []byte(`{"subscribe": {"topics": ["invoice.*"], "when": "{{gt .payload.amount 100}}"},
		"connectors": [{"name": "main", "http": {"url": "https://acme.example/"}}]}`))
	must(t, err)

	p.Respond("acme-hooks", inTurn(sluicetest.Answer{Status: 404, Body: "no such page"}))
	tested, err := acme.Routes.Test(ctx, "acme-hooks", wire.TestRequest{})
	must(t, err)
	equal(t, "the test", fmt.Sprint(tested.Status, " ", tested.Answer), "404 no such page")

	for _, event := range []struct {
		tenant         string
		amount, copies int
	}{{"acme", 250, 2}, {"acme", 40, 1}, {"bolt", 250, 1}} {
		sent, err := p.Client().Send(ctx, wire.Message{Topic: "invoice.paid", Tenant: event.tenant, Payload: fmt.Appendf(nil, `{"amount":%d}`, event.amount)})
		must(t, err)
		equal(t, fmt.Sprint("copies of ", event), sent.Copies, event.copies)
	}
	p.Advance(time.Second) // a tenant's route always has a rate
	if got := p.Requests("acme-hooks"); len(got) != 2 || http.Header(got[1].Header).Get(wire.HeaderTopic) != "invoice.paid" {
		t.Errorf("acme got %+v, want the test and one event", got)
	}
	equal(t, "entries that acme sees", len(collect(t, acme.History.Search(ctx, wire.HistoryFilter{Outcome: wire.OutcomeDelivered}, 0))), 1)

	p.Advance(2 * time.Hour)
	_, err = acme.Tokens.Current(ctx)
	if problem, ok := errors.AsType[*wire.Problem](err); !ok || problem.Code != wire.CodeUnauthorized {
		t.Errorf("after the token's hour: %v", err)
	}
}

func TestHistoryAndOnEndHaveWhatWasCaptured(t *testing.T) {
	p := sluicetest.Start(t, `
routes:
  sms:
    on_end: app
    connectors: [{ name: a, http: { url: "https://sms.example/", capture: { sid: "{{.answer.sid}}", ref: '{{index .headers "X-Ref"}}' } } }]
  app: { connectors: [{ name: a, http: { url: "https://app.example/" } }] }`)
	p.Respond("sms", inTurn(sluicetest.Answer{Status: 500}, sluicetest.Answer{Status: 201, Header: http.Header{"x-ref": {"7"}}, Body: `{"sid": "SM1"}`}))
	ref := send(t, p, wire.Message{Route: "sms"})
	p.Advance(time.Hour)

	const captured = `{"ref":"7","sid":"SM1"}`
	search := func() []wire.HistoryEntry {
		return collect(t, p.Client().History.Search(t.Context(), wire.HistoryFilter{Route: "sms", ID: ref.ID}, 0))
	}
	if got := search(); len(got) != 2 || string(got[0].Captured) != captured || got[1].Outcome != wire.OutcomeRetry {
		t.Errorf("history: %+v", got)
	}
	told := p.Requests("app")
	if ending := decode[wire.Ending](t, told[0]); len(told) != 1 || ending.ID != ref.ID || ending.Attempts != 2 || string(ending.Captured) != captured {
		t.Errorf("on_end: %+v", told)
	}
	p.Advance(9 * day)
	equal(t, "entries after nine days", len(search()), 0)
}

func TestWhoeverIsOnCallIsPaged(t *testing.T) {
	p := sluicetest.Start(t, `
routes: { sms: { connectors: [{ name: a, stdout: {} }] } }
people:
  ann: [{ route: sms, to: ann }, { route: sms, to: ann-at-home, after: 5m }]
  bo: [{ route: sms, to: bo }]
  cy: [{ route: sms, to: cy }]
schedules: { primary: { zone: UTC, layers: [{ people: [ann, bo], from: "2027-01-04 09:00", every: 1d }] } }
policies: { oncall: { levels: [{ after: 0s, name: page, notify: [{ schedule: primary }] }] } }`, sluicetest.At(mondayAtNine))
	_, err := p.Client().OnCall.AddOverride(t.Context(), "primary", wire.Override{Person: "cy", From: mondayAtNine.Add(2 * day), Until: mondayAtNine.Add(3 * day)})
	must(t, err)
	for n := range 3 {
		command(t, p, wire.Command{Action: wire.ActionOpen, Policy: "oncall", Key: fmt.Sprint(n)})
		p.Advance(day)
	}
	equal(t, "pages", timeline(p.Requests("sms")), "ann@0 ann-at-home@300 bo@86400 cy@172800")
}

func TestAnSLAGoesByOfficeHours(t *testing.T) {
	p := sluicetest.Start(t, `
calendars: { office: { zone: UTC, hours: { mon-fri: ["09:00-17:00"] } } }
policies: { resolve: { calendar: office, levels: [{ after: 10h, name: breached, breach: true }] } }`, sluicetest.At(mondayAtNine))
	to := func(action wire.Action, key string) wire.Command {
		return wire.Command{Action: action, Policy: "resolve", Key: key}
	}
	command(t, p, to(wire.ActionOpen, "quick"), to(wire.ActionOpen, "slow"))
	p.Advance(day)
	command(t, p, to(wire.ActionResolve, "quick"))
	slow, err := p.Client().Tickets.Get(t.Context(), "resolve", "slow")
	must(t, err)
	equal(t, "seconds left on Tuesday morning", *slow.RemainingSeconds, 2*3600)

	p.Advance(day)
	command(t, p, to(wire.ActionResolve, "slow"))
	report, err := p.Client().Tickets.Report(t.Context(), wire.SLARequest{})
	must(t, err)
	if len(report.Rows) != 1 || report.Rows[0].Met != 1 || report.Rows[0].Breached != 1 {
		t.Errorf("the report: %+v", report)
	}
}
