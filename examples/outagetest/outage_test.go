// Package outagetest tests what a config does when its receivers fail.
package outagetest

import (
	_ "embed"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/sluicetest"
	"github.com/sluice/sluice/pkg/wire"
)

//go:embed sluice.yaml
var config string

func TestAMessageOutlivesAnOutage(t *testing.T) {
	p, ctx := sluicetest.Start(t, config), t.Context()

	// Both carriers are down for longer than the retries last.
	p.Respond("sms", func(wire.Request) sluicetest.Answer { return sluicetest.Answer{Status: 503} })
	sent, err := p.Client().Send(ctx, wire.Message{Route: "sms", To: "+15550100", Payload: []byte(`{"text": "Hi"}`)})
	if err != nil {
		t.Fatal(err)
	}
	p.Advance(4 * 24 * time.Hour)
	if told := p.Requests("support"); len(told) != 1 {
		t.Fatalf("support got %+v, want to hear of one dead letter", told)
	}

	// The spare comes back, the main one hangs, and someone replays the dead letters.
	p.Respond("sms", func(r wire.Request) sluicetest.Answer { return sluicetest.Answer{Hang: r.Connector == "main"} })
	if _, err := p.Client().Dead.Replay(ctx, "sms", wire.Selection{All: true}); err != nil {
		t.Fatal(err)
	}
	p.Advance(time.Hour)
	status, err := p.Client().Messages.Get(ctx, "sms", sent.Ref)
	if err != nil || status.State != wire.MessageDelivered || status.History[0].Connector != "spare" {
		t.Fatalf("got %+v, %v; want it delivered by the spare", status, err)
	}
}
