package memory

import (
	"context"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// smallProcess has room for about 72 MiB in its heap, and collects garbage only when it is told to.
func smallProcess(t *testing.T) *Backpressure {
	before := debug.SetGCPercent(-1)
	t.Cleanup(func() { debug.SetGCPercent(before) })
	runtime.GC()
	return NewBackpressure(Divide(96*mib, nil, true), slog.New(slog.NewTextHandler(t.Output(), nil)))
}

// fillHeap takes all of that room until the returned function is called.
func fillHeap() (release func()) {
	var held atomic.Pointer[[80 * mib]byte]
	held.Store(new([80 * mib]byte))
	runtime.GC()
	return func() { held.Store(nil) }
}

func waitOf(t *testing.T, b *Backpressure, size int64) time.Duration {
	t.Helper()
	began := time.Now()
	if err := b.Wait(t.Context(), size); err != nil {
		t.Errorf("a write of %d bytes: %v", size, err)
	}
	return time.Since(began)
}

func TestWritesGoAtOnceUntilTheyWouldFillTheHeap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := smallProcess(t)
		for n := range 4 {
			if wait := waitOf(t, b, 15*mib); wait != 0 {
				t.Fatalf("write %d waited %v", n, wait)
			}
		}
		if b.Allow(15 * mib) {
			t.Error("the writes since the last collection were not counted")
		}
		// Nothing has kept those writes, as a collection shows.
		if wait := waitOf(t, b, 15*mib); wait > collectEvery {
			t.Errorf("the fifth waited %v", wait)
		}
	})
}

func TestWithAFullHeapWritesArePacedAndSmallOnesPassALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := smallProcess(t)
		defer fillHeap()()
		var large sync.WaitGroup
		large.Go(func() {
			if wait := waitOf(t, b, 2*wire.MaxRequest); wait < natsKeeps-time.Second {
				t.Errorf("the largest write waited only %v", wait)
			}
		})
		for range 100 {
			time.Sleep(100 * time.Millisecond)
			if wait := waitOf(t, b, 1000); wait > 25*time.Millisecond {
				t.Errorf("a small write waited %v", wait)
			}
		}
		large.Wait()
	})
}

func TestAWriteGoesSoonAfterTheHeapHasRoomAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := smallProcess(t)
		time.AfterFunc(2*time.Second, fillHeap())
		if wait := waitOf(t, b, 15*mib); wait < 2*time.Second || wait > 2*time.Second+2*collectEvery {
			t.Errorf("it waited %v", wait)
		}
	})
}

func TestWritesShareOnePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := smallProcess(t)
		defer fillHeap()()
		ctx, cancel := context.WithTimeout(t.Context(), 2*natsKeeps)
		defer cancel()
		var writes sync.WaitGroup
		for range 3 {
			writes.Go(func() {
				if b.Wait(ctx, 15*mib) == nil {
					t.Error("45 MiB were let through")
				}
			})
		}
		writes.Wait()
	})
}

func TestAJoinedNATSMakesNoWriteWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if wait := waitOf(t, NewBackpressure(Divide(96*mib, nil, false), nil), 1<<30); wait != 0 {
			t.Errorf("it waited %v", wait)
		}
	})
}
