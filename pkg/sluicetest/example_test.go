package sluicetest_test

import (
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/pkg/sluicetest"
	"github.com/sluice/sluice/pkg/wire"
)

// A day of escalation. As in each example, t is the test's *testing.T.
func Example() {
	p := sluicetest.Start(t, `
routes:
  sms: { connectors: [{ name: carrier, http: { url: { env: SMS_URL } } }] }
policies:
  support:
    levels:
      - { after: 8h, name: late, notify: [{ route: sms, to: lead }] }
      - { after: 20h, name: urgent, notify: [{ route: sms, to: manager }] }`,
		sluicetest.At(time.Date(2027, time.March, 1, 9, 0, 0, 0, time.UTC)))

	if err := p.Client().Tickets.Command(t.Context(), wire.Command{Action: wire.ActionOpen, Policy: "support", Key: "T-17"}); err != nil {
		t.Fatal(err)
	}
	p.Advance(24 * time.Hour)

	for _, r := range p.Requests("sms") {
		fmt.Println(r.At.Format("Mon 15:04"), r.To)
	}
	// Output:
	// Mon 17:00 lead
	// Tue 05:00 manager
}

// A receiver that throttles, then hangs, and then takes the message.
func ExamplePipeline_Respond() {
	p := sluicetest.Start(t, `routes: { hook: { connectors: [{ name: main, http: { url: "https://shop.example/hook" } }] } }`)
	requests := 0
	p.Respond("hook", func(wire.Request) sluicetest.Answer {
		switch requests++; requests {
		case 1:
			return sluicetest.Answer{Status: 429, Header: http.Header{"Retry-After": {"60"}}}
		case 2:
			return sluicetest.Answer{Hang: true}
		}
		return sluicetest.Answer{Status: 204}
	})

	sent, err := p.Client().Send(t.Context(), wire.Message{Route: "hook", Payload: []byte(`{"order": 17}`)})
	if err != nil {
		t.Fatal(err)
	}
	p.Advance(time.Hour)

	status, err := p.Client().Messages.Get(t.Context(), "hook", sent.Ref)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range status.History { // newest first
		fmt.Println(entry.Outcome)
	}
	// Output:
	// delivered
	// retry
	// throttled
}
