package escalator

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/pkg/wire"
)

// format1Commit is what the first release wrote under twoRoutes, on three shards. It opened three tickets at 09:00
// on 1 March 2027 and fired their first level at 17:00. At 18:00 it acked "acked" until 20:00, and resolved
// "resolved", which had been paused from 17:15 to 17:45. Nothing had left its outbox.
func format1Commit(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/format1.records")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestTheTicketsAndOutboxOfFormat1OpenWhole(t *testing.T) {
	w := newWorld(t, 1, twoRoutes)
	w.Now = w.Now.Add(9 * time.Hour)
	w.stage.journal.Write(0).Raw(format1Commit(t))
	w.Settle()
	w.Crash()
	w.settle()
	notices, waiting := w.mainRecords()
	if len(w.due) != 3 || len(notices) != 6 || len(waiting) != 2 {
		t.Fatalf("%d due events and %d notices, of which %v were not withdrawn", len(w.due), len(notices), waiting)
	}
	if outcomes := slices.Collect(w.stage.tickets.Outcomes(0).All); len(outcomes) != 1 || outcomes[0].Elapsed != 8*time.Hour+30*time.Minute {
		t.Errorf("the outcomes are %+v", outcomes)
	}

	w.command(wire.ActionResolve, "open")
	w.Now = w.Now.Add(5 * time.Hour)
	w.settle()
	w.Crash()
	if _, waiting := w.mainRecords(); len(waiting) != 2 { // those of the level that has just fired
		t.Errorf("%v were not withdrawn", waiting)
	}
	var got []string
	for _, key := range []string{"open", "acked", "resolved"} {
		ticket := w.ticket(key)
		line := fmt.Sprintf("%s %s %s %s %d:", ticket.State, ticket.Level, ticket.Summary, ticket.Data, ticket.Seq)
		for _, e := range ticket.History {
			line += " " + e.Event
		}
		got = append(got, line)
	}
	if diff := cmp.Diff([]string{
		`resolved low Help {"tier":"gold"} 1: open level resolve`,
		`open medium Help {"tier":"gold"} 2: open level ack timeout level`,
		`resolved low Help {"tier":"gold"} 1: open level pause resume resolve`,
	}, got); diff != "" {
		t.Error(diff)
	}
}
