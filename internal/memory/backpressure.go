package memory

import (
	"context"
	"log/slog"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/pkg/wire"
)

const (
	// natsKeeps is how long NATS keeps a block of a stream in memory, if that was read while it was being written and has
	// not been cut: 10 s, and a little for its timers. No setting shortens that, and the garbage collector cannot.
	natsKeeps = 11 * time.Second
	// turnBytes is how much of a write is paced at a time, so that small writes pass between the parts of a large one.
	turnBytes = 16 << 10
	// collectEvery is how often the heap is measured anew while a large write waits.
	collectEvery = 250 * time.Millisecond
)

// Backpressure keeps what was recently written to an embedded NATS from filling the heap. A write goes at once if the heap
// has room for it. Otherwise it is paced, so that what NATS keeps fits in its share. It is safe for concurrent use.
type Backpressure struct {
	ceiling, share    int64
	pace, collections *rate.Limiter
	log               *slog.Logger
	warnings          rate.Sometimes

	mu      sync.Mutex
	heap    [2]metrics.Sample // what was live at the last collection, and how many there have been
	cycles  uint64
	written int64 // since that collection
}

// NewBackpressure returns nil, which makes no write wait, for a process that does not embed NATS.
func NewBackpressure(s Shares, log *slog.Logger) *Backpressure {
	if s.NATS == 0 {
		return nil
	}
	share := max(s.NATS, wire.MaxRequest)
	return &Backpressure{
		ceiling: s.Limit / 4 * 3, share: share, log: log, warnings: rate.Sometimes{Interval: time.Minute},
		pace:        rate.NewLimiter(rate.Limit(float64(share)/natsKeeps.Seconds()), turnBytes),
		collections: rate.NewLimiter(rate.Every(collectEvery), 1),
		heap:        [2]metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}},
	}
}

// Wait returns nil once so many bytes may be written, which takes 11 s at most unless others wait too.
func (b *Backpressure) Wait(ctx context.Context, size int64) error {
	if b.Allow(size) {
		return nil
	}
	defer b.warnIfLong(time.Now())
	for left := min(size, b.share); left > 0; left -= turnBytes {
		if err := b.pace.WaitN(ctx, int(min(left, turnBytes))); err != nil {
			return err
		}
		// While writes wait nothing is allocated, so no collection would come by itself to show what NATS has let go.
		if left > turnBytes && b.collections.Allow() {
			runtime.GC()
		}
		if b.Allow(size) {
			break
		}
	}
	return nil
}

func (b *Backpressure) warnIfLong(began time.Time) {
	if wait := time.Since(began); wait > time.Second {
		b.warnings.Do(func() {
			b.log.Warn("senders and tickets are being slowed, as the embedded NATS keeps recent writes in memory: with more memory they would go faster", "waited", wait.Round(time.Second))
		})
	}
}

// Allow reports whether the heap has room for a write, and if so counts it.
func (b *Backpressure) Allow(size int64) bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	metrics.Read(b.heap[:])
	live, cycles := int64(b.heap[0].Value.Uint64()), b.heap[1].Value.Uint64()
	if cycles != b.cycles {
		b.cycles, b.written = cycles, 0
	}
	if live+b.written+size > b.ceiling {
		return false
	}
	b.written += size
	return true
}
