package tickets

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

func TestAfterAFailoverTheSkippedLevelsPeopleAreToldOnce(t *testing.T) {
	m := serve(t, `policies: {page: {levels: [
  {after: 1h, name: first, notify: [{route: sms, to: ann}, {route: sms, to: bo}]},
  {after: 2h, name: second, notify: [{route: sms, to: bo}, {route: sms, to: cy}]}]}}`, "ingest", "bundler", "dispatcher")
	failing := m.join("escalator")
	m.dated("open", "page", "k", 0)
	m.ticket("page", "k")
	harness.Must(t, failing.Stop())
	m.dated("open", "page", "k", 3*h)
	m.join("escalator")

	m.sentOnly("sms", "ann", "bo", "cy")
	if events := m.dueEvents(1); len(events) != 1 || events[0].Level != "second" || !slices.Equal(events[0].Skipped, []string{"first"}) {
		t.Errorf("the due events are %+v", events)
	}
}

// dueEvents waits until SLUICE_DUE has n events, and returns all that it has.
func (m *team) dueEvents(n int) (events []wire.DueEvent) {
	js := harness.Connect(m.t, m.NATSURL)
	harness.Must(m.t, harness.Poll(harness.Patience(m.t), func() error {
		if events = harness.DueEvents(m.t, js); len(events) < n {
			return fmt.Errorf("%d of %d due events are stored", len(events), n)
		}
		return nil
	}))
	return events
}

func TestAnAckThatRunsOutTellsTheLastLevelAgainAndEndsNoPause(t *testing.T) {
	m := serve(t, `policies: {page: {ack_timeout: 100ms, levels: [{after: 0s, name: only, notify: [{route: sms, to: '{{.key}}'}]}]}}`)
	m.post(`{"action":"open","policy":"page","key":"paused"} {"action":"open","policy":"page","key":"acked"}`)
	link := m.notice("/sms/paused", 1).AckURL
	m.cli("ticket", "pause", "page", "paused")
	m.fetch(http.MethodPost, link)
	m.fetch(http.MethodPost, m.notice("/sms/acked", 1).AckURL)

	// The later ack has run out, so the earlier would have too.
	if again := m.notice("/sms/acked", 2); again.Level != "only" || again.Seq != 2 {
		t.Errorf("the second notice is %+v", again)
	}
	if ticket := m.ticket("page", "paused"); ticket.State != wire.TicketPaused || !ticket.Until.IsZero() {
		t.Errorf("the paused ticket is %+v", ticket)
	}
	m.sentOnly("sms", "acked", "acked", "paused")
}

func TestAFollowUpReachesOnlyThoseWhoWereTold(t *testing.T) {
	m := serve(t, `policies: {page: {follow_up: true, levels: [{after: 0s, name: page, notify: [{route: sms, to: ann}, {route: mail, to: bo}]}]}}`)
	m.cli("route", "pause", "mail")
	m.cli("ticket", "open", "page", "k", "--summary", "Disk full")
	m.notice("/sms/ann", 1)
	m.cli("ticket", "ack", "page", "k", "--by", "ann")
	if followUp := m.notice("/sms/ann", 2); followUp.FollowUp != wire.TicketAcked || followUp.Text != "Disk full [acked by ann] page k" {
		t.Errorf("the follow-up is %+v", followUp)
	}
	m.cli("route", "resume", "mail")
	harness.Accept(t, m.API, harness.Message{Route: "mail", To: "last"})
	m.sentOnly("mail", "last")
}

func TestAnAlertFitsOneSMSAndAChangeEventIsCounted(t *testing.T) {
	m := serve(t, `policies: {oncall: {routing_key: the-key, levels: [{after: 0s, name: page, notify: [{route: sms, to: ann}]}]}}`)
	const summary = "[FIRING:1] DiskFull (db1 critical)"
	event := fmt.Appendf(nil, `{"routing_key":"the-key","event_action":"trigger","dedup_key":%q,"payload":{"summary":%q}}`, strings.Repeat("f", 64), summary)
	for _, path := range []string{"/v2/change/enqueue", "/v2/enqueue"} {
		harness.Must(t, m.Call(t.Context(), http.MethodPost, path, event, nil))
	}
	if page := m.notice("/sms/ann", 1); !strings.HasPrefix(page.Text, summary) || !strings.HasSuffix(page.Text, page.AckURL) || len(page.Text) > 140 {
		t.Errorf("the page has %d characters: %s", len(page.Text), page.Text)
	}
	m.await(`"change",via="pagerduty"} 1`, m.metrics)
}
