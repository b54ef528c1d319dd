package dispatcher

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

func ranked(priority int, recipient string) wire.Message {
	return wire.Message{Route: "r", To: recipient, Priority: priority}
}

func TestAnUrgentMessagePassesTheBacklog(t *testing.T) {
	for _, recipient := range []string{"", "other"} {
		r := newRig(t, routeWith("", "a, rate: 10/s"))
		r.send(50000, ranked(4, ""))
		r.run(1050 * time.Millisecond)
		before, id := len(r.seen), r.send(1, ranked(1, recipient))[0]
		r.run(time.Second)
		equal(t, "the next to leave", r.seen[before].ids[0], id)
	}
}

func TestNoPriorityStarves(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 100/s"))
	low, normal := r.send(50, ranked(4, "")), r.send(50, ranked(3, ""))
	r.send(1000, ranked(1, ""))
	r.run(4035 * time.Millisecond)
	equal(t, "requests", len(r.seen), 400)
	for _, ids := range [][]string{low, normal} {
		equal(t, "turns of one lower priority", len(r.where(func(q *request) bool { return slices.Contains(ids, q.ids[0]) })), 10)
	}
}

func TestDestinationsTakeTurns(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 10/s"))
	r.send(1000, to("busy"))
	r.run(time.Second)
	r.send(5, to("rare"))
	r.run(1100 * time.Millisecond)
	equal(t, "to the rare one", len(r.sentTo("rare")), 5)
}

func TestOrderHoldsThroughRetriesAndPriorities(t *testing.T) {
	r := newRig(t, routeWith("ordered: true, retry: { delays: [10s] }", "a", "b"))
	ids := r.send(3, to("x"))
	scheduled := r.send(1, wire.Message{Route: "r", To: "x", SendAt: r.start.Add(5 * time.Second)})
	ids = append(ids, r.send(1, ranked(1, "x"))...)
	r.answerIf(failing, func(q *request) bool { return q.ids[0] == ids[1] && q.at == 0 })
	other := r.send(1, to("y"))[0]
	r.run(6 * time.Second)
	equal(t, "another destination", r.message("r", "y", other).State, wire.MessageDelivered)
	later := r.send(1, to("x"))
	r.run(time.Second)
	r.sim.Crash()
	r.run(time.Minute)
	equal(t, "order", fmt.Sprint(r.sentTo("x").ids()), fmt.Sprint(slices.Concat(ids[:2], ids[1:], scheduled, later)))
}

func TestBundlesFillWhileTheyWait(t *testing.T) {
	r := newRig(t, routeWith("bundle: { max_messages: 100 }", "a, rate: 2/s"))
	for range 1500 {
		r.send(1, plain)
		r.run(time.Second / 150)
		within(t, "backlog", r.route("r").Waiting, 0, 80)
	}
	equal(t, "the first, which had nothing to wait for", len(r.seen[0].ids), 1)
}

func TestBundlesKeepToTheirSize(t *testing.T) {
	r := newRig(t, routeWith("bundle: { max_bytes: 10KiB }", "a"))
	r.send(30, wire.Message{Route: "r", Payload: fmt.Appendf(nil, "%q", strings.Repeat("x", 3000))})
	r.run(time.Second)
	equal(t, "requests", len(r.seen), 10)
}

func TestADigestWaitsUnlessFullOrUrgent(t *testing.T) {
	r := newRig(t, routeWith("bundle: { max_messages: 5, wait: 30s }", "a"))
	r.send(2, to("quiet"))
	r.send(6, to("full"))
	r.send(1, to("urgent"))
	r.run(10 * time.Second)
	r.send(1, to("quiet"))
	r.send(1, ranked(1, "urgent"))
	r.run(time.Minute)
	var got []string
	for _, q := range r.seen {
		got = append(got, fmt.Sprint(q.at, " ", q.to, " ", len(q.ids)))
	}
	slices.Sort(got)
	equal(t, "requests", strings.Join(got, ", "), "0s full 5, 10s urgent 2, 30s full 1, 30s quiet 3")
}

func TestSendAtAndExpiry(t *testing.T) {
	r := newRig(t, routeWith("ttl: 90s", "a, rate: 1/m"))
	ids := r.send(3, plain)
	brief := r.send(1, wire.Message{Route: "r", ExpiresAt: r.start.Add(time.Second)})[0]
	scheduled := r.send(1, wire.Message{Route: "r", SendAt: r.start.Add(time.Hour)})[0]
	r.run(time.Second)
	equal(t, "past its expires_at", r.message("r", "", brief).State, wire.MessageExpired)
	equal(t, "next attempt", r.message("r", "", scheduled).NextAttemptAt, r.start.Add(time.Hour))
	r.sim.Crash()
	r.run(2 * time.Hour)
	equal(t, "past the ttl", r.message("r", "", ids[2]).State, wire.MessageExpired)
	equal(t, "sent", fmt.Sprint(requests(r.seen).ids()), fmt.Sprint(append(ids[:2], scheduled)))
	equal(t, "the scheduled one's time", r.seen[2].at, time.Hour)
}

func TestAWindowHoldsAllButTheUrgent(t *testing.T) {
	r := newRig(t, routeWith("window: { calendar: c, except_priority: 1 }, bundle: {}", "a")+
		"\ncalendars: { c: { zone: UTC, hours: { mon: ['10:00-11:00'] } } }")
	r.send(2, plain)
	r.send(1, ranked(1, ""))
	r.run(59 * time.Minute)
	equal(t, "sent before it opens", len(requests(r.seen).ids()), 1)
	equal(t, "why", r.route("r").Blocked, "the route's window is shut until 2027-03-01T10:00:00Z")
	r.run(time.Hour)
	equal(t, "the time of the rest", r.seen[1].at, time.Hour)
}

func TestPauseAndResume(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.control(record.Control{Action: record.ControlPause, Route: "r"})
	r.send(100, plain)
	r.run(time.Hour)
	r.sim.Crash()
	r.run(time.Hour)
	equal(t, "sent while paused", len(r.seen), 0)
	r.control(record.Control{Action: record.ControlResume, Route: "r"})
	r.run(0)
	equal(t, "delivered", r.route("r").Delivered, 100)
}

func cancelOf(ids ...string) record.Control {
	c := record.Control{Action: record.ControlCancel, Route: "r"}
	for _, id := range ids {
		c.Refs = append(c.Refs, wire.Ref{ID: id})
	}
	return c
}

func TestCancelByIDAndTag(t *testing.T) {
	r := newRig(t, routeWith("", "a, rate: 1/s"))
	ids := r.send(3, plain)
	r.send(200, wire.Message{Route: "r", Tag: "spring"})
	r.run(0)
	equal(t, "by id", r.control(cancelOf(ids[0], ids[1], ids[1], "unknown")).Affected, 1)
	equal(t, "by tag", r.control(record.Control{Action: record.ControlCancel, Route: "r", Tag: "spring"}).Affected, 200)
	r.run(time.Hour)
	equal(t, "sent", fmt.Sprint(requests(r.seen).ids()), fmt.Sprint([]string{ids[0], ids[2]}))
	equal(t, "cancelled", r.route("r").Cancelled, 201)
}

func TestACancelStoredDuringAnOutageWins(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.order(cancelOf(r.send(1, plain)...))
	r.run(time.Second)
	equal(t, "sent", len(r.seen), 0)
}

func TestABundleThatMayHaveArrivedIsRepeatedWhole(t *testing.T) {
	for _, c := range []struct {
		first     reply
		cancelled int
		repeated  int
	}{{failing, 1, 3}, {failing, 3, 0}, {throttled(time.Second), 1, 2}} {
		r := newRig(t, routeWith("bundle: {}", "a"))
		r.answerIf(c.first, func(q *request) bool { return q.at == 0 })
		ids := r.send(3, plain)
		r.run(0)
		r.control(cancelOf(ids[:c.cancelled]...))
		r.run(time.Minute)
		equal(t, "repeated", len(requests(r.seen[1:]).ids()), c.repeated)
		if c.repeated > 0 {
			equal(t, "under the same id", r.seen[1].webhookID == r.seen[0].webhookID, c.first.Kind == connector.Retry)
		}
		equal(t, "cancelled", r.route("r").Cancelled, int64(3-c.repeated))
	}
}

func TestRepeatsAreDroppedForAsLongAsTheyAreRemembered(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.remember.For, r.remember.Count = time.Hour, 10
	m := wire.Message{Route: "r", To: "x", ID: "same"}
	r.send(2, m)
	r.send(1, wire.Message{Route: "r", To: "y", ID: "same"})
	r.run(59 * time.Minute)
	r.sim.Crash()
	r.send(1, m)
	r.run(2 * time.Minute)
	equal(t, "within the hour", len(r.sentTo("x")), 1)
	equal(t, "to another recipient", len(r.sentTo("y")), 1)
	equal(t, "repeats", r.route("r").Repeats, 2)
	r.send(1, m)
	r.run(time.Second)
	r.send(10, plain)
	r.run(time.Second)
	r.send(1, m)
	r.run(time.Second)
	equal(t, "once forgotten by age, and then by count", len(r.sentTo("x")), 3)
	equal(t, "under a new id", r.sentTo("x")[0].webhookID == r.sentTo("x")[1].webhookID, false)
}

func TestDeadLettersStayUntilReplayedOrDropped(t *testing.T) {
	r := newRig(t, routeWith("ttl: 1h", "a"))
	r.answerIf(refused, func(q *request) bool { return q.at == 0 })
	ids := r.send(3, plain)
	r.send(1, wire.Message{Route: "r", Fault: "its template failed"})
	r.run(100 * 24 * time.Hour)
	r.sim.Crash()
	listed := 0
	r.shard.route("r").List(protocol.MessagesRequest{Dead: true}, func(*wire.MessageStatus, bodies.Ref) bool { listed++; return true })
	equal(t, "listed", listed, 4)
	r.send(1, wire.Message{Route: "r", ID: ids[0]})
	equal(t, "dropped", r.control(record.Control{Action: record.ControlDrop, Route: "r", Refs: []wire.Ref{{ID: ids[1]}}}).Affected, 1)
	equal(t, "replayed", r.control(record.Control{Action: record.ControlReplay, Route: "r", All: true}).Affected, 3)
	r.run(time.Second)
	s := r.route("r")
	equal(t, "delivered, dead, dropped, repeats", fmt.Sprint(s.Delivered, s.Dead, s.Dropped, s.Repeats), "3 0 1 1")
}

func TestAStuckRouteDoesNotPinTheLogs(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	r.remember.Count, r.sim.Shard.GarbageAllowance = 100, 64<<10
	stuck := r.send(10, wire.Message{Route: "missing"})
	for range 200 {
		r.send(50, wire.Message{Route: "r", Payload: fmt.Appendf(nil, "%q", strings.Repeat("x", 200))})
		r.run(time.Second)
	}
	input, _ := r.sim.Input.Extent(t.Context())
	own, _ := r.sim.Journal.Extent(t.Context())
	main, _ := r.sim.Upstream.Extent(t.Context())
	within(t, "bytes stored", input.Bytes+own.Bytes+main.Bytes, 1, 200<<10)
	r.sim.Crash()
	r.configure(strings.Replace(routeWith("", "a"), " r:", " missing:", 1))
	r.run(time.Second)
	equal(t, "the stuck messages", fmt.Sprint(r.where(func(q *request) bool { return q.route == "missing" }).ids()), fmt.Sprint(stuck))
}

func TestABadRecordIsSetAsideAndHarmsNoOther(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	var e record.Encoder
	e.End(e.Begin(record.KindBundle))
	(&record.Bundle{Route: "r", Members: []record.Member{{ID: "far", Body: record.Location{Seq: 1 << 40, Size: 50}}}}).Encode(&e)
	cancel := cancelOf(r.send(1, plain)...)
	cancel.Encode(&e)
	r.sim.Forward(r.sim.Upstream.Len(), e.Encoded())
	r.send(1, wire.Message{Route: "r", ID: "good"})
	r.run(0)
	equal(t, "set aside", r.sim.Quarantined, 1)
	equal(t, "sent", fmt.Sprint(requests(r.seen).ids()), "[good]")
}

func TestBundlesGrowOnlyWhenTheRouteIsBusy(t *testing.T) {
	for perSecond, want := range map[int][2]int{500: {1, 1}, 10_000: {5, 15}} {
		r := newRig(t, routeWith("bundle: {}", "a"))
		for i := range perSecond {
			r.send(1, to(fmt.Sprint(i%50)))
			r.run(time.Second / time.Duration(perSecond))
		}
		r.run(50 * time.Millisecond)
		equal(t, "delivered", r.route("r").Delivered, int64(perSecond))
		within(t, "mean bundle", perSecond/len(r.seen), want[0], want[1])
	}
}

func TestTheBundlersCutsAreKeptUnlessTheyHaveToWait(t *testing.T) {
	for connector, want := range map[string]string{"a": "A1 B1 C1 A2", "a, rate: 10/s": "A1 B1 C1 A2", "a, max_in_flight: 1": "A1 B1 C1 A2"} {
		r := newRig(t, routeWith("bundle: { flips: 2 }", connector))
		r.run(time.Second)
		r.accept(to("A"), to("B"), to("C"), to("A"), to("A"))
		r.run(time.Second)
		equal(t, connector, sizes(r.seen), want)
	}
	r := newRig(t, routeWith("bundle: { flips: 2 }", "a, rate: 10/s"))
	r.run(time.Second)
	r.accept(to("C"), to("A"), to("B"), to("A"), to("A"))
	r.run(time.Second)
	equal(t, "behind a rate", sizes(r.seen), "C1 A3 B1")
}

func sizes(qs requests) string {
	var all []string
	for _, q := range qs {
		all = append(all, fmt.Sprint(q.to, len(q.ids)))
	}
	return strings.Join(all, " ")
}

func TestABusyRouteCannotMakeAQuietOneForget(t *testing.T) {
	r := newRig(t, `routes: { r: { bundle: {}, connectors: [{ name: a, stdout: {} }] }, quiet: { connectors: [{ name: b, stdout: {} }] } }`)
	r.remember.Count = 1000
	once := wire.Message{Route: "quiet", ID: "once"}
	r.send(1, once)
	r.run(time.Minute)
	r.send(5000, plain)
	r.run(time.Minute)
	r.sim.Crash()
	r.send(1, once)
	r.run(time.Minute)
	equal(t, "requests of the quiet route", len(r.via("b")), 1)
	equal(t, "how far back it remembers", r.route("quiet").RemembersSince, r.start)
	equal(t, "how many the busy one can", r.route("r").RememberLimit, 999)
}
