// Package policytest tests a config file as its owner would: on the real pipeline, with a clock that the test moves.
package policytest

import (
	_ "embed"
	"net/url"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/sluicetest"
	"github.com/sluice/sluice/pkg/wire"
)

//go:embed sluice.yaml
var config string

var fridayAtTwo = time.Date(2027, time.March, 5, 14, 0, 0, 0, time.UTC)

var open = wire.Command{Action: wire.ActionOpen, Policy: "support", Key: "T-17", Data: []byte(`{"phone": "+15550100"}`)}

func command(t *testing.T, p *sluicetest.Pipeline, c wire.Command) {
	t.Helper()
	if err := p.Client().Tickets.Command(t.Context(), c); err != nil {
		t.Fatal(err)
	}
}

func TestNobodyIsPagedAtTheWeekend(t *testing.T) {
	p := sluicetest.Start(t, config, sluicetest.At(fridayAtTwo))
	command(t, p, open)
	p.Advance(4 * 24 * time.Hour)

	due, mondayAtTwo := p.Due("support"), fridayAtTwo.AddDate(0, 0, 3)
	if len(due) != 2 || !due[1].At.Equal(mondayAtTwo) {
		t.Fatalf("due events %+v, want the second on Monday at 14:00", due)
	}
	sent := p.Requests("sms")
	if len(sent) != 2 || sent[0].To != "+15550100" {
		t.Fatalf("sent %+v, want two texts, the first to the assignee", sent)
	}
	if form, _ := url.ParseQuery(sent[1].Body); form.Get("To") != "+15550199" || form.Get("Body") != "T-17 is overdue" {
		t.Errorf("the carrier would get %q", sent[1].Body)
	}
}

func TestAnAckStopsTheLadder(t *testing.T) {
	p := sluicetest.Start(t, config, sluicetest.At(fridayAtTwo))
	command(t, p, open)
	p.Advance(2 * time.Hour)
	command(t, p, wire.Command{Action: wire.ActionAck, Policy: "support", Key: "T-17"})
	p.Advance(7 * 24 * time.Hour)

	if sent := p.Requests("sms"); len(sent) != 1 {
		t.Errorf("sent %+v, want only the reminder", sent)
	}
}
