package dispatcher

import (
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

func TestARefusedMessageDoesNotMakeItsConnectorFailing(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.answer = func(*request) reply { return refused }
	for _, want := range []wire.ConnectorState{wire.ConnectorUp, wire.ConnectorUp, wire.ConnectorFailing} {
		r.send(1, plain)
		r.run(time.Second)
		equal(t, "state", r.route("r").Connectors[0].State, want)
	}
}

func TestABacklogThatIsNotMovingHasNoDrainTime(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 100/s"))
	r.answer = func(*request) reply { return unreachable }
	r.send(20, plain)
	r.run(5 * time.Second)
	equal(t, "blocked", r.route("r").Blocked, "")
	equal(t, "seconds while nothing is delivered", r.route("r").DrainSeconds, 0)

	r = newRig(t, routeWith("", "a, rate: 100/s"))
	r.send(100, wire.Message{Route: "r", SendAt: r.start.Add(time.Hour)})
	r.send(5, plain)
	r.run(0)
	equal(t, "seconds while nearly all of it is delayed", r.route("r").DrainSeconds, 0)
}
