package delayq

import (
	"context"
	"sync"
	"time"
)

// stepped is how far the wall clock must move against the monotonic one to
// count as a step or a suspend, and not as noise in reading the two.
const stepped = 10 * time.Millisecond

// waiter is the blocking part of Queue and Pool: a lock, a timeline on the
// monotonic clock, and a line of takers of which only the first watches a timer.
type waiter struct {
	epoch time.Time
	first chan struct{} // full while a taker is first in line
	wake  chan struct{} // tells that taker to look again
	timer *time.Timer   // belongs to that taker

	mu sync.Mutex
	// Guarded by mu, like the state of the Queue or Pool.
	asleep bool
	wakeAt Instant       // when the sleeping taker will wake by itself
	skew   time.Duration // how far the wall clock has stepped since epoch
}

func (w *waiter) init() {
	w.epoch = time.Now()
	w.first = make(chan struct{}, 1)
	w.wake = make(chan struct{}, 1)
}

func (w *waiter) now() Instant { return Instant(time.Since(w.epoch)) }

// instant places t on the timeline. The caller holds mu.
func (w *waiter) instant(t time.Time) Instant {
	at := Instant(t.Sub(w.epoch))
	if t != t.Round(0) { // == compares the monotonic reading, which Round strips
		return at
	}
	now := time.Now()
	if skew := now.Round(0).Sub(w.epoch) - now.Sub(w.epoch); (skew - w.skew).Abs() > stepped {
		w.skew = skew
	}
	return at.Add(-w.skew)
}

// notify wakes the sleeping taker if next is before wakeAt. The caller holds mu.
func (w *waiter) notify(next Instant) {
	if w.asleep && next < w.wakeAt {
		w.asleep = false
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

// await joins the line, and once first calls try, under mu, until it succeeds.
// A try that fails returns when another would be worth making.
func (w *waiter) await(ctx context.Context, try func(now Instant) (next Instant, ok bool)) error {
	select {
	case w.first <- struct{}{}:
		defer func() { <-w.first }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for ctx.Err() == nil {
		w.mu.Lock()
		next, ok := try(w.now())
		w.asleep, w.wakeAt = !ok, next
		w.mu.Unlock()
		if ok {
			return nil
		}
		w.sleep(ctx, next)
	}
	return ctx.Err()
}

func (w *waiter) sleep(ctx context.Context, until Instant) {
	var timeout <-chan time.Time
	if until != Never {
		if d := until.Sub(w.now()); w.timer == nil {
			w.timer = time.NewTimer(d)
		} else {
			w.timer.Reset(d)
		}
		defer w.timer.Stop()
		timeout = w.timer.C
	}
	select {
	case <-timeout:
	case <-w.wake:
	case <-ctx.Done():
	}
}
