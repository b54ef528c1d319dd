package dispatcher

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// publish plays ingest and the bundler for one event.
func (r *rig) publish(m wire.Message, copies ...record.Copy) {
	var main, forwarded record.Encoder
	m.Route, m.Topic, m.AcceptedAt = "", "news", r.sim.Now
	if m.Payload == nil {
		m.Payload = []byte(`"hello"`)
	}
	ev := record.TopicEvent{Message: m, Copies: copies}
	ev.Encode(&main)
	for _, c := range copies {
		member := ev.MemberOf(c, record.Location{Seq: r.sim.Upstream.Len() + 1, Size: main.Len()})
		(&record.Bundle{Route: c.Route, To: m.To, Members: []record.Member{member}}).Encode(&forwarded)
	}
	r.sim.Forward(r.sim.AcceptUpstream(main.Encoded()), forwarded.Encoded())
}

// subscriberRoutes returns the config of the routes sub0, sub1 and so on, and a copy for each.
func subscriberRoutes(n int, settings string) (yaml string, copies []record.Copy) {
	for i := range n {
		copies = append(copies, record.Copy{Route: fmt.Sprint("sub", i)})
		yaml += fmt.Sprintf("\n  sub%d: { %s subscribe: { topics: [news] }, connectors: [{ name: sub, max_in_flight: 4, stdout: {} }] }", i, settings)
	}
	return yaml, copies
}

func TestASharedBodyIsCountedOnceAndMovedOnce(t *testing.T) {
	yaml, copies := subscriberRoutes(20, "")
	r := newRig(t, "routes:"+yaml)
	r.sim.Shard.GarbageAllowance = 0
	for _, c := range copies[:10] {
		r.control(record.Control{Action: record.ControlPause, Route: c.Route})
	}
	payload := []byte(`"` + strings.Repeat("x", 100_000) + `"`)
	r.publish(wire.Message{ID: "shared", Payload: payload}, copies...)
	r.run(time.Second)
	counted := func() {
		usage := r.usage()
		within(t, "the store's bytes", usage.Bytes, 100_000, 110_000)
		within(t, "a holder's share", usage.Routes["sub0"], 100_000, 110_000)
	}
	counted()
	within(t, "bytes held of main", r.shard.journal.Upstream.Live(), 100_000, 101_000)

	r.send(3, wire.Message{Route: "sub19", Payload: bytes.ToUpper(payload)}) // which leaves garbage behind it
	r.run(time.Second)
	equal(t, "bytes held of main", r.shard.journal.Upstream.Live(), 0)
	equal(t, "times that it was moved", bytes.Count(slices.Concat(r.sim.Journal.History()...), payload), 1)
	r.sim.Crash()
	r.run(time.Second)
	counted()

	for _, c := range copies[:10] {
		r.control(record.Control{Action: record.ControlResume, Route: c.Route})
	}
	r.run(time.Second)
	equal(t, "copies sent", len(r.holding("shared")), 20)
	equal(t, "the store's bytes", r.usage().Bytes, 0)
}

func TestASkippedCopyIsLoggedAndIsFilledInWhenTheEventComesAgain(t *testing.T) {
	yaml, copies := subscriberRoutes(2, "")
	r := newRig(t, "routes:"+yaml)
	r.publish(wire.Message{ID: "e"}, copies[0], record.Copy{Route: "sub1", Skipped: true})
	r.run(time.Second)
	r.publish(wire.Message{ID: "e"}, record.Copy{Route: "sub0", Skipped: true}, copies[1]) // sub0 misses nothing by that
	r.run(time.Second)
	var got []string
	for _, e := range r.entries(wire.HistoryFilter{ID: "e"}) {
		got = append(got, e.Route+" "+string(e.Outcome))
	}
	slices.Sort(got)
	equal(t, "history", fmt.Sprint(got), "[sub0 delivered sub1 delivered sub1 skipped]")
}

func TestDeadLettersAreDroppedAfterKeepDead(t *testing.T) {
	const day = 24 * time.Hour
	yaml, _ := subscriberRoutes(1, "")
	r := newRig(t, "routes:"+yaml+`
  brief: { keep_dead: 1h, connectors: [{ name: a, stdout: {} }] }
  plain: { connectors: [{ name: a, stdout: {} }] }`)
	r.strict = true
	dead := func() string { return fmt.Sprint(r.route("brief").Dead, r.route("sub0").Dead, r.route("plain").Dead) }
	for _, route := range []string{"brief", "sub0", "plain"} {
		r.send(1, wire.Message{Route: route, Fault: "bad"})
	}
	r.run(30 * time.Minute)
	r.send(stepsWorth, wire.Message{Route: "brief", Fault: "bad"})
	r.run(29 * time.Minute)
	equal(t, "before the hour", dead(), fmt.Sprint(1+stepsWorth, 1, 1))
	r.sim.Crash()
	r.run(2 * time.Minute)
	equal(t, "after the hour", dead(), fmt.Sprint(stepsWorth, 1, 1))
	r.run(30 * time.Minute)
	equal(t, "after the rest's hour", dead(), "0 1 1")
	r.run(29 * day)
	equal(t, "after 29 days", dead(), "0 1 1")
	r.run(day)
	equal(t, "after 30 days", dead(), "0 0 1")
}

// stepsWorth is more messages than one step of a job looks at.
const stepsWorth = 2500

// simulatedSubscribers get a copy of some of a world's messages, and so share their bodies.
var simulatedSubscribersConfig, simulatedSubscribers = subscriberRoutes(2, "keep_dead: 3s, retry: { delays: [1s] }, history: { payloads: true },")

// publishSome has a message accepted as an event, of which the subscribers get copies too.
func (w *world) publishSome(m wire.Message) {
	w.nextID++
	m.ID = fmt.Sprint("m", w.nextID)
	copies := append([]record.Copy{{Route: m.Route}}, simulatedSubscribers...)
	w.sim.Rand.Shuffle(len(copies), func(i, j int) { copies[i], copies[j] = copies[j], copies[i] })
	w.publish(m, copies...)
	w.accepted, w.published = append(w.accepted, m), append(w.published, m)
}

func isSubscriber(route string) bool { return strings.HasPrefix(route, "sub") }

// checkCopies holds promise 1 for the subscribers' copies, and then sets their requests aside, as the other checks go by ids.
func (w *world) checkCopies() {
	for _, c := range simulatedSubscribers {
		for _, m := range w.published {
			took := slices.ContainsFunc(w.holding(m.ID), func(q *request) bool { return q.route == c.Route && q.outcome == connector.Delivered })
			if state := w.message(c.Route, m.To, m.ID).State; state == wire.MessageWaiting || state == wire.MessageDelivered && !took {
				w.Fatalf("%s is %s on %s", m.ID, state, c.Route)
			}
		}
		s := w.route(c.Route)
		equal(w, c.Route+": waiting, dead, and ended", fmt.Sprint(s.Waiting, s.Dead, s.Delivered+s.Dropped+s.Expired), fmt.Sprint(0, 0, len(w.published)))
	}
	w.seen = w.where(func(q *request) bool { return !isSubscriber(q.route) })
}

// ownEntries is history, less that of the subscribers.
func (w *world) ownEntries() []wire.HistoryEntry {
	return slices.DeleteFunc(w.entries(wire.HistoryFilter{}), func(e wire.HistoryEntry) bool { return isSubscriber(e.Route) })
}
