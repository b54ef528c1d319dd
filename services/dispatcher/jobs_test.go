package dispatcher

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

func all(action record.ControlAction) record.Control {
	return record.Control{Action: action, Route: "r", All: true}
}

func only(action record.ControlAction) record.Control {
	return record.Control{Action: action, Route: "r"}
}

// stepUntil performs single events until done.
func (r *rig) stepUntil(done func() bool) {
	for !done() {
		r.sim.Step()
	}
}

func TestABulkCancelGoesInStepsThroughACrashAndNothingThatItCoversIsSent(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.control(only(record.ControlPause))
	r.send(40_000, plain)
	r.run(0)
	r.order(all(record.ControlCancel), only(record.ControlResume))
	later := r.send(1, plain)
	r.stepUntil(func() bool { return r.route("r").Cancelled > 0 })
	within(t, "cancelled at first", r.route("r").Cancelled, 1, 10_000)
	r.stepUntil(func() bool { return r.route("r").Cancelled > 25_000 })
	r.sim.Crash()
	r.run(time.Second)
	equal(t, "sent", fmt.Sprint(requests(r.seen).ids()), fmt.Sprint(later))
	equal(t, "cancelled", r.route("r").Cancelled, 40_000)
}

func TestJobsActInTheOrderInWhichTheyWereGiven(t *testing.T) {
	for _, c := range []struct {
		controls []record.Control
		want     string
	}{
		{[]record.Control{all(record.ControlReplay), all(record.ControlCancel)}, "0 0 9000 0"},
		{[]record.Control{all(record.ControlCancel), all(record.ControlReplay)}, "9000 0 0 0"},
		{[]record.Control{all(record.ControlReplay), all(record.ControlDrop)}, "9000 0 0 0"},
		{[]record.Control{all(record.ControlDrop), all(record.ControlReplay)}, "0 0 0 9000"},
		{[]record.Control{all(record.ControlReplay), cancelOf("m9000")}, "8999 0 1 0"},
	} {
		r := newRig(t, routeWith("bundle: {}", "a"))
		r.send(9000, wire.Message{Route: "r", Fault: "its template failed"})
		r.run(time.Second)
		r.order(c.controls...)
		r.run(time.Second)
		s := r.route("r")
		equal(t, "delivered, dead, cancelled, dropped", fmt.Sprint(s.Delivered, s.Dead, s.Cancelled, s.Dropped), c.want)
	}
}

func TestSelectionsCombine(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.control(only(record.ControlPause))
	for range 4 {
		for _, m := range []wire.Message{to("ann"), to("bo"), {Route: "r", To: "ann", Tag: "spring"}} {
			r.send(1, m)
		}
		r.run(time.Hour)
	}
	for _, c := range []struct {
		control record.Control
		want    int
	}{
		{record.Control{To: "nobody"}, 0}, {record.Control{}, 0},
		{record.Control{To: "ann", Tag: "spring", Since: r.start.Add(3 * time.Hour)}, 1},
		{record.Control{Since: r.start.Add(time.Hour), Until: r.start.Add(2 * time.Hour)}, 3},
		{record.Control{To: "ann"}, 5}, {record.Control{All: true}, 3},
	} {
		c.control.Action, c.control.Route = record.ControlCancel, "r"
		equal(t, fmt.Sprintf("%+v", c.control), r.control(c.control).Affected, c.want)
	}
}

func TestDeadLettersAreSelectedByWhenTheyDied(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 1/h"))
	r.answer = func(*request) reply { return refused }
	r.send(3, plain)
	r.run(3 * time.Hour)
	equal(t, "replayed", r.control(record.Control{Action: record.ControlReplay, Route: "r", Since: r.start.Add(time.Minute)}).Affected, 2)
}

func TestRetryNow(t *testing.T) {
	for _, settings := range []string{"", ", ordered: true", ", bundle: {}"} {
		r := newRig(t, routeWith("retry: { delays: [1d] }"+settings, "a"))
		r.answerIf(failing, func(q *request) bool { return q.at == 0 })
		for i := range 20 {
			r.send(1, to(fmt.Sprint(i)))
		}
		r.send(1, wire.Message{Route: "r", SendAt: r.start.Add(time.Hour)})
		r.run(10 * time.Minute)
		equal(t, "one recipient's", r.control(record.Control{Action: record.ControlRetry, Route: "r", To: "3"}).Affected, 1)
		equal(t, "the rest", r.control(all(record.ControlRetry)).Affected, 19)
		r.run(time.Second)
		equal(t, "delivered", r.route("r").Delivered, 20)
	}
}

func TestAnEditToOrderedPutsABacklogInOrder(t *testing.T) {
	r := newRig(t, routeWith("retry: { delays: [10s] }", "a, rate: 10/s"))
	r.answerIf(failing, func(q *request) bool { return q.at < time.Second && row(q)%2 == 0 })
	ids := r.send(5000, to("ann"))
	r.run(2 * time.Second)
	before := len(r.seen)
	r.configure(routeWith("retry: { delays: [10s] }, ordered: true", "a"))
	ids = append(ids, r.send(3000, ranked(1, "ann"))...)
	r.run(time.Minute)
	equal(t, "delivered", r.route("r").Delivered, int64(len(ids)))
	equal(t, "in order since", slices.IsSortedFunc(r.seen[before:], func(a, b *request) int { return row(a) - row(b) }), true)
}

func TestAnEditedTTLReachesTheBacklog(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.control(only(record.ControlPause))
	r.send(5000, plain)
	r.run(time.Minute)
	r.configure(routeWith("ttl: 1h", "a"))
	r.run(58 * time.Minute)
	equal(t, "expired early", r.route("r").Expired, 0)
	r.run(time.Minute)
	equal(t, "expired", r.route("r").Expired, 5000)
}

func TestGivingUpCountsOnlyTimeInWhichTheRouteCouldSend(t *testing.T) {
	const hours = "\ncalendars: { c: { zone: UTC, hours: { mon-sun: ['09:00-09:20'] } } }"
	for name, stop := range map[string]func(*rig){
		"a pause": func(r *rig) {
			r.control(only(record.ControlPause))
			r.run(23*time.Hour + 50*time.Minute)
			r.control(only(record.ControlResume))
		},
		"a shut window": func(r *rig) {
			r.configure(routeWith("give_up_after: 1h, window: { calendar: c }", "a") + hours)
			r.run(23*time.Hour + 50*time.Minute)
		},
		"no owner": func(r *rig) {
			r.sim.Now = r.sim.Now.Add(23*time.Hour + 50*time.Minute)
			r.sim.Crash()
		},
	} {
		r := newRig(t, routeWith("give_up_after: 1h", "a"))
		r.answerIf(unreachable, func(q *request) bool { return q.at < 24*time.Hour+time.Minute })
		r.send(10, plain)
		r.run(10 * time.Minute)
		stop(r)
		r.run(5 * time.Minute)
		equal(t, "delivered after "+name, r.route("r").Delivered, 10)
	}
}

func TestEndlessThrottlingIsGivenUpOn(t *testing.T) {
	r := newRig(t, routeWith("give_up_after: 1h", "a"))
	r.answer = func(*request) reply { return throttled(time.Minute) }
	id := r.send(10, plain)[5]
	r.run(62 * time.Minute)
	m := r.message("r", "", id)
	equal(t, "state and reason", fmt.Sprint(m.State, ": ", m.Reason), "dead: nothing was delivered on its route for 1h")
}

func TestADisabledConnectorIsLeftAloneUntilItIsEnabledOrEdited(t *testing.T) {
	for name, undo := range map[string]func(*rig){
		"enable":  func(r *rig) { equal(t, "enabled", r.control(only(record.ControlEnable)).Affected, 1) },
		"an edit": func(r *rig) { r.configure(routeWith("", "a, rate: 5/s")) },
	} {
		r := newRig(t, routeWith("", "a"))
		r.answerIf(outcome(connector.Disable, 410), func(q *request) bool { return q.at == 0 })
		id := r.send(1, plain)[0]
		r.run(time.Hour)
		r.sim.Crash()
		r.configure(routeWith("ttl: 30d", "a"))
		r.send(2, plain)
		r.run(time.Hour)
		s := r.route("r")
		equal(t, "requests, state and why", fmt.Sprint(len(r.seen), " ", s.Connectors[0].State, " ", strings.Contains(s.Blocked, "disabled")), "1 disabled true")
		undo(r)
		r.run(time.Second)
		equal(t, "delivered after "+name, r.route("r").Delivered, 3)
		equal(t, "attempts", r.message("r", "", id).Attempts, 1)
	}
}

func TestWithEveryConnectorDisabledGivingUpNeedsNoFailure(t *testing.T) {
	r := newRig(t, routeWith("give_up_after: 1h", "a"))
	r.answer = func(*request) reply { return outcome(connector.Disable, 410) }
	r.send(1, plain)
	r.run(30 * time.Minute)
	r.send(1, plain)
	r.run(31 * time.Minute)
	equal(t, "dead after an hour", r.route("r").Dead, 1)
	r.run(30 * time.Minute)
	equal(t, "dead and requests later", fmt.Sprint(r.route("r").Dead, len(r.seen)), "2 1")
}

func TestACancelCoversAMessageWhoseSendAtComesMeanwhile(t *testing.T) {
	r := newRig(t, routeWith("ordered: true", "a"))
	r.control(only(record.ControlPause))
	r.send(12000, wire.Message{Route: "r", To: "x", SendAt: r.sim.Now.Add(time.Hour)})
	r.send(5, wire.Message{Route: "r", To: "y", SendAt: r.sim.Now.Add(time.Minute)})
	r.run(time.Minute - time.Millisecond)
	r.order(all(record.ControlCancel), only(record.ControlResume))
	r.stepUntil(func() bool { return r.route("r").Cancelled > 0 })
	r.sim.Now = r.sim.Now.Add(time.Millisecond)
	r.run(time.Second)
	equal(t, "sent after cancel all", len(r.seen), 0)
}

func TestACancelByTagCoversWhatAnEarlierReplayBringsBack(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.control(only(record.ControlPause))
	r.configure(routeWith("", "a, counts: cost, quota: 1/h"))
	r.send(6000, wire.Message{Route: "r", Cost: 2})
	r.send(5, wire.Message{Route: "r", Cost: 2, Tag: "t"})
	r.run(time.Second)
	equal(t, "dead", r.route("r").Dead, 6005)
	r.configure(routeWith("", "a"))
	r.run(time.Second)
	r.order(all(record.ControlReplay), record.Control{Action: record.ControlCancel, Route: "r", Tag: "t"})
	r.run(time.Second)
	equal(t, "cancelled", r.route("r").Cancelled, 5)
}

func TestAMessageThatIsRefusedDuringItsCancelIsNotDead(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.send(12000, wire.Message{Route: "r", SendAt: r.sim.Now.Add(time.Hour)})
	r.answer = func(*request) reply { return refused.taking(time.Second) }
	r.send(1, plain)
	r.run(time.Second - time.Millisecond)
	r.order(all(record.ControlCancel))
	r.stepUntil(func() bool { return r.route("r").Cancelled > 0 })
	r.sim.Now = r.sim.Now.Add(time.Millisecond)
	r.fly()
	r.run(time.Second)
	equal(t, "dead", r.route("r").Dead, 0)
}
