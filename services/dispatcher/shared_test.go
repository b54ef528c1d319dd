package dispatcher

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// sharing is a config with the limit account, and a route for each connector, of the same name, that shares it.
func sharing(limit string, connectors ...string) string {
	yaml := "limits: { account: { " + limit + " } }\nroutes:\n"
	for _, c := range connectors {
		name, _, _ := strings.Cut(c, ",")
		yaml += fmt.Sprintf("  %s: { connectors: [{ limit: account, stdout: {}, name: %s }] }\n", name, c)
	}
	return yaml
}

func on(route string, priority int) wire.Message {
	return wire.Message{Route: route, Priority: priority}
}

func TestRoutesShareALimitExactlyAndByTurns(t *testing.T) {
	r := newRig(t, sharing("rate: 30/s", "a", "b", "slow, rate: 2/s"))
	r.strict, r.overshoot = true, time.Millisecond
	r.answer = func(*request) reply { return delivered.taking(300 * time.Millisecond) }
	for _, route := range []string{"a", "b", "slow"} {
		r.send(1000, on(route, 3))
	}
	r.run(20 * time.Second)
	equal(t, "fullest second", requests(r.seen).fullest(time.Second, count), 30)
	within(t, "requests", len(r.seen), 600*98/100, 600)
	within(t, "a's less b's", len(r.via("a"))-len(r.via("b")), -1, 1)
	within(t, "the slow one's", len(r.via("slow")), 34, 40)
	r.sim.Crash()
	r.run(5 * time.Second)
	equal(t, "fullest second, through a crash", requests(r.seen).fullest(time.Second, count), 30)
}

func TestPriorityHoldsAcrossRoutes(t *testing.T) {
	r := newRig(t, sharing("rate: 10/s", "campaign", "otp"))
	r.send(1000, on("campaign", 4))
	r.run(1050 * time.Millisecond)
	before := len(r.seen)
	r.send(100, on("otp", 1))
	r.run(4040 * time.Millisecond)
	equal(t, "the next to leave", r.seen[before].route, "otp")
	equal(t, "the campaign's turns of 40", len(r.via("campaign"))-before, 2)
}

func TestAReserveIsForPriorityOneAlone(t *testing.T) {
	for _, yaml := range []string{
		sharing("quota: [100/d], reserve: 10%", "r"), sharing("quota: [100/d], reserve: 10, counts: cost", "r"), routeWith("", "r, quota: [100/d], reserve: 10%"),
	} {
		r := newRig(t, yaml)
		r.send(200, plain)
		r.run(time.Hour)
		equal(t, "ordinary messages", len(r.seen), 90)
		equal(t, "state", r.route("r").Connectors[0].State, wire.ConnectorOutOfQuota)
		r.sim.Crash()
		r.send(30, ranked(1, ""))
		r.run(time.Hour)
		equal(t, "with urgent ones", len(r.seen), 100)
		r.run(4 * 24 * time.Hour)
		equal(t, "fullest day", requests(r.seen).fullest(24*time.Hour, count), 100)
		equal(t, "delivered", r.route("r").Delivered, 230)
	}
}

func TestAThrottleHoldsTheWholeLimitButOtherTroubleDoesNot(t *testing.T) {
	for name, c := range map[string]struct {
		answer reply
		wait   time.Duration
	}{
		"a throttle": {throttled(time.Minute), time.Minute}, "a recipient's": {ofRecipient(throttled(time.Minute)), 2 * time.Second},
		"a fault": {unreachable, 2 * time.Second}, "disabling": {outcome(connector.Disable, 410), 2 * time.Second},
	} {
		r := newRig(t, sharing("rate: 100/m", "r", "other"))
		r.answerIf(c.answer, func(q *request) bool { return q.route == "r" && q.at < time.Minute })
		r.send(1, to("ann"))
		r.run(2 * time.Second)
		r.handOver()
		r.send(1, on("other", 3))
		r.run(2 * time.Minute)
		within(t, "the other route's request after "+name, r.via("other")[0].at, c.wait, c.wait+time.Second)
	}
}

func TestASharedMaxInFlightIsNeverExceeded(t *testing.T) {
	r := newRig(t, sharing("max_in_flight: 5", "a", "b"))
	r.answer = func(*request) reply { return delivered.taking(2 * time.Second) }
	r.send(20, on("a", 3))
	r.send(20, on("b", 3))
	r.run(17 * time.Second)
	equal(t, "fullest round trip", requests(r.seen).fullest(2*time.Second, count), 5)
	equal(t, "delivered", r.route("a").Delivered+r.route("b").Delivered, 40)
}

func TestAQuotaThatMovesToALimitKeepsWhatItHasSpent(t *testing.T) {
	r := newRig(t, routeWith("", "r, quota: [10/d]"))
	r.send(6, plain)
	r.run(time.Minute)
	r.configure(sharing("quota: [10/d]", "r", "other"))
	r.send(10, on("other", 3))
	r.run(time.Minute)
	r.sim.Crash()
	r.run(time.Hour)
	equal(t, "requests", len(r.seen), 10)
	r.configure(sharing("quota: [12/d]", "other"))
	r.run(time.Hour)
	equal(t, "once it is raised", len(r.seen), 12)
}

func TestAStandbyTakesOverFromASharedQuota(t *testing.T) {
	r := newRig(t, "limits: { account: { quota: [5/h] } }\n"+routeWith("", "main, limit: account", "spare, standby: true"))
	r.send(12, plain)
	r.run(time.Second)
	equal(t, "by each", fmt.Sprint(len(r.via("main")), len(r.via("spare"))), "5 7")
}

func TestRateLimitHeadersAreHeededBeforeAnythingIsRefused(t *testing.T) {
	const allowed, window = 40, 2 * time.Second
	for _, perRecipient := range []bool{false, true} {
		r := newRig(t, routeWith("", "a"))
		used := map[time.Duration]int64{}
		r.answer = func(q *request) reply {
			a, reset := delivered.taking(50*time.Millisecond), window-q.at%window
			used[q.at/window]++
			if used[q.at/window] > allowed {
				a = throttled(reset)
			}
			a.Recipient, a.Allowance = perRecipient, connector.Allowance{Known: true, Remaining: max(allowed-used[q.at/window], 0), Reset: reset}
			return a
		}
		r.send(1, to("ann")) // until an answer has come, nothing is known
		r.run(100 * time.Millisecond)
		r.send(1, to("ann"))
		r.send(500, to("ann"))
		r.run(10*window - 200*time.Millisecond)
		refusals := len(r.where(func(q *request) bool { return q.outcome == connector.Throttled && q.at > window }))
		equal(t, fmt.Sprint("refusals and deliveries, per recipient ", perRecipient), fmt.Sprint(refusals, r.route("r").Delivered), "0 400")
	}
}

func TestAStandbyTakesOverWhenAnotherRouteSpendsTheSharedQuota(t *testing.T) {
	r := newRig(t, `
limits: { l: { rate: 1/s, quota: 3/h } }
routes:
  r: { connectors: [{ name: a, limit: l, stdout: {} }, { name: b, standby: true, stdout: {} }] }
  s: { connectors: [{ name: c, limit: l, stdout: {} }] }
`)
	r.send(5, wire.Message{Route: "s", Priority: 2})
	r.run(100 * time.Millisecond)
	r.send(5, plain)
	r.run(10 * time.Minute)
	equal(t, "delivered on r", r.route("r").Delivered, 5)
}

func TestAHangingRouteDoesNotHoldUpASharedSlowStart(t *testing.T) {
	r := newRig(t, sharing("rate: 100/s", "a", "b"))
	r.answer = func(q *request) reply {
		switch {
		case len(r.seen) == 0:
			return throttled(time.Second)
		case q.route == "a":
			return hanging
		}
		return delivered
	}
	r.send(50, on("a", 3))
	r.run(1100 * time.Millisecond)
	r.send(500, on("b", 3))
	r.run(10 * time.Second)
	equal(t, "b delivered in 10 s", r.route("b").Delivered, 500)
}
