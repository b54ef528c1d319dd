package delayq

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestQueueWakesForAnEarlierValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, began := New[string, int](), time.Now()
		q.Put("late", 1, began.Add(time.Hour))
		q.Put("cancelled", 2, began.Add(time.Minute))
		q.Put("moved", 3, began.Add(2*time.Hour))
		go func() {
			time.Sleep(time.Second)
			if !q.Cancel("cancelled") || q.Cancel("cancelled") {
				t.Error("Cancel should succeed once")
			}
			q.Put("moved", 4, began.Add(2*time.Second).Round(0))
		}()
		for _, want := range []struct {
			key   string
			value int
			after time.Duration
		}{{"moved", 4, 2 * time.Second}, {"late", 1, time.Hour}} {
			key, value, err := q.Take(t.Context())
			if err != nil || key != want.key || value != want.value || time.Since(began) != want.after {
				t.Errorf("took %q = %d after %v (%v), want %+v", key, value, time.Since(began), err, want)
			}
		}
	})
}

func TestQueueGivesEachValueToOneTakerOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 2000
		q, rng := New[int, time.Time](), seeded(1)
		var taken [n]int
		var takers sync.WaitGroup
		for i := range 8 {
			// Takers give up one by one, and the rest must carry on.
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i+1)*time.Second)
			takers.Go(func() {
				defer cancel()
				for key, due, err := q.Take(ctx); err == nil; key, due, err = q.Take(ctx) {
					taken[key]++
					if !time.Now().Equal(due) {
						t.Errorf("value %d came %v late", key, time.Since(due))
					}
				}
			})
		}
		for key := range n {
			due := time.Now().Add(time.Duration(rng.IntN(5000)) * time.Millisecond)
			q.Put(key, due, due)
			time.Sleep(time.Millisecond)
		}
		takers.Wait()
		for key, times := range taken {
			if times != 1 {
				t.Errorf("value %d was taken %d times", key, times)
			}
		}
	})
}

func TestQueueAgreesWithMap(t *testing.T) {
	for seed, keys := range []int{3, 40, 5000} {
		q, twin, rng := New[int, int](), map[int]int{}, seeded(uint64(seed))
		past := time.Now().Add(-time.Hour)
		for step := range 40_000 {
			key := rng.IntN(keys)
			_, held := twin[key]
			// The queue grows and drains by turns.
			switch op := rng.IntN(6) + step/10_000%2*2; {
			case op < 4 || len(twin) == 0:
				q.Put(key, step, past.Add(time.Duration(rng.IntN(1000))))
				twin[key] = step
			case op == 4:
				if q.Cancel(key) != held {
					t.Fatalf("Cancel(%d) = %t", key, !held)
				}
				delete(twin, key)
			default:
				key, value, _ := q.Take(t.Context())
				if want, ok := twin[key]; !ok || value != want {
					t.Fatalf("took %d = %d, want %d, %t", key, value, want, ok)
				}
				delete(twin, key)
			}
			if q.Len() != len(twin) {
				t.Fatalf("Len = %d, want %d", q.Len(), len(twin))
			}
		}
	}
}

func TestEndedContextTakesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	q, p := New[int, int](), NewPool[int]()
	q.Put(1, 1, time.Time{})
	p.Set(1, Rate{})
	if _, _, err := q.Take(ctx); !errors.Is(err, context.Canceled) || q.Len() != 1 {
		t.Errorf("Queue.Take: %v, leaving %d", err, q.Len())
	}
	if _, err := p.Take(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("Pool.Take: %v", err)
	}
}

func TestNoAllocationOnceWarm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, q, p := t.Context(), New[int, int](), NewPool[int]()
		p.Set(1, Per(100, time.Second))
		key := 0
		work := func() {
			for range 1000 {
				key++
				q.Put(key, key, time.Now().Add(time.Millisecond))
				_, _, _ = q.Take(ctx)
				_, _ = p.Take(ctx)
			}
		}
		if n := testing.AllocsPerRun(3, work); n != 0 {
			t.Errorf("%v allocations in 1,000 rounds", n)
		}
	})
}
