package main

import (
	"testing"

	"github.com/sluice/sluice/pkg/sluicetest"
	"github.com/sluice/sluice/pkg/wire"
)

func TestGreetSaysHowTheMessageEnded(t *testing.T) {
	p := sluicetest.Start(t, `routes: { hello: { connectors: [{ name: a, http: { url: "https://chat.example/" } }] } }`)
	for status, want := range map[int]wire.MessageState{200: wire.MessageDelivered, 400: wire.MessageDead} {
		p.Respond("hello", func(wire.Request) sluicetest.Answer { return sluicetest.Answer{Status: status} })
		if got, err := greet(t.Context(), p.Client(), "ann"); got != want || err != nil {
			t.Errorf("after a %d: got %q, %v", status, got, err)
		}
	}
}
