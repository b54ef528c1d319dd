package dispatcher

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

func TestADigestDoesNotPutOffItsDestinationsRetry(t *testing.T) {
	r := newRig(t, routeWith("destination_rate: 1/10s, bundle: { max_messages: 2, wait: 1h }, retry: { delays: [1s] }", "a"))
	r.answerIf(failing, func(q *request) bool { return q.at == 0 })
	id := r.send(2, wire.Message{Route: "r", To: "x", Priority: 2})[0]
	r.run(2 * time.Second)
	r.answer = func(*request) reply { return delivered }
	r.configure(routeWith("destination_rate: 1/10s, bundle: { max_messages: 5, wait: 1h }, retry: { delays: [1s] }", "a"))
	r.send(1, wire.Message{Route: "r", To: "x", Priority: 4})
	r.run(time.Minute)
	equal(t, "the retried message", r.message("r", "x", id).State, wire.MessageDelivered)
}

func TestALongerWindowOutlivesARestart(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 1/m"))
	r.send(2, plain)
	r.run(10 * time.Second)
	r.configure(routeWith("", "a, rate: 1/h"))
	r.run(5 * time.Minute)
	r.sim.Crash()
	r.run(2 * time.Hour)
	equal(t, "requests", len(r.seen), 2)
	equal(t, "fullest hour", requests(r.seen).fullest(time.Hour, count), 1)
}

func TestAStandbyHasAllOfItsOwnPlaces(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 1/s", "b, rate: 200/s, standby: true"))
	r.answer = func(q *request) reply {
		if q.connector == "a" {
			return outcome(connector.Fault, 401)
		}
		return delivered.taking(200 * time.Millisecond)
	}
	r.send(2000, wire.Message{Route: "r", To: "x"})
	r.run(6 * time.Second)
	within(t, "by the standby in 5 s", len(r.via("b").between(time.Second, 6*time.Second)), 980, 1000)
}

func TestOrderHoldsWhenOneConnectorOfTwoFails(t *testing.T) {
	r := newRig(t, routeWith("ordered: true, retry: { delays: [] }", "a", "b"))
	r.answer = func(q *request) reply {
		if q.connector == "a" {
			return failing.taking(time.Millisecond)
		}
		return delivered.taking(time.Millisecond)
	}
	ids := r.send(9, wire.Message{Route: "r", To: "x"})
	r.run(time.Minute)
	if got := r.via("b").ids(); !slices.IsSortedFunc(got, func(a, b string) int { return slices.Index(ids, a) - slices.Index(ids, b) }) {
		t.Errorf("delivered %v", got)
	}
}

func TestAnAttemptTakenBackBeforeItsCommitGivesUpItsPlace(t *testing.T) {
	r := newRig(t, routeWith("ordered: true, bundle: { max_messages: 2 }", "a"))
	r.strict, r.sim.Input.Rand = true, nil
	r.run(0)
	r.send(1, plain)
	r.order(record.Control{Action: record.ControlPause, Route: "r"}, record.Control{Action: record.ControlResume, Route: "r"})
	r.run(0)
	equal(t, "requests", len(r.seen), 1)
}

func TestAReplayKeepsASendAtThatIsStillToCome(t *testing.T) {
	r := newRig(t, routeWith("", "a, counts: cost, quota: [2/h]"))
	r.send(1, wire.Message{Route: "r", Cost: 3, SendAt: r.start.Add(time.Hour)})
	r.run(time.Second)
	r.configure(routeWith("", "a"))
	equal(t, "replayed", r.control(record.Control{Action: record.ControlReplay, Route: "r", All: true}).Affected, 1)
	r.run(2 * time.Hour)
	equal(t, "requests from then on", len(requests(r.seen).between(time.Hour, 2*time.Hour)), 1)
}

func TestAnIdleShardForgetsBeforeItJudgesARepeat(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	daily := wire.Message{Route: "r", ID: "report", Payload: []byte("1")}
	r.send(1, daily)
	r.run(time.Second)
	// Nothing steps an idle shard, so the next thing that it sees is the message.
	var e record.Encoder
	(&record.Bundle{Route: "r", Members: []record.Member{{ID: daily.ID, Body: record.Location{Seq: 2, Size: 50}}}}).Encode(&e)
	r.shard.Consume(r.sim.Now.Add(25*time.Hour), &journal.Batch{Seq: r.sim.Input.Len() + 1, Records: e.Encoded()})
	equal(t, "waiting", r.route("r").Waiting, 1)
}

func TestARetrysDetourDoesNotHoldUpARoutesRate(t *testing.T) {
	r := newRig(t, routeWith("rate: 1/s, retry: { delays: [1s] }", "a", "b, rate: 1/6s"))
	r.answerIf(failing, func(*request) bool { return len(r.seen) == 2 }) // by a, just after b has had its turn
	r.send(30, plain)
	r.run(20 * time.Second)
	within(t, "requests", len(r.seen), 20, 21)
	equal(t, "the retry's connector", r.holding(r.seen[2].ids[0])[1].connector, "b")
}

func TestARouteSleepsWhileItHasNothingToDoAndLosesNothing(t *testing.T) {
	config := func(connector string) string {
		return "routes: { r: { on_end: app, connectors: [{ name: " + connector + ", rate: 5/s, stdout: {} }] }, app: { connectors: [{ name: c, stdout: {} }] } }"
	}
	r := newRig(t, config("a"))
	awake := func() bool { return r.shard.routes.byName["r"] != nil }
	r.run(0)
	equal(t, "awake at the start", awake(), false)

	r.send(3, wire.Message{Route: "r"})
	r.run(59 * time.Minute)
	equal(t, "awake within the hour", awake(), true)
	held := r.shard.journal.Own.Live()
	r.run(2 * time.Minute)
	equal(t, "awake after it", awake(), false)
	equal(t, "delivered, as its status says", r.route("r").Delivered, 3)
	equal(t, "bytes held, once it has been woken for that", r.shard.journal.Own.Live(), held)

	r.run(0)
	r.configure(config("b"))
	r.send(10, wire.Message{Route: "r"})
	r.run(time.Minute)
	equal(t, "sent by the new connector", len(r.via("b")), 10)
	equal(t, "the most in a second", r.via("b").fullest(time.Second, count), 5)
	equal(t, "endings told", len(r.endings()), 13)

	r.run(2 * time.Hour)
	r.configure("routes: { app: { connectors: [{ name: c, stdout: {} }] } }")
	r.run(2 * DefaultRememberFor)
	equal(t, "anything left of it once it is removed", r.shard.routes.has("r"), false)
}

func TestAMessageThatArrivesAfterItsRouteIsRemovedIsStillReported(t *testing.T) {
	r := newRig(t, "routes: { r: { on_end: app, connectors: [{ name: a, stdout: {} }] }, app: { connectors: [{ name: c, stdout: {} }] } }")
	r.run(time.Second)
	r.configure("routes: { app: { connectors: [{ name: c, stdout: {} }] } }")
	r.run(time.Minute)
	r.sim.Crash()
	r.send(1, wire.Message{Route: "r", ExpiresAt: r.sim.Now.Add(3 * DefaultRememberFor)})
	r.run(2 * DefaultRememberFor)
	r.sim.Crash()
	r.run(2 * DefaultRememberFor)
	if told := r.endings(); len(told) != 1 || told[0].State != wire.MessageExpired {
		t.Errorf("on_end was told %+v", told)
	}
}
