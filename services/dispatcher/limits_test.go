package dispatcher

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// routeWith is the config of a route r: its settings, and its connectors' names and settings.
func routeWith(settings string, connectors ...string) string {
	for i, c := range connectors {
		connectors[i] = "{ stdout: {}, name: " + c + " }"
	}
	if settings != "" {
		settings += ", "
	}
	return fmt.Sprintf("routes: { r: { %sconnectors: [%s] } }", settings, strings.Join(connectors, ", "))
}

var plain = wire.Message{Route: "r"}

func to(recipient string) wire.Message { return wire.Message{Route: "r", To: recipient} }

func TestSlowRateSpacesMessagesAndSpendsNoAttempt(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 1/10s"))
	ids := r.send(5, plain)
	r.run(time.Minute)
	equal(t, "requests", len(r.seen), 5)
	for i, q := range r.seen {
		within(t, "time of "+ids[i], q.at, time.Duration(i)*10*time.Second, time.Duration(i)*10100*time.Millisecond)
		equal(t, "attempts", r.message("r", "", ids[i]).Attempts, 1)
	}
}

func TestPoolUsesItsAllowanceAndNoMore(t *testing.T) {
	rates := map[string]int64{"a": 1300, "b": 730, "c": 37, "d": 3}
	r := newRig(t, routeWith("", "a, rate: 1300/s", "b, rate: 730/s", "c, rate: 37/s", "d, rate: 3/s"))
	r.overshoot = time.Millisecond
	r.answer = func(*request) reply {
		a := delivered.taking(40 * time.Millisecond)
		a.dial = time.Duration(r.sim.Rand.IntN(3000)) * time.Microsecond
		return a
	}
	r.send(11000, plain)
	r.run(5 * time.Second)
	for name, rate := range rates {
		within(t, "fullest second of "+name, r.via(name).fullest(time.Second, count), rate*98/100, rate)
	}
	within(t, "requests in 5 s", len(r.seen), 2070*5*98/100, 2070*5)
}

func TestDefaultsUseTheAllowanceWithSlowReplies(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 150/s"))
	r.answer = func(*request) reply { return delivered.taking(100 * time.Millisecond) }
	r.send(2000, to("one"))
	r.run(10 * time.Second)
	within(t, "requests", len(r.seen), 1470, 1500)
}

func TestSlowDialsDoNotBunchRequests(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 10/s"))
	r.answer = func(q *request) reply {
		a := delivered
		a.dial = max(900*time.Millisecond-q.at, 0) // the first ten connect together
		return a
	}
	r.send(40, plain)
	r.run(10 * time.Second)
	equal(t, "requests", len(r.seen), 40)
	equal(t, "fullest second", requests(r.seen).fullest(time.Second, count), 10)
}

func TestACostAboveTheRateGoesAloneAndIsPaidOff(t *testing.T) {
	for _, crash := range []bool{false, true} {
		r := newRig(t, routeWith("", "a, rate: 1/s, counts: cost"))
		r.send(1, wire.Message{Route: "r", Cost: 3})
		r.send(1, plain)
		r.run(100 * time.Millisecond)
		if crash {
			r.sim.Crash()
		}
		r.run(5 * time.Second)
		equal(t, "requests", len(r.seen), 2)
		within(t, "the next one's time", r.seen[1].at, 3*time.Second, 3200*time.Millisecond)
	}
}

func TestBundlesKeepWithinACostLimit(t *testing.T) {
	r := newRig(t, routeWith("bundle: {}", "a, rate: 10/s, counts: cost"))
	r.send(50, wire.Message{Route: "r", Cost: 2})
	r.run(10 * time.Second)
	equal(t, "delivered", r.route("r").Delivered, 50)
	equal(t, "fullest second", requests(r.seen).fullest(time.Second, cost), 10)
}

func TestRouteAndDestinationRatesHoldTogether(t *testing.T) {
	r := newRig(t, routeWith("rate: 10/s, destination_rate: 1/s", "a", "b"))
	r.send(30, to("busy"))
	for i := range 100 {
		r.send(2, to(fmt.Sprint(i)))
	}
	r.run(15 * time.Second)
	equal(t, "fullest second", requests(r.seen).fullest(time.Second, count), 10)
	within(t, "requests", len(r.seen), 147, 150)
	r.run(time.Minute)
	equal(t, "fullest second of one recipient", r.sentTo("busy").fullest(time.Second, count), 1)
	equal(t, "delivered", r.route("r").Delivered, 230)
}

func TestADestinationsRateOutlivesItsMessages(t *testing.T) {
	for _, per := range []time.Duration{time.Second, time.Hour} {
		r := newRig(t, routeWith("destination_rate: 1/"+strings.TrimSuffix(per.String(), "0m0s"), "a"))
		r.send(1, to("x"))
		r.run(per / 2)
		r.send(1, to("x"))
		r.run(per)
		equal(t, "requests", len(r.seen), 2)
		within(t, "the second one's time", r.seen[1].at, per, per+per/50)
	}
}

func TestLimitsAreExactOverRestarts(t *testing.T) {
	for _, c := range []struct {
		settings, connector string
		n                   int64
		per                 time.Duration
	}{
		{"", "a, rate: 1/m", 1, time.Minute},
		{"", "a, rate: 20/s", 20, time.Second},
		{"", "a, quota: [5/h]", 5, time.Hour},
		{"rate: 3/m", "a", 3, time.Minute},
		{"destination_rate: 2/h", "a", 2, time.Hour},
	} {
		t.Run(c.settings+c.connector, func(t *testing.T) {
			r := newRig(t, routeWith(c.settings, c.connector))
			r.sim.Shard.GarbageAllowance = 0
			r.send(int(c.n)*20, to("x"))
			for range 9 {
				r.run(c.per * 4 / 10)
				r.sim.Crash()
			}
			r.run(3 * c.per)
			equal(t, "fullest window", requests(r.seen).fullest(c.per, count), c.n)
			if c.per > time.Second {
				within(t, "requests", int64(len(r.seen)), 6*c.n, 7*c.n)
			}
		})
	}
}

func TestARequestInFlightAtACrashCountsAsSpent(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 1/m"))
	r.send(1, plain)
	r.sim.Settle()
	for len(r.seen) == 0 {
		r.fly() // written, but the owner dies before it commits that
	}
	r.sim.Crash()
	r.run(2 * time.Minute)
	equal(t, "requests", len(r.seen), 2)
	within(t, "the repeat's time", r.seen[1].at, time.Minute, 61*time.Second)
	equal(t, "the repeat's id", r.seen[1].webhookID, r.seen[0].webhookID)
}

func TestHistorySurvivesEdits(t *testing.T) {
	r := newRig(t, routeWith("", "a, quota: [10/d]"))
	r.send(20, plain)
	r.run(time.Minute)
	r.configure(routeWith("", "a, quota: [12/h]"))
	r.run(time.Minute)
	equal(t, "requests after the quota's period was edited", len(r.seen), 12)
	r.sim.Crash()
	r.run(time.Minute)
	equal(t, "requests after a restart", len(r.seen), 12)

	r.configure("routes: {}")
	r.run(time.Minute)
	equal(t, "the backlog of the removed route", r.route("r").Waiting, 8)
	r.configure(routeWith("", "a, quota: [12/h]"))
	r.run(time.Minute)
	equal(t, "requests after the route came back", len(r.seen), 12)
	r.run(time.Hour)
	equal(t, "requests an hour on", len(r.seen), 20)
}

func TestARaisedRateAppliesAtOnce(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 1/h"))
	r.send(100, plain)
	r.run(time.Minute)
	r.configure(routeWith("", "a, rate: 100/s"))
	r.run(time.Second)
	equal(t, "requests", len(r.seen), 100)
}

func TestAMessageThatCostsMoreThanAQuota(t *testing.T) {
	r := newRig(t, routeWith("", "small, counts: cost, quota: [5/d]", "large, counts: cost, quota: [50/d], standby: true"))
	tooDear, dear := r.send(1, wire.Message{Route: "r", Cost: 51})[0], r.send(1, wire.Message{Route: "r", Cost: 20})[0]
	cheap := r.send(1, plain)[0]
	r.run(time.Second)
	equal(t, "state", r.message("r", "", tooDear).State, wire.MessageDead)
	equal(t, "the dear one's connector", r.holding(dear)[0].connector, "large")
	equal(t, "the cheap one's connector", r.holding(cheap)[0].connector, "small")
}

func TestTheStandbyTakesOverWhenTheQuotaIsSpent(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 10/s, quota: [5/h]", "b, rate: 10/s, standby: true"))
	r.send(12, plain)
	r.run(5 * time.Second)
	equal(t, "by a", len(r.via("a")), 5)
	equal(t, "by the standby", len(r.via("b")), 7)
	equal(t, "a's state", r.route("r").Connectors[0].State, wire.ConnectorOutOfQuota)
}

func TestAMessageThatCannotBeRenderedUsesNoSlot(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 1/m"))
	bad := r.send(3, plain)
	r.send(1, to("good"))
	r.answer = func(q *request) reply {
		if q.to == "good" {
			return delivered
		}
		return reply{Outcome: connector.Outcome{Kind: connector.Dead, Detail: "no field text"}, unsent: true}
	}
	r.run(time.Second)
	equal(t, "requests", len(r.seen), 1)
	equal(t, "reason", r.message("r", "", bad[0]).Reason, "it cannot be sent: no field text")
}

func TestADearMessageWaitsForItsConnectorWithoutHoldingUpTheRest(t *testing.T) {
	r := newRig(t, routeWith("", "small, counts: cost, quota: [5/m]", "large, counts: cost, quota: [20/h]"))
	dear := r.send(2, wire.Message{Route: "r", Cost: 20})
	r.send(3, plain)
	r.run(time.Minute)
	equal(t, "delivered at first", r.route("r").Delivered, 4)
	r.run(2 * time.Hour)
	within(t, "the second dear one's time", r.holding(dear[1])[0].at, time.Hour, 61*time.Minute)
}

func TestAWindowThatIsMadeLongerIsJournaled(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 5/s"))
	r.send(20, plain)
	r.run(900 * time.Millisecond)
	r.configure(routeWith("", "a, rate: 5/m"))
	r.run(0)
	r.sim.Crash()
	r.run(50 * time.Second)
	equal(t, "requests", len(r.seen), 5)
}

func TestARemovedRouteIsForgottenOnceItIsEmpty(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.control(record.Control{Action: record.ControlPause, Route: "r"})
	for i := range 500 {
		r.send(1, to(fmt.Sprint(i)))
	}
	r.configure("routes: {}")
	r.run(time.Minute)
	equal(t, "why it waits", r.route("r").Blocked, "the route is not in the config")
	equal(t, "cancelled", r.control(record.Control{Action: record.ControlCancel, Route: "r", All: true}).Affected, 500)
	r.run(time.Minute)
	r.sim.Crash()
	r.configure(routeWith("", "a"))
	r.send(1, plain)
	r.run(0)
	equal(t, "delivered and cancelled by its namesake", fmt.Sprint(r.route("r").Delivered, r.route("r").Cancelled), "1 0")
}

func TestASlowConnectorNeverReadsAsOverItsLimit(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 1/m"))
	r.send(100, plain)
	for range 100 {
		r.run(7 * time.Second)
		c := r.route("r").Connectors[0]
		within(t, "rate", c.Rate, 0, c.LimitPerSecond*1.001)
	}
	within(t, "minutes to drain", r.route("r").DrainSeconds/60, 87, 89)
}

func TestARenamedConnectorKeepsWhatItHasSpent(t *testing.T) {
	for _, crash := range []bool{false, true} {
		r := newRig(t, routeWith("", "old, quota: [10/d]"))
		r.send(20, plain)
		r.run(time.Minute)
		r.configure(routeWith("", "new, quota: [10/d]"))
		if crash {
			r.sim.Crash()
		}
		r.run(time.Hour)
		r.sim.Crash()
		r.run(time.Hour)
		equal(t, "requests", len(r.seen), 10)
		r.run(23 * time.Hour)
		equal(t, "requests a day on", len(r.seen), 20)
	}
}

func TestAWrongClockOpensNoWindowEarlyAndShutsNoneLate(t *testing.T) {
	for _, skew := range []time.Duration{10 * time.Second, -10 * time.Second} {
		r := newRig(t, routeWith("", "a, quota: [100/m]"))
		r.send(300, plain)
		r.run(5 * time.Second)
		r.sim.Now, r.sim.Skew = r.sim.Now.Add(skew), skew
		r.sim.Crash()
		r.run(2 * time.Minute)
		equal(t, "fullest minute", requests(r.seen).fullest(time.Minute, count), 100)
		within(t, "the second hundred's time", r.seen[100].at, time.Minute, 61*time.Second)
	}
}

func TestTheTimeToDrainAllowsForQuotasAndWindows(t *testing.T) {
	const day = 24 * 3600
	r := newRig(t, routeWith("", "a, rate: 10/s, quota: [100/d]"))
	r.send(2850, plain)
	r.run(5 * time.Second)
	within(t, "days under a quota", r.route("r").DrainSeconds/day, 27.9, 28.1)

	r = newRig(t, routeWith("window: { calendar: c }", "a, rate: 1/m")+"\ncalendars: { c: { zone: UTC, hours: { mon-sun: ['09:00-10:00'] } } }")
	r.send(200, plain)
	r.run(5 * time.Second)
	within(t, "days under a window", r.route("r").DrainSeconds/day, 3, 3.1)
}

func TestAnUrgentMessageThatCausedAHoldUsesTheReserve(t *testing.T) {
	r := newRig(t, routeWith("", "a, quota: 10/h, reserve: 5"))
	r.send(8, plain)
	r.run(time.Second)
	r.answer = func(*request) reply {
		r.answer = func(*request) reply { return delivered }
		return throttled(time.Second)
	}
	id := r.send(1, wire.Message{Route: "r", To: "u", Priority: 1})[0]
	r.run(2 * time.Hour)
	within(t, "urgent resent at", r.holding(id)[1].at, 0, 5*time.Second)
}

func TestAQuotaHoldsWhenItsPeriodIsEditedAndRestored(t *testing.T) {
	r := newRig(t, routeWith("", "a, quota: 10/24h"))
	r.send(1, plain)
	r.run(time.Second)
	r.configure(routeWith("", "a, quota: 10/12h"))
	r.send(30, plain)
	r.run(time.Second)
	r.configure(routeWith("", "a, quota: 10/24h"))
	r.send(1, plain)
	r.run(time.Second)
	equal(t, "sent", len(r.seen), 10)
}

func TestARateThatIsMovedKeepsWhatItHasSpent(t *testing.T) {
	places := []string{routeWith("", "a, rate: 6/m"), routeWith("rate: 6/m", "a"), "limits: { l: { rate: 6/m } }\n" + routeWith("", "a, limit: l")}
	for i, from := range places {
		for j, to := range places {
			r := newRig(t, from)
			r.send(30, wire.Message{Route: "r"})
			r.run(62 * time.Second)
			r.configure(to)
			r.run(time.Second)
			r.sim.Crash()
			r.run(2 * time.Minute)
			equal(t, fmt.Sprintf("the most in a minute, from place %d to %d", i, j), requests(r.seen).fullest(time.Minute, count), 6)
			within(t, "sent in three minutes", len(r.seen), 18, 19)
		}
	}
}

func TestARateThatIsMovedAndMovedBackCountsEachRequestOnce(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 60/h"))
	r.send(100, plain)
	r.run(40 * time.Minute)
	r.configure(routeWith("rate: 60/h", "a"))
	r.run(5 * time.Minute)
	r.configure(routeWith("", "a, rate: 60/h"))
	r.run(30 * time.Minute)
	within(t, "requests in 75 minutes", len(r.seen), 74, 76)
	equal(t, "fullest hour", requests(r.seen).fullest(time.Hour, count), 60)
}
