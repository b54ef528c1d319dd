package dedupe

import (
	"fmt"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/pkg/delayq"
)

func second(n int) delayq.Instant { return delayq.Instant(n) * delayq.Instant(time.Second) }

func key(route string, n int) event.Key { return event.KeyOf(route, "", fmt.Sprint(n)) }

type fixture struct {
	*Index
	held map[uint64]int
}

func newFixture(l Limits) *fixture {
	f := &fixture{held: map[uint64]int{}}
	if l.Used == nil {
		l.Used, l.Share = new(atomic.Int64), math.MaxInt64
	}
	f.Index = New(l, func(recordSeq uint64, bytes int) {
		f.held[recordSeq] += bytes
		if f.held[recordSeq] == 0 {
			delete(f.held, recordSeq)
		}
	})
	return f
}

// end has ids from first up to last end, each at its own second.
func (f *fixture) end(route string, first, last int) {
	for n := first; n < last; n++ {
		f.Remember(route, []event.Key{key(route, n)}, Ending{State: event.Delivered, At: second(n), RecordSeq: uint64(n)})
	}
}

func (f *fixture) known(now int, route string, last int) (ids []int) {
	for f.Forget(second(now), 3) {
	}
	for n := range last {
		if _, ok := f.Find(second(now), route, key(route, n)); ok {
			ids = append(ids, n)
		}
	}
	return ids
}

func TestTheRouteThatHoldsTheMostForgetsFirst(t *testing.T) {
	f := newFixture(Limits{For: time.Hour, Count: 6})
	f.end("quiet", 0, 2)
	f.end("busy", 2, 20)
	if got := fmt.Sprint(f.known(20, "quiet", 20), f.known(20, "busy", 20)); got != "[0 1] [16 17 18 19]" {
		t.Error(got)
	}
}

func TestOldIdsGoFirstWhateverOrderTheyWereRecoveredIn(t *testing.T) {
	f := newFixture(Limits{For: time.Hour, Count: 4})
	f.end("r", 5, 8)
	f.end("r", 1, 5)
	f.Start()
	if got := fmt.Sprint(f.known(8, "r", 8), f.known(3606, "r", 8), f.known(4000, "r", 8), f.held); got != "[4 5 6 7] [6 7] [] map[]" {
		t.Error(got)
	}
}

func TestAnIdMovesToANewHomeOrEndsAgain(t *testing.T) {
	f := newFixture(Limits{For: time.Hour, Count: 2})
	moved := Ending{State: event.Delivered, At: second(2), RecordSeq: 1<<32 + 1}
	again := Ending{State: event.Cancelled, At: second(9), Attempts: 3, RecordSeq: 1<<32 + 2, Failure: &event.Failure{Status: 500}}
	f.Remember("r", []event.Key{key("r", 1), key("r", 2)}, Ending{State: event.Delivered, At: second(2), RecordSeq: 1<<32 - 1})
	f.Remember("r", []event.Key{key("r", 2)}, moved)
	f.Remember("r", []event.Key{key("r", 1)}, again)
	for n, want := range map[int]Ending{1: again, 2: moved} {
		if got, _ := f.Held("r", key("r", n)); got != want {
			t.Errorf("id %d: got %+v, want %+v", n, got, want)
		}
	}
	if _, stillHeld := f.held[1<<32-1]; stillHeld || len(f.held) != 2 {
		t.Errorf("held: %v", f.held)
	}
}

func TestIdsOfNoRouteAreAnyRoutes(t *testing.T) {
	f := newFixture(Limits{For: time.Hour, Count: 10})
	f.Remember("", []event.Key{key("r", 0)}, Ending{State: event.Delivered})
	if got := fmt.Sprint(f.known(1, "r", 2)); got != "[0]" {
		t.Error(got)
	}
}

func TestShardsShareTheProcesssMemory(t *testing.T) {
	limits := Limits{For: time.Hour, Count: math.MaxInt, Bytes: 10 * BytesPerID, Share: 5 * BytesPerID, Used: new(atomic.Int64)}
	one, other := newFixture(limits), newFixture(limits)
	one.end("r", 0, 20)
	alone := len(one.known(20, "r", 20))
	other.end("r", 0, 20)
	if got := fmt.Sprint(alone, len(other.known(20, "r", 20)), len(one.known(20, "r", 20))); got != "10 5 5" {
		t.Error(got)
	}
}

func TestAnIdTakesNoMoreMemoryThanIsCounted(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	x, before := New(Limits{}, func(uint64, int) {}), heap()
	for n := 1; n <= 300_000; n++ {
		x.Remember("r", []event.Key{{0: byte(n), 1: byte(n >> 8), 2: byte(n >> 16)}}, Ending{State: event.Delivered})
		if n%50_000 == 0 && (heap()-before)/int64(n) > BytesPerID {
			t.Errorf("%d ids take %d bytes each", n, (heap()-before)/int64(n))
		}
	}
}

func TestRecoveryKeepsTheNewestWithinTwiceTheLimit(t *testing.T) {
	const most = 100
	f := newFixture(Limits{For: time.Hour, Count: math.MaxInt, Bytes: most * BytesPerID, Share: most * BytesPerID, Used: new(atomic.Int64)})
	for n := range 20 * most {
		f.end("r", n, n+1)
		f.end("r", n/2, n/2+1) // as the cleaner writes old ones again
		f.Shed(second(n))
		if f.count > 2*most {
			t.Fatalf("it holds %d", f.count)
		}
	}
	for n := 19 * most; n < 20*most; n++ {
		if _, ok := f.Held("r", key("r", n)); !ok {
			t.Fatalf("it has forgotten id %d", n)
		}
	}
}
