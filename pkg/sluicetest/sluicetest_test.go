package sluicetest_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/sluicetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func request(t *testing.T, p *sluicetest.Pipeline, subject, body string) {
	t.Helper()
	_, err := p.Conn().Request(subject, []byte(body), time.Minute)
	must(t, err)
}

func TestALadderOfTwentyHours(t *testing.T) {
	p := sluicetest.Start(t, `
routes:
  sms:
    connectors:
      - { name: carrier, rate: 1/s, http: { url: { env: NOT_SET_ANYWHERE } } }
policies:
  support:
    levels:
      - { after: 8h, name: low }
      - { after: 12h, name: medium }
      - { after: 16h, name: high, notify: [{ route: sms, to: lead }] }
      - { after: 20h, name: urgent, notify: [{ route: sms, to: boss }] }
`)
	opened := p.Now()
	request(t, p, "sluice.ticket.support", `{"action": "open", "key": "T-1"}`)

	p.Advance(20*time.Hour - time.Nanosecond)
	if due, sent := len(p.Due("support")), len(p.Requests("sms")); due != 3 || sent != 1 {
		t.Fatalf("just short of 20 h there are %d due events and %d notices, want 3 and 1", due, sent)
	}
	p.Advance(time.Nanosecond)
	due := p.Due("support")
	if len(due) != 4 {
		t.Fatalf("%d due events, want 4", len(due))
	}
	for i, e := range due {
		if want := opened.Add(time.Duration(8+4*i) * time.Hour); !e.At.Equal(want) || len(e.Skipped) > 0 {
			t.Errorf("level %s fired at %v, skipping %v; want %v", e.Level, e.At, e.Skipped, want)
		}
	}
	if sent := p.Requests("sms"); len(sent) != 2 || sent[0].To != "lead" || sent[1].To != "boss" {
		t.Errorf("notices: %+v", sent)
	}
}

func TestAdvanceKeepsToARate(t *testing.T) {
	p := sluicetest.Start(t, `routes: { slow: { connectors: [{ name: a, rate: 1/10s, stdout: {} }] } }`)
	for range 5 {
		request(t, p, "sluice.send.slow", "hello")
	}
	for want := 1; want <= 5; want++ {
		if got := len(p.Requests("slow")); got != want {
			t.Fatalf("%d requests after %d windows, want %d", got, want-1, want)
		}
		p.Advance(10100 * time.Millisecond)
	}
}

func TestAnAckWithdrawsANoticeThatWaitsInADigest(t *testing.T) {
	p := sluicetest.Start(t, `
routes:
  chat:
    bundle: { wait: 1m }
    connectors: [{ name: a, stdout: {} }]
policies:
  oncall:
    calendar: office
    levels: [{ after: 1h, name: page, notify: [{ route: chat }] }]
calendars:
  office: { zone: UTC, hours: { mon: ["09:00-17:00"] } }
`, sluicetest.At(time.Date(2027, 3, 1, 8, 0, 0, 0, time.UTC)))
	request(t, p, "sluice.ticket.oncall", `{"action": "open", "key": "acked"}`)
	request(t, p, "sluice.ticket.oncall", `{"action": "open", "key": "ignored"}`)
	p.Advance(2*time.Hour + 30*time.Second)
	request(t, p, "sluice.ticket.oncall", `{"action": "ack", "key": "acked"}`)
	p.Advance(time.Hour)

	if due, sent := p.Due("oncall"), p.Requests("chat"); len(due) != 2 || len(sent) != 1 || len(sent[0].MessageIDs) != 1 {
		t.Errorf("%d due events and the requests %+v; want 2, and one request of one notice", len(due), sent)
	}
}
