package dispatcher

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// answerIf answers one way while bad says so, and otherwise delivers.
func (r *rig) answerIf(a reply, bad func(*request) bool) {
	r.answer = func(q *request) reply {
		if bad(q) {
			return a
		}
		return delivered
	}
}

func throttled(hold time.Duration) reply {
	return reply{Outcome: connector.Outcome{Kind: connector.Throttled, Status: 429, Hold: hold}}
}

func TestAThrottledConnectorHoldsOffAlone(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 10/s", "b, rate: 10/s"))
	r.answerIf(throttled(3*time.Second), func(q *request) bool { return q.connector == "a" && q.at == 0 })
	r.send(100, plain)
	r.run(10 * time.Second)
	equal(t, "by a during its hold", len(r.via("a").between(1, 3*time.Second)), 0)
	equal(t, "by b meanwhile", len(r.via("b").between(0, 3*time.Second)), 30)
	equal(t, "attempts of the throttled message", r.message("r", "", r.via("a")[0].ids[0]).Attempts, 1)
	equal(t, "delivered", r.route("r").Delivered, 100)
}

func TestThrottlingWithNoHoldBacksOff(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.answerIf(throttled(0), func(q *request) bool { return q.at < 10*time.Minute })
	id := r.send(1, plain)[0]
	r.run(12 * time.Minute)
	within(t, "requests", len(r.seen), 10, 20)
	equal(t, "state", r.message("r", "", id).State, wire.MessageDelivered)
}

func TestAnOutageCostsOnlyProbes(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 500/s"))
	r.answerIf(failing, func(q *request) bool { return q.at < 30*time.Second })
	r.send(5000, plain)
	r.run(14 * time.Second)
	equal(t, "state before it is announced", r.route("r").Connectors[0].State, wire.ConnectorFailing)
	r.run(15 * time.Second)
	within(t, "failed requests", len(r.seen), 60, 90)
	equal(t, "state", r.route("r").Connectors[0].State, wire.ConnectorDown)
	r.run(10 * time.Minute)
	equal(t, "delivered", r.route("r").Delivered, 5000)
	within(t, "fullest second", requests(r.seen).fullest(time.Second, count), 490, 500)
}

func TestAfterALongOutageWhatFailedIsDueAtOnceAndStartsSlowly(t *testing.T) {
	r := newRig(t, routeWith("retry: { delays: [1h, 1h] }", "a"))
	r.answer = func(q *request) reply {
		if q.at < 5*time.Minute {
			return failing.taking(100 * time.Millisecond)
		}
		return delivered.taking(100 * time.Millisecond)
	}
	r.send(1000, plain)
	r.run(6 * time.Minute)
	equal(t, "delivered", r.route("r").Delivered, 1000)
	good := r.where(func(q *request) bool { return q.outcome == connector.Delivered })
	equal(t, "requests in the first four round trips", fmt.Sprint(good.wavesOf(4)), "[1 1 2 4]")
}

func TestAKeyRotationLosesNothing(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.answerIf(outcome(connector.Retry, 401).taking(time.Millisecond), func(q *request) bool { return q.at < 2*time.Minute })
	for i := range 300 {
		r.send(1, to(fmt.Sprint(i%7)))
	}
	r.run(20 * time.Second)
	r.sim.Crash()
	r.run(0)
	c := r.route("r").Connectors[0]
	equal(t, "state, even for a new owner", c.State, wire.ConnectorDown)
	equal(t, "last failure", c.LastFailure.Status, 401)
	r.run(2 * time.Minute)
	equal(t, "delivered", r.route("r").Delivered, 300)
}

func TestAConnectorsOwnFaultSpendsNoAttempt(t *testing.T) {
	r := newRig(t, routeWith("retry: { delays: [] }", "a"))
	r.answerIf(reply{Outcome: connector.Outcome{Kind: connector.Fault}, unsent: true}, func(q *request) bool { return q.at < time.Hour })
	id := r.send(1, plain)[0]
	r.run(2 * time.Hour)
	equal(t, "state", r.message("r", "", id).State, wire.MessageDelivered)
}

func TestRetriesRunOutAcrossARestart(t *testing.T) {
	r := newRig(t, routeWith("retry: { delays: [5s, 1m] }", "a"))
	r.answer = func(*request) reply { return failing }
	id := r.send(1, plain)[0]
	r.run(10 * time.Second)
	r.sim.Crash()
	r.run(time.Hour)
	equal(t, "requests", len(r.seen), 3)
	within(t, "the last one's time", r.seen[2].at, 65*time.Second, 78*time.Second)
	equal(t, "its id", r.seen[2].webhookID, r.seen[0].webhookID)
	m := r.message("r", "", id)
	if m.State != wire.MessageDead || m.Attempts != 3 || m.LastFailure.Status != 500 || m.Reason == "" {
		t.Errorf("status: %+v", m)
	}
}

func TestOneBadMessageHoldsNobodyUp(t *testing.T) {
	for _, a := range []reply{failing, refused} {
		r := newRig(t, routeWith("retry: { delays: [100ms, 100ms, 100ms, 100ms] }", "a, rate: 100/s"))
		ids := r.send(500, plain)
		r.answerIf(a, func(q *request) bool { return q.ids[0] == ids[3] })
		r.run(5100 * time.Millisecond)
		equal(t, "delivered", r.route("r").Delivered, 499)
		equal(t, "dead", r.route("r").Dead, 1)
	}
}

func TestOnlyTheGuiltyMemberOfABundleDies(t *testing.T) {
	for _, a := range []reply{failing, refused} {
		r := newRig(t, routeWith("bundle: {}, retry: { delays: [1s] }", "a"))
		ids := r.send(100, plain)
		r.answerIf(a, func(q *request) bool { return slices.Contains(q.ids, ids[0]) })
		r.run(time.Minute)
		equal(t, "delivered", r.route("r").Delivered, 99)
		equal(t, "state", r.message("r", "", ids[0]).State, wire.MessageDead)
		within(t, "requests", len(r.seen), 13, 20)
	}
}

func TestARetryGoesByAnotherConnector(t *testing.T) {
	r := newRig(t, routeWith("retry: { delays: [1s] }", "a, rate: 100/s", "b, rate: 1/s"))
	first := r.send(400, plain)[0]
	r.answerIf(failing, func(q *request) bool { return q.ids[0] == first && q.connector == "a" })
	r.run(3 * time.Second)
	equal(t, "connectors", fmt.Sprint(r.holding(first)[0].connector, r.holding(first)[1].connector), "ab")
	within(t, "by a, which did not wait for it", len(r.via("a")), 294, 300)
}

func TestAPoolGoesOnWithoutItsFastestConnector(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 5/s", "b, rate: 20/s", "c, rate: 50/s", "spare, standby: true"))
	r.answerIf(failing, func(q *request) bool { return q.connector == "c" && q.at >= 4*time.Second })
	r.send(600, plain)
	r.run(30 * time.Second)
	good := r.where(func(q *request) bool { return q.outcome == connector.Delivered })
	within(t, "in the first 4 s", len(good.between(0, 4*time.Second)), 294, 300)
	within(t, "in 4 s after", len(good.between(5*time.Second, 9*time.Second)), 98, 100)
	equal(t, "delivered", r.route("r").Delivered, 600)
	equal(t, "by the standby", len(r.via("spare")), 0)
}

func TestTheStandbyTakesOverAndHandsBack(t *testing.T) {
	for _, a := range []reply{failing, hanging} {
		r := newRig(t, routeWith("", "main, rate: 10/s", "spare, rate: 10/s, standby: true"))
		r.answerIf(a, func(q *request) bool { return q.connector == "main" && q.at < time.Minute })
		r.send(1500, plain)
		r.run(3 * time.Minute)
		within(t, "by the standby during the outage", len(r.via("spare").between(20*time.Second, time.Minute)), 392, 400)
		equal(t, "by the standby once a probe has succeeded", len(r.via("spare").between(91*time.Second, time.Hour)), 0)
		equal(t, "delivered", r.route("r").Delivered, 1500)
	}
}

func TestMessagesAreGivenUpOnInTheEnd(t *testing.T) {
	r := newRig(t, routeWith("give_up_after: 1h, bundle: { max_messages: 2 }", "a"))
	r.answer = func(*request) reply { return unreachable }
	r.send(10, plain)
	r.run(40 * time.Minute)
	r.sim.Crash()
	r.send(1, plain)
	r.run(19 * time.Minute)
	equal(t, "dead within the hour", r.route("r").Dead, 0)
	r.run(3 * time.Minute)
	equal(t, "dead after it", r.route("r").Dead, 10)
	r.run(40 * time.Minute)
	equal(t, "dead after the later one's hour", r.route("r").Dead, 11)
}

func TestDeadDestinationsDoNotHoldUpOthers(t *testing.T) {
	for _, a := range []reply{failing, hanging} {
		r := newRig(t, routeWith("", "a"))
		r.answerIf(a, func(q *request) bool { return q.to != "well" })
		r.send(1000, to("dead1"))
		r.send(1000, to("dead2"))
		late := 0
		for range 600 {
			id := r.send(1, to("well"))[0]
			r.run(100 * time.Millisecond)
			if r.message("r", "well", id).State != wire.MessageDelivered {
				late++
			}
		}
		equal(t, "messages that had to wait", late, 0)
	}
}

func TestAHangingRouteDoesNotHoldUpAnother(t *testing.T) {
	r := newRig(t, `routes: { r: { connectors: [{ name: a, stdout: {} }] }, well: { connectors: [{ name: b, stdout: {} }] } }`)
	r.answerIf(hanging, func(q *request) bool { return q.route == "r" })
	r.send(50000, plain)
	for range 20 {
		r.run(100 * time.Millisecond)
		id := r.send(1, wire.Message{Route: "well"})[0]
		r.run(0)
		equal(t, "state", r.message("well", "", id).State, wire.MessageDelivered)
	}
	equal(t, "requests that hang", len(r.flights), 256)
}

func TestABundleThatIsTooLargeAsRenderedIsCut(t *testing.T) {
	r := newRig(t, routeWith("bundle: { max_messages: 200 }, ordered: true", "a, rate: 1/s"))
	r.answerIf(reply{Outcome: connector.Outcome{Kind: connector.Oversize, Fits: 30}, unsent: true}, func(q *request) bool { return len(q.ids) > 30 })
	ids := r.send(200, plain)
	r.run(6100 * time.Millisecond)
	equal(t, "requests", len(r.seen), 7)
	equal(t, "all, in order", slices.Equal(requests(r.seen).ids(), ids), true)
}
