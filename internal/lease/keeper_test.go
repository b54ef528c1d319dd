package lease_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/pkg/wire"
)

const shards = 4

var (
	// Under lasting no lease runs out, so whatever moves was handed over.
	lasting = lease.Timing{Renew: 20 * time.Millisecond, Term: time.Hour}
	brief   = lease.Timing{Renew: 20 * time.Millisecond, Term: 500 * time.Millisecond}
)

// fleet is replicas of one service. It fails the test if a shard is taken while another lease on it is valid.
type fleet struct {
	t      *testing.T
	broker *broker.Broker
	timing lease.Timing
	// freshReads lets a replica that is alone renew by reading.
	freshReads bool

	mu     sync.Mutex
	leases [shards][]*lease.Lease // all that there have been
	held   map[*lease.Lease]string
}

func newFleet(t *testing.T, timing lease.Timing) *fleet {
	t.Parallel()
	return &fleet{t: t, broker: brokertest.Start(t, shards), timing: timing, held: map[*lease.Lease]string{}}
}

// replica is a keeper, and the bucket as it reaches it.
type replica struct {
	jetstream.KeyValue
	stop    func()
	update  atomic.Pointer[func(store func() (uint64, error)) (uint64, error)]
	read    atomic.Pointer[func() error] // is called after each read, and can fail it
	drain   sync.RWMutex                 // a holder that is asked to yield waits while this is locked
	renewed atomic.Int64
	failed  atomic.Pointer[error]
}

func (r *replica) Update(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	store := func() (uint64, error) { return r.KeyValue.Update(ctx, key, value, revision) }
	if update := r.update.Load(); update != nil {
		return (*update)(store)
	}
	return store()
}

func (r *replica) Get(ctx context.Context, key string) (jetstream.KeyValueEntry, error) {
	entry, err := r.KeyValue.Get(ctx, key)
	if read := r.read.Load(); read != nil && err == nil {
		err = (*read)()
	}
	return entry, err
}

func (r *replica) failWith(err error) {
	r.update.Store(new(func(func() (uint64, error)) (uint64, error) { return 0, err }))
}

func (f *fleet) start(name string) *replica { return f.run(name, &replica{}) }

func (f *fleet) run(name string, r *replica) *replica {
	r.KeyValue = f.broker.State
	keeper := lease.Keeper{
		Conn: f.broker.Leases.Conn, Bucket: r, Namespace: f.broker.Namespace, Service: wire.Bundler, Shards: shards,
		Replica: name, Timing: f.timing, Log: brokertest.Logger(f.t), FreshReads: func() bool { return f.freshReads },
		Renewed: func(err error) {
			if r.failed.Store(&err); err == nil {
				r.renewed.Add(1)
			}
		},
	}
	ctx, cancel := context.WithCancel(f.t.Context())
	done := make(chan error, 1)
	go func() { done <- keeper.Run(ctx, func(ctx context.Context, l *lease.Lease) { f.hold(ctx, name, r, l) }) }()
	r.stop = sync.OnceFunc(func() {
		if cancel(); <-done != nil {
			f.t.Errorf("the keeper of %s failed", name)
		}
	})
	f.t.Cleanup(r.stop)
	return r
}

func (f *fleet) hold(ctx context.Context, name string, r *replica, l *lease.Lease) {
	f.mu.Lock()
	for other, holder := range f.held {
		if other.Shard == l.Shard && other.Valid() && l.Valid() {
			f.t.Errorf("%s took shard %d while %s had a valid lease", name, l.Shard, holder)
		}
	}
	f.leases[l.Shard], f.held[l] = append(f.leases[l.Shard], l), name
	f.mu.Unlock()
	select {
	case <-l.Yield():
		r.drain.RLock()
		defer r.drain.RUnlock()
	case <-ctx.Done():
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.held, l)
}

// of returns the leases that a replica's holders are running under.
func (f *fleet) of(name string) (leases []*lease.Lease) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for l, holder := range f.held {
		if holder == name {
			leases = append(leases, l)
		}
	}
	return leases
}

func (f *fleet) taken() (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(slices.Concat(f.leases[:]...))
}

func (f *fleet) until(what string, holds func() bool) {
	f.t.Helper()
	tick, limit := time.Tick(2*time.Millisecond), time.After(time.Minute)
	for !holds() {
		select {
		case <-tick:
		case <-limit:
			f.t.Fatal("still waiting until", what)
		}
	}
}

// holding waits until each replica that is named holds that many shards.
func (f *fleet) holding(want map[string]int) {
	f.t.Helper()
	f.until(fmt.Sprint("the holdings are ", want), func() bool {
		for name, n := range want {
			if len(f.of(name)) != n {
				return false
			}
		}
		return true
	})
}

func (f *fleet) renewals(r *replica, n int64) {
	f.t.Helper()
	n += r.renewed.Load()
	f.until("it has renewed", func() bool { return r.renewed.Load() >= n })
}

func (f *fleet) owners() (owners, troubles []string) {
	owners, troubles, err := lease.Owners(f.t.Context(), f.broker.State, wire.Bundler, shards)
	if err != nil {
		f.t.Fatal(err)
	}
	return owners, troubles
}

func TestShardsSpreadAndAreHandedOver(t *testing.T) {
	f := newFleet(t, lasting)
	a := f.start("a")
	f.holding(map[string]int{"a": 4})
	b := f.start("b")
	f.holding(map[string]int{"a": 2, "b": 2})
	c := f.start("c")
	f.holding(map[string]int{"a": 2, "b": 1, "c": 1})
	if owners, _ := f.owners(); !slices.Equal(owners, []string{"a", "a", "b", "c"}) || f.taken() != 7 {
		t.Errorf("the owners are %q, after %d takings", owners, f.taken())
	}
	a.stop()
	f.holding(map[string]int{"b": 2, "c": 2})
	b.stop()
	c.stop()
	if owners, _ := f.owners(); !slices.Equal(owners, make([]string, shards)) {
		t.Errorf("all have left, but the owners are %q", owners)
	}
}

func TestAShardMovesOnlyOnceItsHolderHasReturned(t *testing.T) {
	f := newFleet(t, lasting)
	a := f.start("a")
	f.holding(map[string]int{"a": 4})
	a.drain.Lock()
	b := f.start("b")
	f.renewals(b, 5)
	f.renewals(a, 5)
	if len(f.of("b")) != 0 || slices.ContainsFunc(f.of("a"), func(l *lease.Lease) bool { return !l.Valid() }) {
		t.Error("a holder that is still draining has lost its shard")
	}
	a.drain.Unlock()
	f.holding(map[string]int{"a": 2, "b": 2})
}

func TestAReleaseThatLosesARaceIsNotUndone(t *testing.T) {
	f := newFleet(t, lasting)
	a := f.start("a")
	f.holding(map[string]int{"a": 4})
	turn := 0
	a.update.Store(new(func(store func() (uint64, error)) (uint64, error) {
		if turn++; turn%4 != 0 {
			return 0, jetstream.ErrKeyRevisionMismatch
		}
		return store()
	}))
	f.start("b")
	f.holding(map[string]int{"a": 2, "b": 2})
	if f.taken() != 6 {
		t.Errorf("shards were taken %d times, want 6", f.taken())
	}
}

func TestASilentReplicaIsEvictedAndStandsAgain(t *testing.T) {
	f := newFleet(t, brief)
	a := f.start("a")
	f.start("b")
	f.holding(map[string]int{"a": 2, "b": 2})
	a.failWith(errors.New("no answer"))
	stale := f.of("a")
	f.holding(map[string]int{"b": 4})

	a.update.Store(nil)
	f.holding(map[string]int{"a": 2, "b": 2})
	f.renewals(a, 3)
	if slices.ContainsFunc(stale, (*lease.Lease).Valid) {
		t.Error("a lease from before the eviction is valid again")
	}
}

func TestALeaseCountsFromWhenItsRenewalWasSent(t *testing.T) {
	f := newFleet(t, brief)
	a := f.start("a")
	f.holding(map[string]int{"a": 4})
	stale, late, checked := f.of("a"), make(chan struct{}), make(chan bool, 1)
	a.update.Store(new(func(store func() (uint64, error)) (uint64, error) {
		revision, err := store()
		if err != nil {
			return 0, err
		}
		a.update.Store(new(func(func() (uint64, error)) (uint64, error) {
			a.update.Store(nil)
			checked <- slices.ContainsFunc(stale, (*lease.Lease).Valid)
			return 0, errors.New("no answer")
		}))
		<-late
		return revision, nil
	}))
	f.until("its leases lapse", func() bool { return !slices.ContainsFunc(stale, (*lease.Lease).Valid) })
	f.start("b")
	f.holding(map[string]int{"b": 4})
	close(late)
	select {
	case valid := <-checked:
		if valid {
			t.Error("a late answer made a lease valid after its shard had moved")
		}
	case <-time.After(time.Minute):
		t.Fatal("the renewal never came")
	}
}

func TestALapsedLeaseGoesOnIfNobodyTookIt(t *testing.T) {
	for _, err := range []error{errors.New("no answer"), jetstream.ErrKeyRevisionMismatch} {
		t.Run(err.Error(), func(t *testing.T) {
			f := newFleet(t, brief)
			a := f.start("a")
			f.holding(map[string]int{"a": 4})
			l := f.of("a")[0]
			a.failWith(err)
			f.until("it lapses, and says why", func() bool { return !l.Valid() && a.failed.Load() != nil && errors.Is(*a.failed.Load(), err) })
			a.update.Store(nil)
			f.until("it is valid again", l.Valid)
			if f.taken() != shards {
				t.Errorf("shards were taken %d times", f.taken())
			}
		})
	}
}

func TestLeasesAreTakenAgainAfterTheBucketHasLostWrites(t *testing.T) {
	f := newFleet(t, brief)
	a, b := f.start("a"), f.start("b")
	f.holding(map[string]int{"a": 2, "b": 2})
	f.renewals(a, 5)
	bucket := f.broker.State.Bucket()
	if err := f.broker.JS.DeleteKeyValue(t.Context(), bucket); err != nil {
		t.Fatal(err)
	}
	if _, err := f.broker.JS.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: bucket}); err != nil {
		t.Fatal(err)
	}
	f.renewals(a, 3)
	f.renewals(b, 3)
	f.until("each has two valid leases", func() bool {
		ofA, ofB := f.of("a"), f.of("b")
		return len(ofA) == 2 && len(ofB) == 2 && !slices.ContainsFunc(append(ofA, ofB...), func(l *lease.Lease) bool { return !l.Valid() })
	})
}

func TestTheNameOfADeadReplicaBringsItsShards(t *testing.T) {
	f := newFleet(t, lasting)
	dead := f.start("a")
	f.holding(map[string]int{"a": 4})
	dead.failWith(errors.New("dead"))
	dead.stop()
	if owners, _ := f.owners(); slices.Contains(owners, "") {
		t.Fatalf("the dead have released shards: %q", owners)
	}
	f.start("a")
	f.holding(map[string]int{"a": 4})
}

func TestATroubleIsShownWhileItLasts(t *testing.T) {
	f := newFleet(t, lasting)
	f.start("a")
	f.holding(map[string]int{"a": 4})
	l := f.of("a")[0]
	for _, trouble := range []string{"halted", ""} {
		want := make([]string, shards)
		want[l.Shard] = trouble
		l.Report(trouble)
		f.until("it is shown", func() bool { _, troubles := f.owners(); return slices.Equal(troubles, want) })
	}
}
