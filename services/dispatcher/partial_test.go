package dispatcher

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// These are receivers that fail in part: by message, by recipient, or for a time.

// row is a message's number among those that the rig has sent, from 1.
func row(q *request) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(q.ids[0], "m"))
	return n
}

// waits has one message sent each interval for that long, and returns how long each took to leave, in order of length.
func (r *rig) waits(length, interval time.Duration, next func(i int) wire.Message) (waits []time.Duration) {
	sent := map[string]time.Duration{}
	for i := range int(length / interval) {
		sent[r.send(1, next(i))[0]] = r.elapsed()
		r.run(interval)
	}
	r.run(time.Minute)
	for _, q := range r.seen {
		if at, ok := sent[q.ids[0]]; ok && q.outcome == connector.Delivered {
			waits = append(waits, q.at-at)
		}
	}
	slices.Sort(waits)
	return waits
}

func TestBadMessagesFollowTheirScheduleAndDelayNoGoodOne(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.answerIf(failing.taking(time.Millisecond), func(q *request) bool { return row(q) <= 20 })
	r.send(20, plain)
	r.run(time.Second)
	waits := r.waits(time.Minute, time.Second, func(int) wire.Message { return plain })
	equal(t, "good ones delivered", len(waits), 60)
	equal(t, "the longest that one waited", slices.Max(waits), 0)
	equal(t, "failed requests", len(r.seen)-60, 60)
}

func TestNoRetriesMeansOneRequest(t *testing.T) {
	r := newRig(t, routeWith("retry: { delays: [] }", "a"))
	r.answer = func(*request) reply { return hanging }
	r.send(3, plain)
	r.run(6 * 24 * time.Hour)
	equal(t, "requests and dead letters", fmt.Sprint(len(r.seen), r.route("r").Dead), "3 3")
}

func TestBadRowsLeaveTheRateUsed(t *testing.T) {
	for name, bad := range map[string]func(q *request) bool{
		"a run":          func(q *request) bool { return row(q) >= 100 && row(q) < 150 },
		"both ends":      func(q *request) bool { return row(q) < 500 || row(q) > 2500 },
		"a tenth":        func(q *request) bool { return row(q)*7919%1009 < 100 },
		"half at random": func(q *request) bool { return row(q)*row(q)*7919%1009 < 504 },
	} {
		for _, a := range []reply{failing, refused} {
			r := newRig(t, routeWith("", "a, rate: 50/s"))
			r.answer = func(q *request) reply {
				if bad(q) {
					return a.taking(5 * time.Millisecond)
				}
				return delivered.taking(5 * time.Millisecond)
			}
			r.send(3000, plain)
			r.run(40 * time.Second)
			within(t, name, len(r.seen), 2000*95/100, 2000)
		}
	}
}

func TestMessagesThatHangLeaveTheRateUsed(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 100/s"))
	r.answerIf(hanging, func(q *request) bool { return row(q)%5 == 0 })
	r.send(4000, plain)
	r.run(30 * time.Second)
	within(t, "requests", len(r.seen), 3000*98/100, 3000)
}

func TestARouteWhoseRequestsAllHangSaysSo(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.answerIf(hanging, func(*request) bool { return true })
	r.send(3, plain)
	r.run(5 * time.Second)
	early := r.route("r").Blocked
	r.run(7 * time.Second)
	if late := r.route("r").Blocked; early != "" || !strings.Contains(late, "none of its requests has been answered") {
		t.Errorf("it was blocked by %q, and then by %q", early, late)
	}
}

func TestSlowRepliesLeaveTheRateUsed(t *testing.T) {
	for _, c := range []struct {
		settings, connector string
		recipients          int
	}{{"", "a, rate: 100/s", 1}, {"rate: 200/s", "a", 1}, {"", "a, rate: 100/s", 50}} {
		r := newRig(t, routeWith(c.settings, c.connector))
		r.answer = func(*request) reply { return delivered.taking(2 * time.Second) }
		for i := range c.recipients {
			r.send(5000/c.recipients, to(fmt.Sprint(i)))
		}
		r.run(25 * time.Second)
		perSecond := int(requests(r.seen).fullest(time.Second, count))
		within(t, "requests once the first replies are in", len(requests(r.seen).between(5*time.Second, 25*time.Second)), perSecond*20*98/100, perSecond*20)
	}
}

func TestAnUrgentMessageFailsOverAtOnce(t *testing.T) {
	for _, a := range []reply{failing, throttled(time.Hour), unreachable} {
		r := newRig(t, routeWith("", "main, rate: 1/m", "second, standby: true", "third, standby: true"))
		r.answerIf(a, func(q *request) bool { return q.connector != "third" })
		id := r.send(1, ranked(1, "ann"))[0]
		r.run(time.Second)
		equal(t, "state", r.message("r", "ann", id).State, wire.MessageDelivered)
	}
}

func TestOnlyTheUrgentUseAStandbyDuringAHold(t *testing.T) {
	r := newRig(t, routeWith("", "main", "spare, standby: true"))
	r.answerIf(throttled(time.Hour), func(q *request) bool { return q.connector == "main" })
	r.send(1, to("first"))
	r.run(time.Second)
	r.send(10, to("plain"))
	r.send(50, ranked(1, "urgent"))
	r.run(time.Second)
	equal(t, "by the standby", len(r.via("spare")), 50)
	equal(t, "urgent ones", len(r.sentTo("urgent")), 50)
}

func TestARetryPrefersAStandbyThatHasNotFailedIt(t *testing.T) {
	r := newRig(t, routeWith("", "main", "spare, standby: true"))
	r.answerIf(failing, func(q *request) bool { return q.connector == "main" })
	r.send(1, plain)
	r.run(time.Minute)
	equal(t, "the retry's connector", r.seen[1].connector, "spare")
	within(t, "its time", r.seen[1].at, 5*time.Second, 6*time.Second)
}

func ofRecipient(a reply) reply {
	a.Recipient = true
	return a
}

func TestAThrottledRecipientWaitsAlone(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 100/s"))
	r.answerIf(ofRecipient(throttled(30*time.Second)), func(q *request) bool { return q.to == "7" })
	waits := r.waits(20*time.Second, 20*time.Millisecond, func(i int) wire.Message { return to(fmt.Sprint(i % 100)) })
	equal(t, "others delivered", len(waits), 990)
	within(t, "the longest that one waited", slices.Max(waits), 0, 20*time.Millisecond)
	r.sim.Crash()
	r.run(20 * time.Second)
	equal(t, "its fullest 30 s, through a crash", r.sentTo("7").fullest(30*time.Second, count), 1)
}

func TestFiveThrottledRecipientsShowTheLimitToBeTheAccounts(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 100/s"))
	r.answerIf(ofRecipient(throttled(5*time.Minute)), func(q *request) bool { return q.at < 20*time.Second })
	for i := range 100 {
		r.send(1, to(fmt.Sprint(i)))
	}
	r.run(40 * time.Second)
	var tests []time.Duration
	for _, q := range r.seen[5:10] {
		tests = append(tests, q.at.Round(time.Second))
	}
	equal(t, "the tests' times", fmt.Sprint(tests), "[1s 3s 7s 15s 31s]")
	equal(t, "delivered", r.route("r").Delivered, 91)
}

func TestOneWhoIsAlwaysThrottledCostsTheOthersOneHold(t *testing.T) {
	for _, m := range []wire.Message{to("bad"), ranked(1, "bad"), plain, ranked(1, "")} {
		r := newRig(t, routeWith("", "a, rate: 10/s"))
		r.answerIf(throttled(10*time.Second), func(q *request) bool { return row(q) == 1 })
		r.send(1, m)
		r.run(time.Second)
		waits := r.waits(time.Minute, time.Second, func(i int) wire.Message { return to(strings.Repeat("x", min(len(m.To), 1+i%3))) })
		equal(t, "others delivered", len(waits), 60)
		within(t, "the longest that one waited", slices.Max(waits), 9*time.Second, 10*time.Second)
		within(t, "the twelfth longest", waits[len(waits)-12], 0, 200*time.Millisecond)
	}
}

func TestAHoldEndsWithOneRequestAndOutlivesItsOwner(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.answer = func(q *request) reply {
		if q.at == 0 {
			return throttled(time.Minute)
		}
		return delivered.taking(100 * time.Millisecond)
	}
	r.send(1, plain)
	r.run(time.Second)
	r.send(299, plain)
	r.handOver()
	r.run(2 * time.Minute)
	within(t, "the first request after it", r.seen[1].at, time.Minute, 61*time.Second)
	equal(t, "requests in each round trip", fmt.Sprint(requests(r.seen[1:]).wavesOf(5)), "[1 2 4 8 16]")
}

func TestRecipientsThatStartToHangDelayNoOthers(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.answer = func(q *request) reply {
		if n, _ := strconv.Atoi(q.to); n%10 < 3 && q.at > 2*time.Second {
			return hanging
		}
		return delivered.taking(5 * time.Millisecond)
	}
	waits := r.waits(40*time.Second, 2*time.Millisecond, func(i int) wire.Message { return to(fmt.Sprint(i * 7 % 1000)) })
	within(t, "the others' p99", waits[len(waits)*99/100], 0, 500*time.Millisecond)
}

func TestSlowRoutesLeaveSocketsForQuickOnes(t *testing.T) {
	yaml := "routes:\n  quick: { connectors: [{ name: a, stdout: {} }] }\n"
	for i := range 50 {
		yaml += fmt.Sprintf("  slow%d: { connectors: [{ name: a, stdout: {} }] }\n", i)
	}
	r := newRig(t, yaml)
	r.sockets = 400
	r.answer = func(q *request) reply {
		if q.route == "quick" {
			return delivered.taking(10 * time.Millisecond)
		}
		return delivered.taking(10 * time.Second)
	}
	for i := range 50 {
		r.send(300, wire.Message{Route: fmt.Sprint("slow", i)})
	}
	r.run(15 * time.Second)
	within(t, "sockets of the slow routes", len(r.flights), 150, 250)
	r.send(200, wire.Message{Route: "quick"})
	r.run(100 * time.Millisecond)
	equal(t, "delivered by the quick one in ten round trips", r.route("quick").Delivered, 200)
}

func TestAFaultThatOnlyOneMessageDrawsIsThatMessages(t *testing.T) {
	overloaded := throttled(time.Second)
	overloaded.Status = 503
	for _, a := range []reply{outcome(connector.Fault, 554), overloaded} {
		r := newRig(t, routeWith("retry: { delays: [1s] }", "a"))
		r.answerIf(a, func(q *request) bool { return row(q) == 1 })
		id := r.send(1, plain)[0]
		waits := r.waits(10*time.Second, 100*time.Millisecond, func(int) wire.Message { return plain })
		equal(t, "others delivered", len(waits), 100)
		m := r.message("r", "", id)
		equal(t, "its state and attempts", fmt.Sprint(m.State, m.Attempts), "dead2")
	}
}

func TestAConnectorsFaultKillsNothingThoughARequestInFlightSucceeds(t *testing.T) {
	r := newRig(t, routeWith("retry: { delays: [] }", "a, rate: 100/s"))
	r.answer = func(q *request) reply {
		if q.at >= time.Second && q.at < time.Minute {
			return outcome(connector.Fault, 554)
		}
		return delivered.taking(300 * time.Millisecond)
	}
	r.send(500, plain)
	r.run(2 * time.Minute)
	equal(t, "delivered", r.route("r").Delivered, 500)
}

func TestRetriesAreSpreadOut(t *testing.T) {
	r := newRig(t, routeWith("retry: { delays: [100s] }", "a"))
	r.answerIf(failing, func(q *request) bool { return q.at == 0 })
	r.send(200, plain)
	r.run(time.Second)
	r.send(1, plain) // which shows that there is no outage
	r.run(3 * time.Minute)
	retries := requests(r.seen[201:])
	equal(t, "retries in the fifth after the delay", len(retries.between(100*time.Second, 120*time.Second)), 200)
	within(t, "the fullest second", retries.fullest(time.Second, count), 1, 30)
}

func TestNoRequestLeavesAfterItsWindowShuts(t *testing.T) {
	r := newRig(t, routeWith("window: { calendar: c }, retry: { delays: [1s] }", "a", "b, rate: 1/5s")+
		"\ncalendars: { c: { zone: UTC, hours: { mon: ['09:00-09:01'] } } }")
	r.answerIf(failing, func(q *request) bool { return q.connector == "a" })
	r.run(57 * time.Second)
	r.send(3, plain)
	r.run(time.Hour)
	equal(t, "late requests", len(requests(r.seen).between(time.Minute, time.Hour)), 0)
}

func TestACancelledMessageThatIsThenRefusedIsAnnouncedAsCancelled(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.answer = func(*request) reply { return refused.taking(time.Second) }
	ids := r.send(1, plain)
	r.run(0)
	equal(t, "under way", r.control(cancelOf(ids...)).Underway, 1)
	r.run(time.Minute)
	equal(t, "outcome and state", fmt.Sprint(r.entries(wire.HistoryFilter{})[0].Outcome, r.message("r", "", ids[0]).State), "cancelledcancelled")
}

func TestARequestThatMayHaveArrivedKeepsItsIDWhenBundlingIsEdited(t *testing.T) {
	for _, settings := range [][2]string{{"bundle: {}", ""}, {"", "bundle: {}"}} {
		r := newRig(t, routeWith(settings[0], "a"))
		r.answerIf(failing, func(q *request) bool { return q.at == 0 })
		ids := r.send(3, plain)
		r.run(time.Second)
		r.configure(routeWith(settings[1], "a"))
		r.run(time.Minute)
		for _, id := range ids {
			equal(t, "the repeat's id", r.holding(id)[1].webhookID, r.holding(id)[0].webhookID)
		}
	}
}

func TestAnUrgentMessageThatCausedAHoldTakesTheStandby(t *testing.T) {
	r := newRig(t, routeWith("", "a, max_in_flight: 1", "b, standby: true"))
	r.answer = func(q *request) reply {
		if q.connector == "a" {
			return throttled(10 * time.Minute).taking(100 * time.Millisecond)
		}
		return delivered
	}
	r.send(1, wire.Message{Route: "r", To: "u", Priority: 1})
	r.run(50 * time.Millisecond)
	r.send(1, wire.Message{Route: "r", To: "n"})
	r.run(5 * time.Minute)
	equal(t, "urgent by standby", len(r.via("b")), 1)
}

func TestAHoldThatComesAfterAnEditSurvivesAHandOver(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.answer = func(*request) reply { return throttled(10 * time.Minute).taking(time.Second) }
	r.send(1, plain)
	r.run(100 * time.Millisecond)
	r.configure(routeWith("", "a, throttles: connector, max_in_flight: 7, rate: 50/s"))
	r.send(1, wire.Message{Route: "r", SendAt: r.sim.Now.Add(time.Hour)})
	r.run(5 * time.Second)
	equal(t, "before", len(r.seen), 1)
	r.handOver()
	r.run(time.Minute)
	equal(t, "requests in the hold", len(r.seen), 1)
}

func TestAHangingMessageDoesNotHoldUpASlowStart(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 50/s"))
	r.answer = func(q *request) reply {
		switch {
		case len(r.seen) == 0:
			return throttled(time.Second)
		case len(r.seen) == 1:
			return hanging
		}
		return delivered
	}
	r.send(500, plain)
	r.run(14 * time.Second)
	within(t, "delivered", r.route("r").Delivered, 400, 500)
}
