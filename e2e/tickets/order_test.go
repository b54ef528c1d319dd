package tickets

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

const support = "policies: {support: {levels: [{after: 8h, name: low, notify: [{route: sms, to: '{{.key}}'}]}]}}"

// NATS spreads one connection's publishes over the replicas, so many a resolve is stored before its open.
func TestDatedCommandsThroughTwoIngestReplicasLeaveNoTicketOpen(t *testing.T) {
	const tickets = 200
	m := serve(t, support)
	second, js := m.join("ingest"), harness.Connect(t, m.NATSURL)
	for range 2 { // and all of them again
		var acks []jetstream.PubAckFuture
		for i := range 2 * tickets {
			action, at := []string{"open", "resolve"}[i%2], m.ago(h-time.Duration(i)*time.Second)
			ack, err := js.PublishAsync("sluice.ticket.support", fmt.Appendf(nil, `{"action":%q,"key":"%d","at":%q}`, action, i/2, at))
			harness.Must(t, err)
			acks = append(acks, ack)
		}
		for _, ack := range acks {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				t.Fatal(err)
			case <-harness.Patience(t).Done():
				t.Fatal("a command was not answered")
			}
		}
		var report wire.SLAReport
		harness.Must(t, m.Call(t.Context(), http.MethodGet, "/v1/reports/sla", nil, &report))
		if want := (wire.SLARow{Group: "support", Resolved: tickets, Met: tickets, P50Seconds: 1, P90Seconds: 1}); len(report.Rows) != 1 || report.Rows[0] != want {
			t.Errorf("the report is %+v", report)
		}
	}
	for _, url := range []string{m.URL, second.URL} {
		if metrics := m.fetch(http.MethodGet, url+"/metrics"); !tookCommands.MatchString(metrics) {
			t.Errorf("one replica took none of the commands:\n%s", metrics)
		}
	}
}

var tookCommands = regexp.MustCompile(`(?m)^sluice_accepted_total\{.*nats.*\} [1-9]`)

func TestAResumeThatOvertakesItsPauseLeavesTheClockRunning(t *testing.T) {
	m := serve(t, support)
	m.dated("resume", "support", "k", 8*h)
	m.dated("pause", "support", "k", 9*h)
	m.dated("open", "support", "k", 10*h)
	if page, ticket := m.notice("/sms/k", 1), m.ticket("support", "k"); !page.DueAt.Equal(m.began.Add(-h)) || history(ticket) != "open pause resume level" {
		t.Errorf("the page is %+v, of %+v", page, ticket)
	}
}

func TestAResolveWaitsForItsOpenOnlyIfItIsDated(t *testing.T) {
	m := serve(t, support)
	m.dated("resolve", "support", "dated", 9*h)
	m.post(`{"action":"resolve","policy":"support","key":"undated"}`)
	m.await("sluice_ticket_commands_dropped_total 1\n", m.metrics)
	m.await("dropped a command for an unknown ticket", m.Log)
	harness.Must(t, m.Stop())
	harness.Must(t, m.Restart(t.Context()))

	m.dated("open", "support", "dated", 10*h)
	m.dated("open", "support", "undated", 10*h)
	m.sentOnly("sms", "undated")
	if shown := m.cli("ticket", "show", "support", "dated"); !strings.Contains(shown, "resolved") || m.ticket("support", "dated").Seq != 0 {
		t.Errorf("the ticket is:\n%s", shown)
	}
}
