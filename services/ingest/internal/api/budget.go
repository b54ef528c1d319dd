package api

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// While others wait for memory, a client that takes longer than stalledAfter over one step loses its own.
	stalledAfter = time.Second
	// A request that waits for memory is answered 503 once none has been released for budgetWait, or after longestWait.
	budgetWait  = 20 * time.Second
	longestWait = 2 * time.Minute
)

// budget shares out bytes of memory. Slow clients may hold them only for as long as nobody else wants them.
type budget struct {
	size int

	mu       sync.Mutex
	free     int
	holds    map[*hold]struct{}
	released chan struct{} // closed by the next release; nil if nobody waits
}

type hold struct {
	budget *budget
	size   int
	cutOff func()
	// waitingSince is when the client's current step began, in Unix nanoseconds; 0 while the time is ours.
	waitingSince atomic.Int64
}

func newBudget(size int) *budget { return &budget{size: size, free: size, holds: map[*hold]struct{}{}} }

// take waits for size bytes. cutOff, which is never called after release, makes their holder give up.
func (b *budget) take(ctx context.Context, size int, cutOff func()) (*hold, error) {
	h := &hold{budget: b, size: size, cutOff: cutOff}
	began := time.Now()
	for moved := began; ctx.Err() == nil && time.Since(moved) < budgetWait && time.Since(began) < longestWait; {
		released := b.try(h)
		if released == nil {
			return h, nil
		}
		select {
		case <-released:
			moved = time.Now()
		case <-ctx.Done():
		case <-time.After(stalledAfter / 4):
		}
	}
	return nil, problem.New(wire.CodeBusy, "too many large requests are in progress")
}

// try takes the bytes and returns nil, or cuts off enough stalled clients to free them.
func (b *budget) try(h *hold) (released <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.size <= b.free {
		b.free -= h.size
		b.holds[h] = struct{}{}
		return nil
	}
	lacking, stalled := h.size-b.free, time.Now().Add(-stalledAfter).UnixNano()
	for other := range b.holds {
		if since := other.waitingSince.Load(); lacking > 0 && since != 0 && since < stalled {
			other.cutOff()
			lacking -= other.size
		}
	}
	if b.released == nil {
		b.released = make(chan struct{})
	}
	return b.released
}

func (h *hold) release() {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.free += h.size
	delete(b.holds, h)
	if b.released != nil {
		close(b.released)
		b.released = nil
	}
}
