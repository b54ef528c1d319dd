package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// NATS spreads one connection's publishes over the replicas, so many a resolve is stored before its open.
func TestDatedCommandsThroughTwoIngestReplicasLeaveNoTicketOpen(t *testing.T) {
	t.Parallel()
	const tickets = 200
	s := harness.Serve(t, harness.Options{Config: "policies: {support: {levels: [{after: 8h, name: low}]}}"})
	join(t, s, "ingest")
	js, opened := harness.Connect(t, s.NATSURL), time.Now().Add(-time.Hour)
	var acks []jetstream.PubAckFuture
	for i := range 2 * tickets {
		action, at := []string{"open", "resolve"}[i%2], opened.Add(time.Duration(i)*time.Second).Format(time.RFC3339)
		ack, err := js.PublishAsync(wire.DefaultNamespace.Ticket("support"), fmt.Appendf(nil, `{"action":%q,"key":"%d","at":%q}`, action, i/2, at))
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
	harness.Must(t, s.Call(t.Context(), http.MethodGet, "/v1/reports/sla", nil, &report))
	if want := (wire.SLARow{Group: "support", Resolved: tickets, Met: tickets, P50Seconds: 1, P90Seconds: 1}); len(report.Rows) != 1 || report.Rows[0] != want {
		t.Errorf("the report is %+v", report)
	}
}
