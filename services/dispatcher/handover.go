package dispatcher

import (
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/pkg/delayq"
)

const (
	// quickReply is how long a hand-over waits for the requests in flight before it takes their routes for slow.
	quickReply = 250 * time.Millisecond
	// interruptAfter is how far into a hand-over a request may still be out. It leaves the time to commit its outcome.
	interruptAfter = journal.DrainTimeout - time.Second
	// stagingDeadline is how far into a hand-over a request may still be staged.
	stagingDeadline = interruptAfter - 4*quickReply
)

// handOver stops a shard so that no request is left without an outcome. All routes halt. If a request is still out
// after quickReply, the routes whose replies are quick go on until the slow ones have theirs, and halt again.
type handOver struct {
	// interrupt ends the requests that are out, as if they had timed out. The next owner would otherwise repeat them
	// at once, whatever their retry schedule and outcome rules say.
	interrupt func()

	routes        *routeSet // nil until it has begun
	halted        bool
	resumeAt      delayq.Instant
	deadline      delayq.Instant // of staging
	interruptAt   delayq.Instant
	awaitedRoutes []*tracked // those that may have a request out
}

func (h *handOver) begin(now delayq.Instant, routes *routeSet) {
	if h.routes == nil {
		h.routes, h.deadline, h.interruptAt = routes, now.Add(stagingDeadline), now.Add(interruptAfter)
		h.halt(now)
	}
}

func (h *handOver) halt(now delayq.Instant) {
	h.halted, h.resumeAt, h.awaitedRoutes = true, now.Add(quickReply), h.routes.sorted()
	for _, t := range h.awaitedRoutes {
		h.routes.touch(t).RevokeAll()
	}
}

// awaiting reports whether a request is out on a route that is waited for.
func (h *handOver) awaiting() bool {
	for len(h.awaitedRoutes) > 0 && (h.awaitedRoutes[0].Route == nil || h.awaitedRoutes[0].Outstanding() == 0) {
		h.awaitedRoutes = h.awaitedRoutes[1:]
	}
	return len(h.awaitedRoutes) > 0
}

// done reports whether the shard may be handed over. Attempts that were revoked may have yet to finish, but can never be written.
func (h *handOver) done() bool { return h.halted && !h.awaiting() }

// step halts, resumes or interrupts, and returns when it may next have to.
func (h *handOver) step(now delayq.Instant) delayq.Instant {
	if h.routes == nil {
		return delayq.Never
	}
	if !h.halted {
		if h.awaiting() && now < h.deadline {
			return h.deadline
		}
		h.halt(now)
	}
	switch {
	case h.done():
		return delayq.Never
	case now >= h.interruptAt:
		h.interrupt()
		return delayq.Never
	case now >= h.deadline:
		return h.interruptAt
	case now < h.resumeAt:
		return h.resumeAt
	}
	h.halted, h.awaitedRoutes = false, nil
	for _, t := range h.routes.sorted() {
		if t.Outstanding() > 0 {
			h.awaitedRoutes = append(h.awaitedRoutes, t)
		}
		t.slow = t.slow || t.Outstanding() > 0 || t.LastReply() > quickReply
	}
	return h.deadline
}
