package dispatcher

import (
	"fmt"
	"hash/fnv"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// These simulations keep the traffic steady, so that they can hold the route to its speed. The seed draws how the receiver fails.

// receiver fails some messages, some recipients, and everything for a time.
type receiver struct {
	seed  uint64
	reply time.Duration
	// These are out of 100.
	badMessages, badRecipients uint32
	toMessage, toRecipient     reply
	downFrom, downUntil        time.Duration
	whileDown                  reply
}

func oneOf[T any](r *rig, choices ...T) T { return choices[r.sim.Rand.IntN(len(choices))] }

func (v *receiver) draws(name string, outOf100 uint32) bool {
	h := fnv.New32a()
	fmt.Fprint(h, v.seed, name, v.seed)
	return h.Sum32()>>8%100 < outOf100
}

func (v *receiver) answer(q *request) reply {
	a := delivered
	switch {
	case q.at >= v.downFrom && q.at < v.downUntil:
		a = v.whileDown
	case q.to != "" && v.draws(q.to, v.badRecipients):
		a = v.toRecipient
	case v.draws(q.ids[0], v.badMessages):
		a = v.toMessage
	}
	return a.taking(max(a.after, v.reply))
}

// checkSchedule holds promise 5 exactly, for a run with no crash and no bundle.
func (r *rig) checkSchedule(delays ...time.Duration) {
	last, spent := map[string]*request{}, map[string]int{}
	for _, q := range r.seen {
		id := q.ids[0]
		switch before := last[id]; {
		case before == nil || before.outcome == connector.Throttled || before.outcome == connector.Fault:
		case before.outcome != connector.Retry || spent[id] > len(delays):
			r.Fatalf("%s was sent again at %v, after %v and %d attempts", id, q.at, before.outcome, spent[id])
		case q.at < before.answered+delays[spent[id]-1]:
			r.Fatalf("%s failed at %v, and attempt %d came at %v", id, before.answered, spent[id]+1, q.at)
		}
		last[id] = q
		if q.outcome == connector.Retry {
			spent[id]++
		}
	}
}

// Promises 3 and 5.
func TestSimulationUsesTheRateWhateverFails(t *testing.T) {
	journaltest.Seeds(t, 12, func(t *testing.T, seed uint64) {
		r := newSeededRig(t, seed, "routes: {}")
		rate, recipients := oneOf(r, 20, 50), oneOf(r, 0, 1, 200)
		r.configure(routeWith("retry: { delays: [2s, 10s] }", fmt.Sprintf("a, rate: %d/s", rate)))
		v := &receiver{
			seed: seed, reply: oneOf(r, time.Millisecond, 30*time.Millisecond, 2*time.Second),
			badMessages: oneOf[uint32](r, 0, 10, 30, 50), toMessage: oneOf(r, failing, refused),
			downFrom: 2 * time.Second, downUntil: oneOf(r, 0, 10*time.Second), whileDown: oneOf(r, failing, unreachable),
		}
		if recipients > 1 {
			v.badRecipients, v.toRecipient = oneOf[uint32](r, 0, 10), oneOf(r, failing, hanging, ofRecipient(throttled(30*time.Second)))
		}
		r.answer = v.answer
		for i := range 50 * rate {
			r.accept(to([]string{"", fmt.Sprint(i % max(recipients, 1))}[min(recipients, 1)]))
		}
		r.run(90 * time.Second)
		// Bad messages among the probes put off the end of an outage, by a reply and a pause each.
		since := requests(r.seen).between(v.downUntil, time.Hour)
		probes := slices.IndexFunc(since, func(q *request) bool { return q.outcome == connector.Delivered })
		within(t, "failed probes once it was up", probes, 0, 15)
		from := min(since[probes].answered+5*time.Second, time.Minute)
		within(t, "requests in 30 s after that", len(since.between(from, from+30*time.Second)), 30*rate*95/100, 30*rate)
		r.checkSchedule(2*time.Second, 10*time.Second)
		if t.Failed() {
			t.Logf("%d/s to %d recipients, of %+v", rate, recipients, v)
		}
	})
}

// Promises 4 and 5.
func TestSimulationKeepsNobodyWaitingBehindAnother(t *testing.T) {
	journaltest.Seeds(t, 12, func(t *testing.T, seed uint64) {
		r := newSeededRig(t, seed, "routes: {}")
		settings, limit := oneOf(r, "", ", ordered: true"), oneOf(r, "", ", rate: 500/s")
		r.configure(routeWith("retry: { delays: [2s, 10s] }"+settings, "a"+limit))
		v := &receiver{
			seed: seed, reply: oneOf(r, time.Millisecond, 30*time.Millisecond), badRecipients: oneOf[uint32](r, 2, 10, 30),
			toRecipient: oneOf(r, failing, refused, hanging, ofRecipient(throttled(20*time.Second))),
		}
		r.answer = v.answer
		var good []wire.Message
		for i := range 100 {
			if m := to(fmt.Sprint(i)); v.draws(m.To, v.badRecipients) {
				r.send(oneOf(r, 1, 30), m)
			} else {
				good = append(good, m)
			}
		}
		next := func(i int) wire.Message { return good[i%len(good)] }
		if v.toRecipient.Kind == connector.Throttled {
			// Each five in a row that are throttled for the first time look like a limit of the account's, and cost a second.
			for i := range 200 {
				r.send(1, next(i))
				r.run(50 * time.Millisecond)
			}
		}
		waits := r.waits(40*time.Second, 50*time.Millisecond, next)
		if len(waits) != 800 {
			t.Fatalf("%d good messages were delivered, with %q, %q, of %+v", len(waits), settings, limit, v)
		}
		within(t, "their median wait", waits[400], 0, 10*time.Millisecond)
		within(t, "their longest", slices.Max(waits), 0, 1200*time.Millisecond)
		r.checkSchedule(2*time.Second, 10*time.Second)
		if t.Failed() {
			t.Logf("%q, %q, of %+v", settings, limit, v)
		}
	})
}
