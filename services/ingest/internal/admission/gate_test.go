package admission

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
)

// oneShard stands in for the streams behind a gate.
type oneShard struct {
	gate *Gate

	mu       sync.Mutex
	shard    shardReading
	readings int
}

func startGate(t *testing.T) *oneShard {
	s := &oneShard{shard: shardReading{usage: &protocol.Usage{}}}
	s.gate = newGate(newBudget(service.DivideStore(12<<20, 1), roomy, 1), func(_ context.Context, r *reading) error {
		s.change(func() { r.shards, r.freeDisk, s.readings = []shardReading{s.shard}, math.MaxInt64, s.readings+1 })
		return nil
	})
	go s.gate.Run(t.Context(), slog.New(slog.DiscardHandler))
	if _, err := s.gate.Store(t.Context()); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *oneShard) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *oneShard) send(ctx context.Context) *wire.Problem {
	claims := []Claim{{Name: "sms", Load: Load{Bytes: 300 << 10}}}
	admitted := s.gate.Admit(ctx, claims, false)
	s.change(func() { s.shard.main += admitted })
	s.gate.Finished(admitted)
	return claims[0].Refusal
}

func TestSendersFasterThanTheBundlerAreHeldAndRefusedOnlyOnceItStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cutEvery = 500 * time.Millisecond
		s, began := startGate(t), time.Now()
		var bundler *time.Timer
		s.change(func() {
			bundler = time.AfterFunc(cutEvery, func() {
				s.change(func() { s.shard.main, s.shard.moved = 0, s.shard.moved+1; bundler.Reset(cutEvery) })
			})
		})
		for i := range 30 {
			if p := s.send(t.Context()); p != nil {
				t.Fatalf("send %d: %v", i, p)
			}
		}
		if took := time.Since(began); took < 3*cutEvery {
			t.Errorf("more than the store holds passed in %s", took)
		}
		s.change(func() { bundler.Stop() })
		for range 10 {
			if s.send(t.Context()) != nil {
				return
			}
		}
		t.Error("nothing is refused with no bundler")
	})
}

func TestAnIdleGateAsksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startGate(t)
		readings := func() (n int) {
			time.Sleep(time.Hour)
			s.change(func() { n = s.readings })
			return n
		}
		if before := readings(); readings() != before {
			t.Error("it measures the store with no traffic")
		} else if p := s.send(t.Context()); p != nil || readings() == before {
			t.Errorf("traffic was refused (%v), or brought no reading", p)
		}
	})
}

func TestAFullDiskIsRefusedThoughNoReadingEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startGate(t)
		time.Sleep(time.Hour)
		s.gate.freeDisk = func() (int64, error) { return 0, nil }
		s.gate.read = func(ctx context.Context, _ *reading) error {
			<-ctx.Done()
			return ctx.Err()
		}
		if p := s.send(t.Context()); p == nil || p.Code != wire.CodeDiskLow {
			t.Errorf("the answer is %v", p)
		}
	})
}
