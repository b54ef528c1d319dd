package tickets

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

const helpDesk = `
policies:
  respond:
    levels: [{after: 1h, name: breached, breach: true}]
  p1:
    on_change: my-app
    levels: [{after: 2h, name: breached, breach: true, notify: [{route: sms, to: boss}]}]
  p2:
    levels:
      - {after: 3h, name: warning, notify: [{route: sms, to: ann}]}
      - {after: 5h, name: reminder, notify: [{route: sms, to: ann}]}
      - {after: 8h, name: breached, breach: true, notify: [{route: sms, to: boss}]}
  p3:
    levels: [{after: 24h, name: breached, breach: true, notify: [{route: sms, to: boss}]}]
`

func TestTheAckLinkInAWarningMutesRemindersAndNotTheBreach(t *testing.T) {
	m := serve(t, helpDesk)
	m.dated("open", "p2", "k", 4*h)
	if page := m.fetch(http.MethodPost, m.notice("/sms/ann", 1).AckURL); !strings.Contains(page, "its clock runs on") {
		t.Errorf("the page is %s", page)
	}
	m.dated("open", "p2", "k", 9*h) // it turns out to be older
	if breach := m.notice("/sms/boss", 1); !breach.Breach || !slices.Equal(breach.Skipped, []string{"reminder"}) {
		t.Errorf("the breach is %+v", breach)
	}
	m.sentOnly("sms", "ann", "boss")
	if ticket := m.ticket("p2", "k"); ticket.State != wire.TicketAcked || !ticket.Breached || *ticket.RemainingSeconds != 0 {
		t.Errorf("the ticket is %+v", ticket)
	}
}

func TestAChangeOfPriorityCarriesTheTimeUsedAndItsLinks(t *testing.T) {
	m := serve(t, helpDesk)
	m.dated("open", "p2", "k", 4*h)
	link := m.notice("/sms/ann", 1).AckURL
	m.cli("ticket", "move", "p2", "k", "p3", "--at", m.ago(3*h), "--by", "bo")
	m.dated("pause", "p2", "k", 2*h)
	if ticket := m.ticket("p3", "k"); ticket.ElapsedSeconds != 2*3600 || *ticket.RemainingSeconds != 22*3600 || ticket.Breached {
		t.Errorf("after a move down, the ticket is %+v", ticket)
	}
	m.dated("resume", "p3", "k", h)
	if m.fetch(http.MethodPost, link); m.ticket("p3", "k").State != wire.TicketAcked {
		t.Error("the link did not follow the ticket")
	}

	m.cli("ticket", "move", "p3", "k", "p1", "--at", m.ago(h/2))
	if breach := m.notice("/sms/boss", 1); breach.Policy != "p1" || !breach.DueAt.Equal(m.began.Add(-h/2)) {
		t.Errorf("after a move up, the breach is %+v", breach)
	}
	m.cli("ticket", "move", "p1", "k", "p3")
	if ticket := m.ticket("p2", "k"); ticket.Policy != "p3" || !ticket.Breached {
		t.Errorf("after a move back down, the ticket is %+v", ticket)
	}
}

func TestOneCommandRunsSeveralClocksAndAReopenGoesOn(t *testing.T) {
	m := serve(t, helpDesk)
	m.cli("ticket", "open", "respond,p3", "k", "--at", m.ago(10*h), "--data", `{"tier": "gold"}`)
	m.post(`{"action":"resolve","policies":["respond","p3"],"key":"k","at":%q}`, m.ago(8*h))
	m.cli("ticket", "reopen", "p3", "k", "--at", m.ago(4*h))
	report := func(want string, flags ...string) {
		t.Helper()
		if _, rows, _ := strings.Cut(m.cli(append([]string{"ticket", "report", "--csv"}, flags...)...), "\n"); rows != want {
			t.Errorf("the report for %q is %q, want %q", flags, rows, want)
		}
	}
	report("respond,1,0,1,7200,7200\n")
	m.dated("resolve", "p3", "k", 3*h)
	report("gold,2,1,1,7200,10800\n", "--by", "data.tier")
	report("p3,1,1,0,10800,10800\n", "--since", "5h")
	report("", "--until", "5h", "--policy", "p3")
}

func TestAHeartbeatPagesOnlyWhenItFallsSilent(t *testing.T) {
	m := serve(t, `policies: {backups: {levels: [{after: 25h, name: silent, notify: [{route: sms, to: '{{.key}}'}]}]}}`)
	m.dated("touch", "backups", "alive", 24*h)
	m.cli("ticket", "touch", "backups", "alive")
	m.dated("touch", "backups", "alive", 48*h)
	m.dated("touch", "backups", "dead", 26*h)
	m.sentOnly("sms", "dead")
	if ticket := m.ticket("backups", "alive"); ticket.ElapsedSeconds > 3600 || ticket.NextLevel != "silent" {
		t.Errorf("the ticket is %+v", ticket)
	}
}

func TestCommandsFromASourceReachOnChangeInOrder(t *testing.T) {
	m := serve(t, strings.Replace(helpDesk, "on_change: my-app", "on_change: my-app\n    source: {stream: TICKETS}", 1))
	m.join("ingest")
	js := harness.Connect(t, m.NATSURL)
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "TICKETS", Subjects: []string{"tickets"}})
	harness.Must(t, err)
	want := slices.Concat([]string{"open", "ack"}, slices.Repeat([]string{"pause", "resume"}, 20), []string{"resolve", "reopen", "move"})
	for _, action := range want {
		more := map[string]string{"move": `,"to_policy":"p2"`}[action]
		_, err := js.Publish(t.Context(), "tickets", fmt.Appendf(nil, `{"action":%q,"key":"k","by":"crm"%s}`, action, more))
		harness.Must(t, err)
	}
	for i, e := range received[wire.ChangeEvent](m, "/my-app/k", len(want)) {
		if string(e.Action) != want[i] || e.Seq != uint64(i+1) || e.By != "crm" {
			t.Fatalf("change %d is %+v, want %s", i+1, e, want[i])
		}
	}
}

func TestTheClockSkipsHolidaysAndKeepsHalfDays(t *testing.T) {
	m := serve(t, `
policies: {support: {calendar: office, levels: [{after: 8h, name: breached, breach: true}]}}
calendars:
  office:
    zone: Europe/Berlin
    hours: {mon-fri: ["09:00-17:00"]}
    public_holidays: DE-BY
    holidays: [2024-12-27..2025-01-03]
    exceptions: {2024-12-24: ["09:00-12:00"]}
`)
	// An hour on the 23rd and three on the 24th. Then it is shut until after Epiphany, which Bavaria keeps.
	m.cli("ticket", "open", "support", "k", "--at", "2024-12-23 16:00", "--zone", "Europe/Berlin")
	if e := m.dueEvents(1)[0]; !e.DueAt.Equal(time.Date(2025, 1, 7, 12, 0, 0, 0, time.UTC)) {
		t.Errorf("the breach is %+v", e)
	}
}
