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

// memoryBudget shares out bytes of memory. A slow client may keep its reservation only while no other request waits for
// one.
type memoryBudget struct {
	size int

	mu           sync.Mutex
	free         int
	reservations map[*reservation]struct{}
	released     chan struct{} // closed by the next release; nil if nobody waits
}

type reservation struct {
	budget *memoryBudget
	size   int
	abort  func()
	// waitingSince is when the client's current step began, in Unix nanoseconds; 0 while the server is the one working.
	waitingSince atomic.Int64
}

func newMemoryBudget(size int) *memoryBudget {
	return &memoryBudget{size: size, free: size, reservations: map[*reservation]struct{}{}}
}

// take waits for size bytes. abort makes their holder give up, and is never called after release.
func (b *memoryBudget) take(ctx context.Context, size int, abort func()) (*reservation, error) {
	h := &reservation{budget: b, size: size, abort: abort}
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

// try takes the bytes and returns nil, or aborts enough stalled clients to free them, and returns a channel to wait on.
func (b *memoryBudget) try(h *reservation) (released <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.size <= b.free {
		b.free -= h.size
		b.reservations[h] = struct{}{}
		return nil
	}
	lacking, stalled := h.size-b.free, time.Now().Add(-stalledAfter).UnixNano()
	for other := range b.reservations {
		if since := other.waitingSince.Load(); lacking > 0 && since != 0 && since < stalled {
			other.abort()
			lacking -= other.size
		}
	}
	if b.released == nil {
		b.released = make(chan struct{})
	}
	return b.released
}

func (h *reservation) release() {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.free += h.size
	delete(b.reservations, h)
	if b.released != nil {
		close(b.released)
		b.released = nil
	}
}
