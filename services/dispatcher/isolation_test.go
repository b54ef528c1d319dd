package dispatcher

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

const neighbours = `
routes:
  big: { give_up_after: 1m, connectors: [{ name: big, stdout: {} }] }
  small: { connectors: [{ name: small, rate: 10/s, stdout: {} }] }
`

func TestOneRoutesAlarmsDoNotDelayAnothers(t *testing.T) {
	r := newRig(t, neighbours)
	r.send(10_000, wire.Message{Route: "big", SendAt: r.start.Add(time.Hour), ExpiresAt: r.start.Add(time.Second)})
	r.send(1, wire.Message{Route: "small", SendAt: r.start.Add(time.Second + time.Millisecond)})
	r.run(0)
	r.sim.Now = r.start.Add(time.Second + time.Millisecond)
	r.sim.Tick()
	equal(t, "requests after one step", len(r.flights), 1)
	r.run(0)
	equal(t, "expired", r.route("big").Expired, 10_000)
}

func TestGivingUpOnABacklogTakesManySteps(t *testing.T) {
	for _, destinations := range []int{1, 2000} {
		r := newRig(t, neighbours)
		r.answerIf(unreachable, func(q *request) bool { return q.route == "big" })
		for to := range destinations {
			r.send(10_000/destinations, wire.Message{Route: "big", To: fmt.Sprint(to)})
		}
		r.run(59 * time.Second)
		r.sim.Now = r.sim.Now.Add(10 * time.Second)
		for r.route("big").Dead == 0 {
			r.fly()
			r.shard.Step(r.sim.Now) //nolint:errcheck // the run below would fail too
		}
		within(t, "dead after one step", r.route("big").Dead, 1, 5000)
		r.run(time.Second)
		equal(t, "dead", r.route("big").Dead, 10_000)
	}
}

func TestAHangingRequestDoesNotStallAHandOversOtherRoutes(t *testing.T) {
	for _, takes := range []time.Duration{5 * time.Second, 15 * time.Second, time.Minute} {
		r := newRig(t, neighbours)
		r.answerIf(delivered.taking(takes), func(q *request) bool { return q.route == "big" && q.at == 0 })
		r.send(1, wire.Message{Route: "big"})
		r.run(0)
		r.send(1, wire.Message{Route: "big"})
		r.send(200, wire.Message{Route: "small"})
		equal(t, "drained in time", r.handOver(), true)
		took := r.elapsed()
		within(t, "the hand-over", took, min(takes, interruptAfter), min(takes, interruptAfter)+100*time.Millisecond)
		within(t, "the healthy route's requests meanwhile", len(r.via("small")), int(8*took.Seconds()), int(10*took.Seconds()))
		equal(t, "the slow route's", len(r.via("big")), 1)
		r.run(time.Minute)
		equal(t, "the healthy route's in all", len(r.via("small")), 200)
	}
}

func TestARequestThatOutlastsAHandOverSpendsItsAttempt(t *testing.T) {
	r := newRig(t, `routes: {once: {retry: {delays: []}, connectors: [{name: a, http: {url: "http://x.example", timeout: 2m}}]}}`)
	r.answerIf(delivered.taking(time.Minute), func(*request) bool { return true })
	r.send(1, wire.Message{Route: "once"})
	r.run(time.Second)
	equal(t, "drained in time", r.handOver(), true)
	r.run(time.Hour)
	equal(t, "requests", len(r.seen), 1)
	equal(t, "dead", r.route("once").Dead, 1)
}

func TestAHandOverDoesNotWaitForADial(t *testing.T) {
	r := newRig(t, neighbours)
	r.answerIf(reply{Outcome: delivered.Outcome, dial: 15 * time.Second}, func(q *request) bool { return q.at == 0 })
	r.send(1, wire.Message{Route: "big"})
	r.run(time.Second)
	r.handOver()
	equal(t, "when it was over", r.elapsed(), time.Second)
	r.run(time.Minute)
	equal(t, "requests", len(r.seen), 1)
}

func TestMoreHangingDestinationsThanPlacesLeaveRoomForTheRest(t *testing.T) {
	r := newRig(t, routeWith("", "a, max_in_flight: 32"))
	r.answerIf(hanging, func(q *request) bool { return q.to != "healthy" })
	for i := range 64 {
		r.send(20, to(fmt.Sprint(i)))
		r.send(1, to("healthy"))
		r.run(time.Second)
	}
	r.run(2 * time.Minute) // with no success, so the connector is judged down
	var slowest time.Duration
	for range 60 {
		sent, id := r.elapsed(), r.send(1, to("healthy"))[0]
		for r.run(0); len(r.holding(id)) == 0 && r.elapsed()-sent < time.Minute; {
			r.run(100 * time.Millisecond)
		}
		slowest = max(slowest, r.elapsed()-sent)
		r.run(time.Second)
	}
	within(t, "the longest that a healthy destination waited", slowest, 0, time.Second)
	r.answer = func(*request) reply { return delivered }
	r.run(24 * time.Hour)
	equal(t, "waiting once all have recovered", r.route("r").Waiting, 0)
}
