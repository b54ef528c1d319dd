package dispatcher

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/answer"
)

// timingOut is a time-out after 15 s, under a rule for time-outs.
func timingOut(t *testing.T, then config.Then) reply {
	rules, err := answer.NewClassifier([]config.Outcome{{Timeout: true, Then: then}}, "", false)
	if err != nil {
		t.Fatal(err)
	}
	out, _ := rules.Decide(connector.Answer{TimedOut: true}, connector.Retry, time.Time{})
	return reply{Outcome: out}.taking(15 * time.Second)
}

func TestABundleThatTimesOutDiesWholeUnderARule(t *testing.T) {
	for _, cancelOne := range []bool{false, true} {
		r := newRig(t, routeWith("bundle: { max_messages: 10 }", "a"))
		r.answerIf(timingOut(t, config.ThenDead), func(q *request) bool { return q.at == 0 })
		ids := r.send(4, plain)
		r.run(time.Second)
		if cancelOne {
			r.control(record.Control{Route: "r", Action: record.ControlCancel, Refs: []wire.Ref{{ID: ids[1]}}})
		}
		r.run(time.Hour)
		r.sim.Crash()
		r.run(time.Hour)
		equal(t, "requests", len(r.seen), 1)
		for i, id := range ids {
			m := r.message("r", "", id)
			if cancelOne && i == 1 {
				equal(t, "state of the cancelled one", m.State, wire.MessageCancelled)
			} else if m.State != wire.MessageDead || m.Attempts != 1 || !strings.Contains(m.Reason, "may have arrived") {
				t.Errorf("%s: %+v", id, m)
			}
		}
	}
}

func TestABundleThatTimesOutIsRepeatedWholeUnderARule(t *testing.T) {
	for _, then := range []config.Then{config.ThenRetry, config.ThenThrottled, config.ThenConnector} {
		r := newRig(t, routeWith("bundle: { max_messages: 10 }", "a"))
		r.answerIf(timingOut(t, then), func(q *request) bool { return q.at == 0 })
		ids := r.send(4, plain)
		r.run(time.Second)
		r.control(record.Control{Route: "r", Action: record.ControlCancel, Refs: []wire.Ref{{ID: ids[1]}}})
		r.run(time.Hour)
		if len(r.seen) != 2 || r.seen[1].webhookID != r.seen[0].webhookID || !slices.Equal(r.seen[1].ids, ids) {
			t.Errorf("%s: %d requests, the last of them %+v", then, len(r.seen), r.seen[len(r.seen)-1])
		}
	}
}
