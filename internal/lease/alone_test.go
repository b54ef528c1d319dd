package lease_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/pkg/wire"
)

// newLoneReplica starts a fleet whose reads are fresh, and returns its first replica once that holds every shard.
func newLoneReplica(t *testing.T, timing lease.Timing) (*fleet, *replica) {
	f := newFleet(t, timing)
	f.freshReads = true
	a := f.start("a")
	f.holding(map[string]int{"a": 4})
	return f, a
}

// writesDuring counts the table's writes while a replica renews that often.
func (f *fleet) writesDuring(r *replica, renewals int64) uint64 {
	f.t.Helper()
	revision := func() uint64 {
		entry, err := f.broker.State.Get(f.t.Context(), string(wire.Bundler))
		if err != nil {
			f.t.Fatal(err)
		}
		return entry.Revision()
	}
	f.renewals(r, 2) // by when it has seen the last change
	before := revision()
	f.renewals(r, renewals)
	return revision() - before
}

func TestAReplicaThatIsAloneKeepsItsLeasesWithoutWriting(t *testing.T) {
	f, a := newLoneReplica(t, brief)
	if n := f.writesDuring(a, 2*int64(brief.Term/brief.Renew)); n != 0 {
		t.Errorf("it wrote %d times in two terms", n)
	}
	f.until("its leases are valid", f.of("a")[0].Valid)
	if f.taken() != shards {
		t.Errorf("shards were taken %d times", f.taken())
	}
}

func TestAReplicaWritesWhileItHasCompanyOrNews(t *testing.T) {
	f, a := newLoneReplica(t, lasting)
	b := f.start("b")
	f.holding(map[string]int{"a": 2, "b": 2})
	if n := f.writesDuring(a, 5); n < 4 {
		t.Errorf("beside another, five renewals made %d writes", n)
	}
	b.stop()
	f.holding(map[string]int{"a": 4})
	f.of("a")[0].Report("halted")
	f.until("the trouble is shown", func() bool { _, troubles := f.owners(); return slices.Contains(troubles, "halted") })
	if n := f.writesDuring(a, 5); n != 0 {
		t.Errorf("alone again, it wrote %d times", n)
	}
}

// A newcomer's first write takes long to land, and the lone replica renews by reading meanwhile. The fleet fails the
// test if that time is counted as silence.
func TestSilenceCountsOnlyFromWhenANewcomerIsInTheTable(t *testing.T) {
	f, a := newLoneReplica(t, brief)
	b, writing, land := &replica{}, make(chan struct{}), make(chan struct{})
	b.update.Store(new(func(store func() (uint64, error)) (uint64, error) {
		b.update.Store(nil)
		close(writing)
		<-land
		return store()
	}))
	f.run("b", b)
	<-writing
	f.renewals(a, int64(brief.Term/4/brief.Renew)) // well within the write's time-out
	a.failWith(errors.New("no answer"))
	close(land)
	f.holding(map[string]int{"b": 4})
}

func TestAWatchTellsALoneReplicaFromADeadOne(t *testing.T) {
	f, a := newLoneReplica(t, brief)
	b := f.broker
	watch := lease.Watch{Conn: b.Leases.Conn, Bucket: b.State, Namespace: b.Namespace, Shards: shards, Timing: brief}
	forService := watch
	seen := func(alive, unattended int) func() bool {
		return func() bool {
			replicas, err := watch.Alive(t.Context())
			waiting, other := forService.Unattended(t.Context(), wire.Bundler)
			return errors.Join(err, other) == nil && len(replicas) == alive && len(waiting) == unattended
		}
	}
	f.until("it is first seen", seen(1, 0))
	f.renewals(a, 2*int64(brief.Term/brief.Renew))
	f.until("it is seen alive two terms later", seen(1, 0))

	a.read.Store(new(func() error { return errors.New("no answer") }))
	f.until("its leases lapse", func() bool { return !slices.ContainsFunc(f.of("a"), (*lease.Lease).Valid) })
	f.until("it is missed", seen(0, shards))
}
