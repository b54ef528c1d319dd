package journal_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type running struct {
	owner *journal.Owner
	stage *tally
	yield chan struct{}
	done  chan error
}

func own(t *testing.T, b *broker.Broker, name string) *running {
	r := &running{yield: make(chan struct{}), done: make(chan error, 1)}
	r.owner = journal.NewOwner(
		journal.Shard{Input: b.Log(protocol.LogCommands, 0), Journal: b.Log(protocol.LogTickets, 0), Owner: name, Leased: func() bool { return true }},
		clock.System{},
		journal.Hooks{
			Ready: func() {}, Committed: func(int, time.Duration) {},
			Quarantine: func(_ context.Context, _ journal.Entry, reason error) error { return reason },
		})
	go func() {
		r.done <- r.owner.Run(t.Context(), r.yield, func(j *journal.Journal) journal.Stage {
			r.stage = newTally(j)
			return r.stage
		})
	}()
	return r
}

// count is how many of a name had been accepted when it was called.
func (r *running) count(t *testing.T, name string) (n uint64) {
	t.Helper()
	if err := r.owner.When(t.Context(), true, func(time.Time) bool { n = r.stage.counts[name]; return true }); err != nil {
		t.Fatal(err)
	}
	return n
}

func TestOwnersOnNATSFenceEachOtherAndHandOver(t *testing.T) {
	b := brokertest.Start(t, 1)
	accept := func(number uint64) {
		publish(t, b.Log(protocol.LogCommands, 0), record.Pack{Writer: "w", Number: number, Records: names("a")})
	}
	accept(1)
	first := own(t, b, "first")
	accept(2)
	if n := first.count(t, "a"); n != 2 {
		t.Fatalf("the first owner counts %d", n)
	}

	second := own(t, b, "second")
	second.count(t, "a")
	accept(2)
	accept(3)
	if err := <-first.done; !errors.Is(err, journal.ErrFenced) && !errors.Is(err, journal.ErrGap) {
		t.Fatalf("the first owner ended with %v", err)
	}
	if err := first.owner.When(t.Context(), false, func(time.Time) bool { return true }); !errors.Is(err, journal.ErrStopped) {
		t.Errorf("asking the first owner: %v", err)
	}
	close(second.yield)
	if err := <-second.done; err != nil {
		t.Fatalf("handing over: %v", err)
	}

	third := own(t, b, "third")
	if n := third.count(t, "a"); n != 3 {
		t.Errorf("the third owner counts %d", n)
	}
	close(third.yield)
	if err := <-third.done; err != nil {
		t.Errorf("a clean stop: %v", err)
	}
}
