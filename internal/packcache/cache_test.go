package packcache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/record"
)

// store is a log of numbered records that counts its fetches.
type store struct {
	journaltest.Log
	at      []record.Location // by number
	fetches atomic.Int64
	gate    chan struct{} // if set, each fetch waits for it
}

func (s *store) Get(ctx context.Context, seq uint64) (journal.Entry, error) {
	if s.fetches.Add(1); s.gate != nil {
		select {
		case <-s.gate:
		case <-ctx.Done():
			return journal.Entry{}, ctx.Err()
		}
	}
	return s.Log.Get(ctx, seq)
}

func body(n int) []byte { return fmt.Appendf(nil, "%0300d", n) }

func newStore(packs, perPack int) *store {
	s := &store{}
	for pack := range packs {
		var e record.Encoder
		for range perPack {
			start := e.Begin(record.KindPrivate)
			e.Raw(body(len(s.at)))
			s.at = append(s.at, record.Location{Seq: uint64(pack + 1), Offset: start, Size: e.End(start)})
		}
		_, _ = s.Append(context.Background(), record.Pack{Records: e.Encoded()}.Encode(), journal.Anywhere) // it never fails
	}
	return s
}

// load loads records by number, and checks them and the cache's size.
func (s *store) load(ctx context.Context, c *Cache, numbers ...int) error {
	items := make([]Item, len(numbers))
	for i, n := range numbers {
		items[i] = Item{Log: c.Log(s), At: s.at[n]}
	}
	if err := c.Load(ctx, items); err != nil {
		return err
	}
	for i, n := range numbers {
		if !bytes.Equal(items[i].Record.Body(), body(n)) {
			return fmt.Errorf("record %d came back as %s", n, items[i].Record.Body())
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.used > c.size {
		return fmt.Errorf("the cache holds %d bytes of %d", c.used, c.size)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhatWasOfferedIsNotFetched(t *testing.T) {
	s, c := newStore(2, 10), New(1<<20)
	offer := func(seq uint64) { c.Offer(s, journal.Entry{Seq: seq, Data: s.History()[seq-1]}) }
	offer(1) // nobody loads from the log yet
	c.Log(s)
	offer(2)
	if must(t, s.load(t.Context(), c, 10, 19)); s.fetches.Load() != 0 {
		t.Error("a fresh pack was fetched")
	}
	if must(t, s.load(t.Context(), c, 0, 15, 9)); s.fetches.Load() != 1 {
		t.Errorf("%d fetches for one pack", s.fetches.Load())
	}
}

// The backlog is five times the cache.
func TestABacklogSentInTurnsIsFetchedOnlyAFewTimes(t *testing.T) {
	const packs, perPack, total = 64, 1000, 64 * 1000
	for name, c := range map[string]struct {
		destinations, bundle int
		sorted               bool // each destination's messages lie side by side, where otherwise they take turns
		most                 int64
	}{
		"one destination":             {1, 100, false, packs},
		"a round that fits":           {100, 100, false, packs},
		"a round that does not":       {1000, 32, false, 6 * packs},
		"side by side, singly":        {64, 1, true, 12 * packs},
		"several in a pack, singly":   {160, 1, true, 14 * packs},
		"side by side, in bundles":    {64, 100, true, 8 * packs},
		"one message for each, whole": {total, 1, false, packs},
	} {
		t.Run(name, func(t *testing.T) {
			s, cache, each := newStore(packs, perPack), New(4<<20), total/c.destinations
			for first := 0; first < each; first += c.bundle {
				for d := range c.destinations {
					var numbers []int
					for i := first; i < min(first+c.bundle, each); i++ {
						if c.sorted {
							numbers = append(numbers, d*each+i)
						} else {
							numbers = append(numbers, i*c.destinations+d)
						}
					}
					must(t, s.load(t.Context(), cache, numbers...))
				}
			}
			if t.Logf("%d fetches of %d packs", s.fetches.Load(), packs); s.fetches.Load() > c.most {
				t.Errorf("want %d at most", c.most)
			}
		})
	}
}

func TestLoadsSideBySideGetTheRightRecords(t *testing.T) {
	s, c := newStore(16, 300), New(300<<10)
	var loading sync.WaitGroup
	for seed := range uint64(8) {
		loading.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			for next := range 500 {
				if err := s.load(t.Context(), c, rng.IntN(len(s.at)), int(seed)*500+next); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	loading.Wait()
}

func TestAFetchIsSharedAndOutlivesItsFirstCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, c := newStore(1, 10), New(1<<20)
		s.gate = make(chan struct{})
		first, leave := context.WithCancel(t.Context())
		results := make(chan error, 3)
		for i, ctx := range []context.Context{first, t.Context(), t.Context()} {
			go func() { results <- s.load(ctx, c, i) }()
			synctest.Wait()
		}
		leave()
		if err := <-results; !errors.Is(err, context.Canceled) {
			t.Errorf("the caller who left got %v", err)
		}
		synctest.Wait()
		close(s.gate)
		if must(t, errors.Join(<-results, <-results)); s.fetches.Load() != 2 {
			t.Errorf("%d fetches, want the abandoned one and one more", s.fetches.Load())
		}
	})
}
