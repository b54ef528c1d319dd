// Package lease spreads a service's shards evenly over its replicas, and says whether one may act on a
// shard right now. It touches one key of a KV bucket for each service, and runs on real time.
package lease

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Timing holds the durations of the protocol. All replicas must agree on them.
type Timing struct {
	// Renew is the time between renewals.
	Renew time.Duration
	// Term is how long a lease lasts, from when its renewal was sent.
	Term time.Duration
}

// DefaultTiming has a dead replica's shards taken over within about six seconds.
func DefaultTiming() Timing { return Timing{Renew: time.Second, Term: 4 * time.Second} }

// evictAfter is how long a replica must be seen not to renew. It leaves room for clocks that run apart.
func (t Timing) evictAfter() time.Duration { return t.Term + t.Term/16 }

// overdueAfter is how long a replica must be seen not to renew before it has missed a renewal.
func (t Timing) overdueAfter() time.Duration { return 3 * t.Renew / 2 }

// Lease is a replica's right to one shard.
type Lease struct {
	Shard int

	term    time.Duration
	renewed atomic.Pointer[time.Time] // nil once lost
	yield   chan struct{}
	asked   sync.Once
	stepped chan struct{}
	cancel  context.CancelFunc
	ended   atomic.Bool
	trouble atomic.Pointer[string]
}

// Valid reports whether no other replica can own the shard at this moment. A lease may lapse while NATS
// is out of reach, and be valid again afterwards if nobody took it.
func (l *Lease) Valid() bool {
	renewed := l.renewed.Load()
	if renewed == nil {
		return false
	}
	// The monotonic clock stands still in a suspend, and the wall clock can be set back: ask both.
	now := time.Now()
	return now.Sub(*renewed) < l.term && now.Round(0).Sub(*renewed) < l.term
}

// Yield is closed when the holder should finish what it has begun and hand the shard over.
func (l *Lease) Yield() <-chan struct{} { return l.yield }

// ClockStepped signals that the wall clock has jumped, so timers set by it are wrong.
func (l *Lease) ClockStepped() <-chan struct{} { return l.stepped }

// Report has the next renewals tell [Owners] why the shard is not working, or with "" that it is.
func (l *Lease) Report(trouble string) { l.trouble.Store(&trouble) }

func (l *Lease) askToYield() { l.asked.Do(func() { close(l.yield) }) }

func (l *Lease) lose() {
	l.renewed.Store(nil)
	l.cancel()
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
