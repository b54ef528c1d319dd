package bundler

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

// maxAge is the longest that a bundle stays open.
const maxAge = 10 * time.Millisecond

// reason is why a bundle closed.
type reason int

const (
	closedFull  reason = iota // it reached its own size limit, or the commit reached its
	closedFlips               // its countdown ran out
	closedDry                 // no message may follow for now: main ran dry, or a control, a marker or a stop came
	closedAge                 // it was open for maxAge
	reasons
)

func (r reason) String() string { return [reasons]string{"full", "flips", "dry", "age"}[r] }

// message is one record of the main queue.
type message struct {
	destination destination
	rule        rule
	rec         record.Record
	origin      journal.Cursor
}

// runner sorts the main queue into bundles, and decides when each is ready. It does no I/O and
// reads no clock.
type runner struct {
	queues
	ring     ring
	runs     runs
	position uint64 // of the last message, from 1

	// open is in order of opening. Each has had one of the last maxFlips+1 messages, which bounds them.
	open []*bundle
	// ready is in order of closing, which keeps each destination's messages in order.
	ready  []*bundle
	closed [reasons]int
}

func newRunner() *runner {
	return &runner{queues: queues{filling: map[destination]*bundle{}}, ring: newRing(), runs: newRuns()}
}

// add takes the next message of the main queue.
func (r *runner) add(now time.Time, m *message) {
	r.position++
	flips := m.rule.flips
	if flips == 0 && m.rule.maxMessages > 1 {
		flips = r.runs.extend(m.destination)
	} else {
		r.runs.end()
	}

	// Even a route that does not bundle is looked up: it may have until a moment ago.
	b := r.filling[m.destination]
	if b != nil && !b.hasRoom(len(m.rec), m.rule) {
		r.finish(b)
		b = nil
	}
	if b != nil {
		r.push(b, m.rec)
		if !b.hasRoom(1, m.rule) {
			r.finish(b)
		}
	} else {
		b = r.begin(now, m)
	}
	if b.open {
		r.ring.reset(b, r.position, flips)
	}
	for _, due := range r.ring.expire(r.position) {
		r.close(due, closedFlips)
	}
}

// begin makes m the first message of a bundle.
func (r *runner) begin(now time.Time, m *message) *bundle {
	b := r.newBundle()
	r.push(b, m.rec)
	if !b.hasRoom(1, m.rule) {
		r.ready = append(r.ready, b)
		r.closed[closedFull]++
		return b
	}
	b.destination, b.open, b.first, b.origin, b.opened = m.destination, true, r.position, m.origin, now
	r.filling[m.destination] = b
	r.open = append(r.open, b)
	return b
}

// finish stops a full bundle from filling.
func (r *runner) finish(b *bundle) {
	delete(r.filling, b.destination)
	r.close(b, closedFull)
}

// close makes b ready, if it is still open.
func (r *runner) close(b *bundle, why reason) {
	if !b.open {
		return
	}
	b.open = false
	i := slices.Index(r.open, b)
	r.open = slices.Delete(r.open, i, i+1)
	r.ready = append(r.ready, b)
	r.closed[why]++
}

func (r *runner) closeAll(why reason) {
	for len(r.open) > 0 {
		r.close(r.open[0], why)
	}
}

// closeOld closes the bundles that have reached maxAge, and returns when the next will, or the zero time.
func (r *runner) closeOld(now time.Time) time.Time {
	for len(r.open) > 0 {
		if deadline := r.open[0].opened.Add(maxAge); now.Before(deadline) {
			return deadline
		}
		r.close(r.open[0], closedAge)
	}
	return time.Time{}
}

// writeReady encodes the ready bundles and lets go of them.
func (r *runner) writeReady(e *record.Encoder) {
	for _, b := range r.ready {
		r.write(b, e)
	}
	r.ready = r.ready[:0]
}
