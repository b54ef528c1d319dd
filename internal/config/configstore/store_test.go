package configstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/broker/brokertest"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configcheck"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/config/configfile"
	ct "github.com/sluice/sluice/internal/config/configtest"
	"github.com/sluice/sluice/pkg/wire"
)

const testShards = 4

func bucket(t testing.TB) jetstream.KeyValue { return brokertest.Start(t, 1).Config }

func open(t testing.TB, kv jetstream.KeyValue) *Store {
	s := ct.Must(Open(t.Context(), kv, testShards, slog.New(slog.DiscardHandler)))
	t.Cleanup(s.Close)
	return s
}

func synced(t *testing.T, s *Store) *config.Snapshot {
	t.Helper()
	if err := s.Sync(t.Context()); err != nil {
		t.Fatal(err)
	}
	return s.Current()
}

// generation is a config in which every name ends in n, and entries name one another.
func generation(n int) *config.Config {
	return ct.Parsed(fmt.Sprintf(`
calendars: { c%[1]d: { zone: UTC, hours: { mon: 09:00-17:00 } } }
routes: { r%[1]d: { window: { calendar: c%[1]d }, connectors: [{ name: a, stdout }] } }
policies: { p: { calendar: c%[1]d, on_due: r%[1]d, levels: [{ after: 1h, name: a }] } }`, n))
}

func apiRoute(extra string) *config.Route {
	return ct.Must(configfile.ParseRoute("r", []byte(`{`+extra+`"connectors": [{"name": "a", "http": {"url": "https://h.example/"}}]}`)))
}

func wantState(t *testing.T, s *config.Snapshot, want string) {
	t.Helper()
	if got := fmt.Sprint(s.RouteNames(), s.PolicyNames()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func wantConflict(t *testing.T, err error, want string) {
	t.Helper()
	if ct.WantError(t, err, want); !errors.Is(err, ErrConflict) {
		t.Errorf("not a conflict: %v", err)
	}
}

// spy lets a test act before each conditional write to a real bucket.
type spy struct {
	jetstream.KeyValue
	before func(key string) error
}

func (s spy) Update(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	if err := s.before(key); err != nil {
		return 0, err
	}
	return s.KeyValue.Update(ctx, key, value, revision)
}

func TestApplyReachesEveryProcessWhole(t *testing.T) {
	kv, cfg := bucket(t), ct.Parsed(ct.Full)
	writer, watcher := open(t, kv), open(t, kv)
	empty := watcher.Current()
	planned := ct.Must(writer.Plan(t.Context(), cfg, nil))
	wantState(t, synced(t, watcher), "[] []")
	if applied := ct.Must(writer.Apply(t.Context(), cfg, nil)); len(applied) != 7 || !reflect.DeepEqual(applied, planned) {
		t.Errorf("planned:\n%v\napplied:\n%v", planned, applied)
	}
	<-empty.Stale()
	for _, s := range []*config.Snapshot{writer.Current(), synced(t, watcher), open(t, kv).Current(), ct.Must(config.NewSnapshot(cfg))} {
		if !reflect.DeepEqual(maps.Collect(s.Routes()), cfg.Routes) || !reflect.DeepEqual(maps.Collect(s.Policies()), cfg.Policies) || s.Calendar("office") == nil {
			t.Errorf("differs: %v", configdiff.Diff(cfg, &config.Config{Routes: maps.Collect(s.Routes()), Policies: maps.Collect(s.Policies()), Calendars: cfg.Calendars}))
		}
	}

	before := writer.Current()
	if changes := ct.Must(writer.Apply(t.Context(), cfg, nil)); len(changes) > 0 || writer.Current() != before {
		t.Errorf("applying again changed something: %v", changes)
	}
	edited := ct.Parsed(strings.Replace(ct.Full, "60/s", "70/s", 1))
	delete(edited.Routes, "crm")
	ct.Must(writer.Apply(t.Context(), edited, nil))
	after := writer.Current()
	if got := maps.Collect(after.ChangedRoutes(before)); !maps.Equal(got, map[string]*config.Route{"sms": after.Route("sms"), "crm": nil}) {
		t.Errorf("changed routes: %v", got)
	}
	if before.Route("sms").Rate.N != 60 || after.Route("mail") != before.Route("mail") || after.Policy("support") != before.Policy("support") || after.Calendar("office") != before.Calendar("office") {
		t.Error("an old snapshot changed, or an unchanged entry is a new pointer")
	}
}

func TestRoutesFromTheAPIAndTheFileStayApart(t *testing.T) {
	ctx, s := t.Context(), open(t, bucket(t))
	ct.Must(s.Apply(ctx, generation(1), nil))
	if !ct.Must(s.PutRoute(ctx, "r2", apiRoute(""))) || ct.Must(s.PutRoute(ctx, "r2", apiRoute(`"ttl": "1h",`))) {
		t.Error("only the first put creates")
	}
	if r := s.Current().Route("r2"); !r.FromAPI || r.TTL == 0 {
		t.Errorf("got %+v", r)
	}
	_, err := s.PutRoute(ctx, "r1", apiRoute(""))
	wantConflict(t, err, "comes from the config file")
	_, err = s.Apply(ctx, generation(2), nil)
	wantConflict(t, err, "r2 was made through the API")
	_, err = s.PutRoute(ctx, "w", apiRoute(`"window": {"calendar": "c7"},`))
	ct.WantError(t, err, `no such calendar; did you mean "c1"?`)
	ct.Must(s.PutRoute(ctx, "w", apiRoute(`"window": {"calendar": "c1"},`)))
	_, err = s.Apply(ctx, generation(3), nil)
	wantConflict(t, err, "needs the calendar c1")
	wantConflict(t, s.DeleteRoute(ctx, "r1"), "the policy p names")
	if first, second := s.DeleteRoute(ctx, "w"), s.DeleteRoute(ctx, "w"); first != nil || !errors.Is(second, ErrNotFound) {
		t.Errorf("got %v, then %v", first, second)
	}
	ct.Must(s.Apply(ctx, generation(3), nil))
	wantState(t, s.Current(), "[r2 r3] [p]")
}

func TestAVetoChangesNothing(t *testing.T) {
	s := open(t, bucket(t))
	ct.Must(s.Apply(t.Context(), generation(1), nil))
	_, err := s.Apply(t.Context(), ct.Parsed(configfile.Starter), func(context.Context, string) error { return errors.New("3 tickets are open") })
	wantConflict(t, err, "cannot remove the policy p: 3 tickets are open")
	wantState(t, synced(t, s), "[r1] [p]")
}

func TestARestartCannotUndoAnApply(t *testing.T) {
	ctx, kv := t.Context(), bucket(t)
	start := func(cfg *config.Config, want string) {
		t.Helper()
		s := open(t, kv)
		ct.Must(s.ApplyAtStart(ctx, cfg, nil))
		wantState(t, s.Current(), want)
	}
	start(nil, "[hello] [support]")
	start(generation(1), "[r1] [p]")
	ct.Must(open(t, kv).Apply(ctx, generation(2), nil))
	start(generation(1), "[r2] [p]")
	start(nil, "[r2] [p]")
	start(generation(3), "[r3] [p]")
	start(&config.Config{}, "[] []")
	start(nil, "[] []")
}

func wantNothingDangling(t *testing.T, s *config.Snapshot) {
	t.Helper()
	if p := s.Policy("p"); p == nil || s.Route(p.OnDue) == nil {
		t.Errorf("a name does not resolve: %+v among %v", p, s.RouteNames())
	}
}

func TestACrashBetweenAnyTwoWrites(t *testing.T) {
	ctx, kv := t.Context(), bucket(t)
	survivor := open(t, kv)
	survivor.lockTTL = 20 * time.Millisecond
	ct.Must(survivor.ApplyAtStart(ctx, generation(1), nil))
	for writes, err := 0, errors.ErrUnsupported; err != nil; writes++ {
		left := writes
		dying := open(t, spy{kv, func(string) error {
			if left--; left < 0 {
				return errors.New("crashed")
			}
			return nil
		}})
		_, err = dying.ApplyAtStart(ctx, generation(2), nil)
		wantNothingDangling(t, synced(t, survivor))
		ct.Must(survivor.ApplyAtStart(ctx, generation(1), nil))
		wantState(t, survivor.Current(), "[r1] [p]")
		ct.Must(survivor.Apply(ctx, generation(1), nil)) // clears a lock that the crash left
	}
}

func TestAFrozenApplyIsFenced(t *testing.T) {
	ctx, kv := t.Context(), bucket(t)
	frozen, other := open(t, kv), open(t, kv)
	frozen.lockTTL, other.lockTTL = 20*time.Millisecond, 20*time.Millisecond
	ct.Must(other.Apply(ctx, ct.Parsed(configfile.Starter), nil))
	_, err := frozen.Apply(ctx, generation(1), func(context.Context, string) error {
		_, err := other.Apply(ctx, generation(2), nil)
		return err
	})
	wantConflict(t, err, "another change")
	wantState(t, synced(t, other), "[r2] [p]")
}

func TestConcurrentAppliesTakeTurns(t *testing.T) {
	ctx, kv := t.Context(), bucket(t)
	watcher := open(t, kv)
	ct.Must(watcher.Apply(ctx, generation(0), nil))
	var writers sync.WaitGroup
	for w := range 4 {
		s := open(t, kv)
		writers.Go(func() {
			for i := range 5 {
				if _, err := s.Apply(ctx, generation(10*w+i), nil); err != nil {
					t.Error(err)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() { writers.Wait(); close(done) }()
	for watching := true; watching; {
		s := watcher.Current()
		wantNothingDangling(t, s)
		select {
		case <-s.Stale():
		case <-done:
			watching = false
		}
	}
	if s := synced(t, watcher); len(s.RouteNames()) != 1 || len(s.Calendars()) != 1 {
		t.Errorf("a mix: %v", s.RouteNames())
	}
}

func TestSyncSeesEveryEarlierWrite(t *testing.T) {
	kv := bucket(t)
	a, b, reader := open(t, kv), open(t, kv), open(t, kv)
	var callers sync.WaitGroup
	var created atomic.Int64
	for i := range 100 {
		callers.Go(func() {
			name := fmt.Sprint("r", i/2)
			isNew, err := []*Store{a, b}[i%2].PutRoute(t.Context(), name, apiRoute(""))
			if isNew {
				created.Add(1)
			}
			if err = errors.Join(err, reader.Sync(t.Context())); err != nil || reader.Current().Route(name) == nil {
				t.Errorf("%s is not seen: %v", name, err)
			}
		})
	}
	if callers.Wait(); created.Load() != 50 {
		t.Errorf("%d puts created 50 routes", created.Load())
	}
}

// heldMarkers counts Sync's markers, and holds each until the test lets it go.
type heldMarkers struct {
	jetstream.KeyValue
	release chan struct{}
	count   *atomic.Int64
}

func (h heldMarkers) Put(ctx context.Context, key string, value []byte) (uint64, error) {
	<-h.release
	h.count.Add(1)
	return h.KeyValue.Put(ctx, key, value)
}

func TestAFloodOfSyncsSharesItsWrites(t *testing.T) {
	kv := heldMarkers{bucket(t), make(chan struct{}, 1), new(atomic.Int64)}
	kv.release <- struct{}{}
	s := open(t, kv)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for range 1000 {
		if err := s.Sync(gone); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}
	close(kv.release)
	if synced(t, s); kv.count.Load() > 4 {
		t.Errorf("%d markers", kv.count.Load())
	}
}

func TestABadEntryHarmsNoOther(t *testing.T) {
	ctx, kv, cfg := t.Context(), bucket(t), ct.Parsed(ct.Full)
	running := open(t, kv)
	ct.Must(running.Apply(ctx, cfg, nil))
	ct.Must(kv.PutString(ctx, "route.crm", `{"format": 99, "value": {}}`))
	ct.Must(kv.PutString(ctx, "route.junk", `{"format": 1, "value": {"connectors": [{"name": "a"}]}}`))
	ct.Must(kv.PutString(ctx, "calendar.office", "\xff"))
	const all = "[crm mail ops-chat orders sms] [support]"
	wantState(t, synced(t, running), all)
	fresh := open(t, kv)
	before := fresh.Current()
	wantState(t, before, "[mail ops-chat orders] []")
	if changes := ct.Must(fresh.Apply(ctx, cfg, nil)); len(changes) != 3 {
		t.Errorf("got:\n%v", changes)
	}
	wantState(t, fresh.Current(), all)
	if changed := maps.Collect(fresh.Current().ChangedRoutes(before)); len(changed) != 2 || changed["sms"] == nil {
		t.Errorf("changed routes: %v", changed)
	}
}

func TestOwnSubjectsFollowTheNamespace(t *testing.T) {
	kv := ct.Must(brokertest.Start(t, 1).JS.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "EU_WEST_CONFIG"}))
	_, err := open(t, kv).Apply(t.Context(), ct.Parsed(strings.Replace(ct.Full, "orders.ship", "eu_west.internal.main.0", 1)), nil)
	ct.WantError(t, err, "belong to Sluice")
}

// firstWatch hands the test its first watch, and leaves the later ones alone.
type firstWatch struct {
	jetstream.KeyValue
	started chan jetstream.KeyWatcher
}

func (f firstWatch) WatchAll(ctx context.Context, opts ...jetstream.WatchOpt) (jetstream.KeyWatcher, error) {
	w, err := f.KeyValue.WatchAll(ctx, opts...)
	select {
	case f.started <- w:
	default:
	}
	return w, err
}

func TestAWatchThatEndsIsStartedAgain(t *testing.T) {
	t.Parallel()
	kv := firstWatch{bucket(t), make(chan jetstream.KeyWatcher, 1)}
	s := open(t, kv)
	empty := s.Current()
	if err := (<-kv.started).Stop(); err != nil {
		t.Fatal(err)
	}
	ct.Must(open(t, kv.KeyValue).Apply(t.Context(), generation(1), nil))
	<-empty.Stale()
	wantState(t, synced(t, s), "[r1] [p]")
}

// silentOnce makes its first watch one that never gives anything.
type silentOnce struct {
	jetstream.KeyValue
	watches *atomic.Int64
}

func (s silentOnce) WatchAll(ctx context.Context, opts ...jetstream.WatchOpt) (jetstream.KeyWatcher, error) {
	if s.watches.Add(1) == 1 {
		return s.Watch(ctx, "nothing")
	}
	return s.KeyValue.WatchAll(ctx, opts...)
}

func TestAStalledWatchIsStartedAgain(t *testing.T) {
	t.Parallel()
	kv := bucket(t)
	ct.Must(open(t, kv).Apply(t.Context(), generation(1), nil))
	wantState(t, open(t, silentOnce{kv, new(atomic.Int64)}).Current(), "[r1] [p]")
}

func TestCloseLeavesNothingRunning(t *testing.T) {
	var s *Store
	before := goleak.IgnoreCurrent()
	t.Run("use", func(t *testing.T) {
		s = open(t, bucket(t))
		ct.Must(s.Apply(t.Context(), generation(1), nil))
	})
	goleak.VerifyNone(t, before)
	if err := s.Sync(t.Context()); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
	wantState(t, s.Current(), "[r1] [p]")
}

func BenchmarkPutRoute(b *testing.B) {
	kv, route, i := bucket(b), apiRoute(""), 0
	s := open(b, kv)
	for b.Loop() {
		i++
		ct.Must(s.PutRoute(b.Context(), fmt.Sprint("r", i), route))
	}
	start := time.Now()
	open(b, kv)
	b.ReportMetric(time.Since(start).Seconds(), "s/open")
}

func TestOverridesAreBoundedAndReachEveryReplica(t *testing.T) {
	kv := bucket(t)
	writer, now := open(t, kv), time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	ct.Must(writer.Apply(t.Context(), ct.Must(configfile.Parse("test", []byte(ct.OnCall))), nil))
	hour := func(i int) wire.Override {
		return wire.Override{Person: "bo", From: now.Add(time.Duration(i) * time.Hour), Until: now.Add(time.Duration(i+1) * time.Hour)}
	}
	for i := range MaxOverrides {
		ct.Must(writer.AddOverride(t.Context(), "primary", hour(i), now))
	}
	if _, err := writer.AddOverride(t.Context(), "primary", hour(MaxOverrides), now); !errors.Is(err, ErrConflict) {
		t.Errorf("one too many gives %v", err)
	}
	added := ct.Must(writer.AddOverride(t.Context(), "primary", hour(MaxOverrides), now.Add(time.Hour)))
	reader := open(t, kv)
	if s := reader.Current(); len(s.Overrides("primary")) != MaxOverrides || s.OnCall("primary").At(added.From).Override != added.ID {
		t.Errorf("another replica has %d, and %+v", len(s.Overrides("primary")), s.OnCall("primary").At(added.From))
	}
	withoutBo := strings.NewReplacer("[ann, bo]", "[ann]", "  bo:", "  cy:").Replace(ct.OnCall)
	ct.Must(writer.Apply(t.Context(), ct.Must(configfile.Parse("test", []byte(withoutBo))), nil))
	if got := synced(t, reader).OnCall("primary").At(added.From); got.Person != "ann" {
		t.Errorf("with bo gone, got %+v", got)
	}
}

func TestNoApplyThatIsCutShortLeavesANoticeWithoutItsRoute(t *testing.T) {
	// Each list is a chain of routes, of which each tells the next of its endings. Names do not sort as the chain runs.
	chain := func(names ...string) *config.Config {
		yaml := "routes:\n"
		for i, name := range names {
			onEnd := ""
			if i+1 < len(names) {
				onEnd = "on_end: " + names[i+1] + ","
			}
			yaml += fmt.Sprintf("  %s: { %s connectors: [{ name: out, stdout }] }\n", name, onEnd)
		}
		return ct.Parsed(yaml)
	}
	kv := bucket(t)
	watcher := open(t, kv)
	writer := open(t, spy{kv, func(key string) error {
		s := synced(t, watcher)
		for name, route := range s.Routes() {
			if err := configcheck.References(s, name, route); err != nil {
				t.Errorf("before %s is written, the route %s has: %v", key, name, err)
			}
		}
		return nil
	}})
	for _, cfg := range []*config.Config{chain("a", "c", "b"), chain("b", "c", "a"), chain("z")} {
		ct.Must(writer.Apply(t.Context(), cfg, nil))
	}
	wantState(t, synced(t, watcher), "[z] []")
}

func TestAChainOfEndingsCannotGrowPastItsLimitAtItsTail(t *testing.T) {
	s := open(t, bucket(t))
	link := func(from int) error {
		ct.Must(s.PutRoute(t.Context(), fmt.Sprint("r", from+1), apiRoute("")))
		_, err := s.PutRoute(t.Context(), fmt.Sprint("r", from), apiRoute(fmt.Sprintf(`"on_end": "r%d",`, from+1)))
		return err
	}
	for from := 1; from < 8; from++ {
		if err := link(from); err != nil {
			t.Fatal(err)
		}
	}
	ct.WantError(t, link(8), "more than 8 routes")
	if _, err := s.PutRoute(t.Context(), "r1", apiRoute(`"on_end": "r2", "ttl": "1h",`)); err != nil {
		t.Errorf("the head of the chain cannot be edited: %v", err)
	}
}
