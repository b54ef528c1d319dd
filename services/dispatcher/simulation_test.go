package dispatcher

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// simulatedConfig is the config with its choices made by pick. The first of each has the loosest limits, which
// the checks hold every run to. Only a restless world picks any other, but for the ttl.
func simulatedConfig(ttl string, pick func(...string) string) string {
	const end = ", max_in_flight: 4, stdout: {} }"
	routes := []string{
		`plain: { on_end: idle, on_health: idle, retry: { delays: [100ms, 2s] }, destination_rate: ` + pick("8/s", "3/s") +
			pick("", ", ordered: true") + pick("", ", bundle: { max_messages: 4, wait: 1s }") + pick("", ", give_up_after: 2s") +
			`, connectors: [{ name: dear, rate: ` + pick("30/5s", "20/5s", "30/10s") + `, quota: [` + pick("100/m", "100/m, 2/s") + `], counts: cost` + end +
			pick(`, { name: fast, rate: `+pick("20/s", "10/s", "20/2s")+end, "") + `] }`,
		`bundled: { on_end: idle, history: { payloads: true }, ttl: ` + ttl + `, rate: ` + pick("12/2s", "6/2s") + `, retry: { delays: ` + pick("[100ms]", "[]") + ` }` +
			pick(", bundle: { max_messages: 5, wait: 50ms }", "") + pick("", ", give_up_after: 1s") + pick("", ", window: { calendar: late, except_priority: 1 }") +
			`, connectors: [{ name: first` + end + pick(", { name: spare, standby: true"+end, "") + `] }`,
		`ordered: { on_end: idle, ordered: true, retry: { delays: ` + pick("[300ms, 300ms]", "[]") + ` }` + pick(", bundle: { max_messages: 3 }", "") +
			pick("", ", give_up_after: 2s") + pick("", ", window: { calendar: late, except_priority: 2 }") +
			`, connectors: [{ name: left` + end + pick(", { name: right"+end, "") + `] }`,
		`idle: { connectors: [{ name: idle` + end + `] }`,
	}
	gone := pick("none", "none", "none", "plain", "bundled", "ordered")
	routes = slices.DeleteFunc(routes, func(route string) bool { return strings.HasPrefix(route, gone) })
	return `calendars: { late: { zone: UTC, hours: { mon: ["09:01-24:00"] } } }` + "\nroutes:\n  " + strings.Join(routes, "\n  ") + simulatedSubscribersConfig
}

func usual(choices ...string) string { return choices[0] }

const simulatedInFlight = 4

var simulatedRoutes = []string{"plain", "bundled", "ordered"}

// world is a run of random traffic, answers, orders, edits and crashes.
type world struct {
	*rig
	accepted  []wire.Message
	published []wire.Message  // those that were events
	cancelled map[string]bool // by id: an order may have selected it
	cut       map[string]bool // by id: it was in a request that failed before the wire
	replays   map[string]int  // by route
	crashes   int
	calm      bool
	// restless adds edits of every setting, removals of routes, slow replies and clean hand-overs.
	restless bool
}

func newWorld(t *testing.T, seed uint64, restless bool) *world {
	w := &world{rig: newSeededRig(t, seed, simulatedConfig("1h", usual)), cancelled: map[string]bool{}, cut: map[string]bool{}, replays: map[string]int{}, restless: restless}
	w.sim.Shard.GarbageAllowance, w.answer, w.strict = 0, w.randomAnswer, true
	return w
}

func TestSimulationKeepsThePromises(t *testing.T) {
	journaltest.Seeds(t, 30, func(t *testing.T, seed uint64) {
		w := newWorld(t, seed, seed%2 == 0)
		w.play()
		w.checkCopies()
		w.checkEnds()
		w.sim.Crash()
		w.run(0)
		w.checkEnds()
		w.checkRates()
		w.checkRepeats()
		w.checkAttempts()
		w.checkOrder()
		w.checkEndings()
	})
}

// With so short a memory a repeat is a new message, so there is less to hold the run to.
func TestSimulationWithAShortMemoryLeavesNothingBehind(t *testing.T) {
	journaltest.Seeds(t, 8, func(t *testing.T, seed uint64) {
		w := newWorld(t, seed, true)
		w.remember.For, w.remember.Count = 3*time.Second, int(seed%8)
		w.play()
		for _, route := range simulatedRoutes {
			equal(w, route+": waiting", w.route(route).Waiting, 0)
			w.order(record.Control{Action: record.ControlDrop, Route: route, All: true})
		}
		w.configure("routes: { idle: { connectors: [{ name: idle, stdout: {} }] } }")
		w.run(time.Hour)
		equal(w, "bytes held", w.shard.journal.Upstream.Live()+w.shard.journal.Input.Live()+w.shard.journal.Own.Live(), 0)
		w.checkRates()
	})
}

// play runs the events, and then lets everything end.
func (w *world) play() {
	w.sim.Tick()
	for range 4000 {
		w.event()
	}
	w.calm = true
	if w.restless {
		w.configure(simulatedConfig("1h", usual))
	}
	for _, route := range simulatedRoutes {
		w.order(record.Control{Action: record.ControlResume, Route: route})
	}
	w.run(time.Minute) // for the last answers
	for _, route := range simulatedRoutes {
		w.order(record.Control{Action: record.ControlEnable, Route: route})
	}
	for _, c := range simulatedSubscribers {
		w.order(record.Control{Action: record.ControlEnable, Route: c.Route})
	}
	w.run(30 * time.Minute)
}

func (w *world) edit() {
	pick := usual
	if w.restless {
		pick = func(choices ...string) string { return choices[w.sim.Rand.IntN(len(choices))] }
	}
	w.configure(simulatedConfig([]string{"1h", "2h"}[w.sim.Rand.IntN(2)], pick))
}

func (w *world) randomAnswer(q *request) reply {
	rand, a := w.sim.Rand, delivered
	switch n := rand.IntN(40); {
	case w.calm:
	case n < 5, q.at/(4*time.Second)%3 == 1 && (q.connector == "first" || q.connector == "fast" || w.restless):
		a = failing
	case n == 5:
		a = refused
	case n == 6:
		a = throttled(200 * time.Millisecond)
	case n == 7 && len(q.ids) > 1:
		a = reply{Outcome: connector.Outcome{Kind: connector.Oversize, Fits: 1}, unsent: true}
	case n == 8:
		a = unreachable
	case n == 9:
		a = ofRecipient(throttled(time.Duration(rand.IntN(2)) * 300 * time.Millisecond))
	case n == 10 && rand.IntN(2) == 0:
		a = outcome([]connector.Kind{connector.Fault, connector.Fault, connector.Again, connector.Disable}[rand.IntN(4)], 401)
	case slices.ContainsFunc(q.ids, func(id string) bool { return strings.HasSuffix(id, "7") }), q.to == "2" && q.at/(5*time.Second)%2 == 1:
		a = failing
	}
	for _, id := range q.ids {
		w.cut[id] = w.cut[id] || a.unsent
	}
	a.dial, a.after = time.Duration(rand.IntN(30))*time.Millisecond, time.Duration(rand.IntN(100))*time.Millisecond
	if w.restless && rand.IntN(30) == 0 {
		a.after *= 9
	}
	return a
}

func (w *world) event() {
	rand := w.sim.Rand
	route := simulatedRoutes[rand.IntN(len(simulatedRoutes))]
	switch n := rand.IntN(1000); {
	case n < 40:
		w.acceptSome(route)
	case n < 44 && len(w.accepted) > 0:
		w.send(1, w.accepted[rand.IntN(len(w.accepted))])
	case n < 52 && len(w.accepted) > 0:
		m := w.accepted[max(len(w.accepted)-1-rand.IntN(20), 0)]
		w.cancelled[m.ID] = true
		w.order(record.Control{Action: record.ControlCancel, Route: m.Route, Refs: []wire.Ref{{To: m.To, ID: m.ID}}})
	case n < 54:
		for _, m := range w.accepted {
			w.cancelled[m.ID] = w.cancelled[m.ID] || m.Route == route && m.Tag != ""
		}
		w.order(record.Control{Action: record.ControlCancel, Route: route, Tag: "tagged"})
	case n < 60:
		w.order(record.Control{Action: []record.ControlAction{record.ControlPause, record.ControlResume, record.ControlResume}[n%3], Route: route})
	case n < 63 && route != "ordered":
		w.replays[route] += 1 - n%2
		w.order(record.Control{Action: []record.ControlAction{record.ControlReplay, record.ControlDrop}[n%2], Route: route, All: true})
	case n == 63, w.restless && n >= 994:
		w.edit()
	case w.restless && n == 993:
		equal(w, "drained in time", w.handOver(), true)
	case n >= 980 && n < 993:
		w.order(record.Control{Action: []record.ControlAction{record.ControlRetry, record.ControlEnable, record.ControlEnable}[n%3], Route: route, All: true})
	case n < 67:
		w.crashes++
		w.sim.Crash()
	case n < 75:
		w.reports.crashAfter = rand.IntN(6)
		w.reports.catchUp()
		w.reports.crashAfter = 0
	case n < 250:
		w.sim.Now = w.sim.Now.Add(time.Duration(rand.IntN(60)) * time.Millisecond)
	case n < 500:
		w.fly()
	default:
		w.sim.Step()
	}
}

func (w *world) acceptSome(route string) {
	rand := w.sim.Rand
	m := wire.Message{Route: route, To: fmt.Sprint(rand.IntN(3)), Priority: 1 + rand.IntN(4), Cost: int64(1 + rand.IntN(3))}
	switch soon := w.sim.Now.Add(time.Duration(1+rand.IntN(3000)) * time.Millisecond); rand.IntN(8) {
	case 0:
		m.SendAt = soon
	case 1:
		m.ExpiresAt = soon
	case 2:
		m.Tag = "tagged"
	}
	if rand.IntN(3) == 0 {
		w.publishSome(m)
		return
	}
	for _, m.ID = range w.send(1+rand.IntN(4), m) {
		w.accepted = append(w.accepted, m)
	}
}

// checkEnds holds promise 1: each message has ended for a reason, and the counts add up.
func (w *world) checkEnds() {
	states := map[string]int64{}
	for _, m := range w.accepted {
		state, requests := w.message(m.Route, m.To, m.ID).State, w.holding(m.ID)
		states[m.Route+string(state)]++
		took := slices.ContainsFunc(requests, func(q *request) bool { return q.outcome == connector.Delivered })
		switch {
		case state == wire.MessageWaiting, state == wire.MessageDelivered && !took,
			state == wire.MessageCancelled && !w.cancelled[m.ID], state == wire.MessageExpired && m.ExpiresAt.IsZero():
			w.Fatalf("%+v is %s after %d requests", m, state, len(requests))
		case len(requests) > 0 && w.start.Add(requests[0].at).Before(m.SendAt):
			w.Fatalf("%s left before its send_at", m.ID)
		}
	}
	for _, route := range simulatedRoutes {
		s := w.route(route)
		equal(w, route+": waiting, delayed, delivered, dead, expired, cancelled",
			fmt.Sprint(s.Waiting, s.Delayed, s.Delivered, s.Dead+s.Dropped, s.Expired, s.Cancelled),
			fmt.Sprint(0, 0, states[route+"delivered"], states[route+"dead"], states[route+"expired"], states[route+"cancelled"]))
	}
}

// checkRates holds promise 2.
func (w *world) checkRates() {
	within(w, "fast", w.via("fast").fullest(time.Second, count), 0, 20)
	within(w, "dear", w.via("dear").fullest(5*time.Second, cost), 0, 30)
	within(w, "dear's quota", w.via("dear").fullest(time.Minute, cost), 0, 100)
	within(w, "the bundled route", w.where(func(q *request) bool { return q.route == "bundled" }).fullest(2*time.Second, count), 0, 12)
	for to := range 3 {
		within(w, "a destination", w.where(func(q *request) bool { return q.route == "plain" && q.to == fmt.Sprint(to) }).fullest(time.Second, count), 0, 8)
	}
}

// checkRepeats holds promise 5.
func (w *world) checkRepeats() {
	members, took := map[string]string{}, map[string]bool{}
	lost := map[string]int{} // by connector: requests that it delivered, and that were then sent again
	last := map[string]*request{}
	for _, q := range w.seen {
		ids := strings.Join(q.ids, " ")
		if before, ok := members[q.webhookID]; ok && before != ids {
			w.Fatalf("%s was %s, and then %s", q.webhookID, before, ids)
		}
		members[q.webhookID] = ids
		if before := last[q.webhookID]; before != nil && before.outcome == connector.Delivered {
			lost[before.connector]++
		}
		last[q.webhookID] = q
		for _, id := range q.ids {
			// Only a bundle that was split, or a message whose route's bundle was edited, may come again under another id.
			split := slices.ContainsFunc(w.holding(id), func(q *request) bool { return q.outcome != connector.Delivered }) || w.cut[id]
			if before := w.holding(id)[0]; took[id] && before.webhookID != q.webhookID && !split && !w.restless {
				w.Fatalf("%s was delivered as %s, and came again as %s", id, before.webhookID, q.webhookID)
			}
			took[id] = took[id] || q.outcome == connector.Delivered
		}
	}
	for name, n := range lost {
		within(w, "repeats by "+name, n, 0, w.crashes*simulatedInFlight)
	}
}

// checkAttempts holds the rest of promise 5: failures follow the schedule, and dead is final. What is not in
// history was in flight at a crash.
func (w *world) checkAttempts() {
	failures, deaths, written := map[string]int{}, map[string]int{}, 0
	routeOf := map[string]string{}
	for _, m := range w.accepted {
		routeOf[m.ID] = m.Route
	}
	for _, q := range w.ownEntries() {
		if q.Connector == "" {
			continue
		}
		if q.DurationMS != nil {
			written++
		}
		for _, id := range q.IDs {
			const attempts, halvings = 3, 3
			lives := 1 + w.replays[routeOf[id]]
			if q.DurationMS != nil && (q.Status == failing.Status || q.Status == refused.Status) {
				failures[id]++
			}
			if failures[id] > lives*(attempts+halvings) || deaths[id] >= lives {
				w.Fatalf("%s has %d lives, and was sent after %d failures and %d deaths", id, lives, failures[id]-1, deaths[id])
			}
			if q.Outcome == wire.OutcomeDead {
				deaths[id]++
			}
		}
	}
	within(w, "requests that are not in history", len(w.seen)-written, 0, w.crashes*6*simulatedInFlight)
}

// checkEndings holds that each ending is in history and is told to on_end, exactly once.
func (w *world) checkEndings() {
	kept, told := map[string][]wire.MessageState{}, map[string][]wire.MessageState{}
	for _, e := range w.ownEntries() {
		for _, id := range e.IDs {
			if state, ended := e.Outcome.Ending(); ended {
				kept[id] = append(kept[id], state)
			}
		}
	}
	for _, e := range w.endings() {
		told[e.ID] = append(told[e.ID], e.State)
	}
	for _, m := range w.accepted {
		states := told[m.ID]
		if len(states) == 0 || !slices.Equal(states, kept[m.ID]) || len(states) > 1+w.replays[m.Route] ||
			slices.ContainsFunc(states[:len(states)-1], func(s wire.MessageState) bool { return s != wire.MessageDead }) ||
			states[len(states)-1] != w.message(m.Route, m.To, m.ID).State {
			w.Fatalf("%s is %s; history has %v, and on_end was told %v", m.ID, w.message(m.Route, m.To, m.ID).State, kept[m.ID], states)
		}
	}
}

// checkOrder holds that, under order, no message is first delivered after a later one. A scheduled one has no fixed place.
func (w *world) checkOrder() {
	for to := range 3 {
		var want, got []string
		for _, q := range w.where(func(q *request) bool {
			return q.route == "ordered" && q.to == fmt.Sprint(to) && q.outcome == connector.Delivered
		}) {
			got = append(got, slices.DeleteFunc(slices.Clone(q.ids), func(id string) bool { return slices.Contains(got, id) })...)
		}
		for _, m := range w.accepted {
			if i := slices.Index(got, m.ID); i >= 0 && !m.SendAt.IsZero() {
				got = slices.Delete(got, i, i+1)
			} else if i >= 0 {
				want = append(want, m.ID)
			}
		}
		equal(w, "order", fmt.Sprint(got), fmt.Sprint(want))
	}
}
