package admission

import (
	"math"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
)

const mib = 1 << 20

var roomy = memory.Divide(memory.Unlimited, nil, true)

// store is a budget of one shard and a capacity of 3,840 MiB, read as the test says.
type store struct {
	*budget
	now time.Time
}

func newStore() *store {
	const limit = (2*3840*mib + service.MaxCopying) * 16 / 15
	return &store{newBudget(service.StoreShares{Limit: limit, Logs: limit, Capacity: 3840 * mib}, roomy, 1), time.Unix(1e9, 0)}
}

func (s *store) read(after time.Duration, shard shardReading) {
	s.now = s.now.Add(after)
	s.finished = s.admitted
	s.update(reading{shards: []shardReading{shard}, freeDisk: math.MaxInt64, finished: s.finished, ended: s.now})
}

func (s *store) want(t *testing.T, route string, bytes int64, code wire.ProblemCode, wait bool) {
	t.Helper()
	s.wantFor(t, Claim{Name: route, Load: Load{Bytes: bytes}}, code, wait)
}

func (s *store) wantFor(t *testing.T, c Claim, code wire.ProblemCode, wait bool) {
	t.Helper()
	claims := []Claim{c}
	_, waits := (&Gate{budget: s.budget}).check(s.now, claims, false)
	var got wire.ProblemCode
	if claims[0].Refusal != nil {
		got = claims[0].Refusal.Code
	}
	if got != code || waits != wait {
		t.Errorf("%+v: refusal %q, wait %v; want %q, %v", c, got, waits, code, wait)
	}
}

func holding(routes map[string]int64) shardReading {
	usage := &protocol.Usage{Routes: routes}
	for _, n := range routes {
		usage.Bytes += n
	}
	return shardReading{messages: usage.Bytes, usage: usage}
}

func TestARouteMayHoldHalfOfWhatTheOthersLeave(t *testing.T) {
	s := newStore()
	s.read(0, holding(map[string]int64{"a": 1920 * mib}))
	s.want(t, "a", 1, "", false)
	s.read(0, holding(map[string]int64{"a": 1921 * mib, "b": 959 * mib}))
	s.want(t, "a", 1, wire.CodeRouteFull, false)
	s.want(t, "b", 1, "", false)
	s.read(0, holding(map[string]int64{"a": 1921 * mib, "b": 960 * mib}))
	s.want(t, "b", 1, wire.CodeRouteFull, false)
	s.want(t, "c", 1, "", false)
	s.want(t, "c", 960*mib, wire.CodeStoreFull, false)
}

func TestARoutesNoticesOnAnotherShardCountAgainstIt(t *testing.T) {
	s := newStore()
	s.budget = newBudget(s.store, roomy, 2)
	s.update(reading{shards: []shardReading{holding(nil), holding(map[string]int64{"a": 1921 * mib})}, freeDisk: math.MaxInt64, ended: s.now})
	s.want(t, "a", 1, wire.CodeRouteFull, false)
	s.want(t, "b", 1, "", false)
}

func TestOthersTrafficDoesNotDelayAVerdict(t *testing.T) {
	s := newStore()
	for cut, held := range []int64{1915 * mib, 1925 * mib} {
		busy := holding(map[string]int64{"a": held})
		busy.main, busy.moved = 50*mib, uint64(cut)
		s.read(0, busy)
		s.charge(Claim{Name: "b", Load: Load{Bytes: mib}})
		s.want(t, "a", 1, []wire.ProblemCode{"", wire.CodeRouteFull}[cut], false)
	}
}

func TestAPolicySharesAsARouteDoes(t *testing.T) {
	s := newStore()
	s.read(0, shardReading{tickets: 2000 * mib, escalator: &protocol.EscalatorStatus{TicketBytes: 2000 * mib, Policies: map[string]int64{"a": 2000 * mib}}})
	s.wantFor(t, Claim{Name: "a", Policy: true, Load: Load{Bytes: 1}}, wire.CodeStoreFull, false)
	s.wantFor(t, Claim{Name: "b", Policy: true, Load: Load{Bytes: 1}}, "", false)
	s.want(t, "a", 1, "", false)
}

func TestWhatTheJournalWillAddCountsFromTheStart(t *testing.T) {
	s := newStore()
	s.charge(Claim{Name: "a", Load: Load{Bytes: 500 * mib, Index: 1500 * mib}})
	s.read(0, shardReading{main: 500 * mib, usage: &protocol.Usage{}})
	s.read(2*time.Second, shardReading{main: 500 * mib, usage: &protocol.Usage{}})
	s.want(t, "a", 1, wire.CodeRouteFull, false)
	s.want(t, "b", 1, "", false)
}

func TestWithoutADispatcherARouteIsChargedWhatItSent(t *testing.T) {
	s := newStore()
	s.charge(Claim{Name: "a", Load: Load{Bytes: 2000 * mib}})
	s.read(0, shardReading{messages: 2000 * mib, moved: 1})
	s.want(t, "a", 1, wire.CodeRouteFull, false)
	s.want(t, "b", 1, "", false)
	s.read(time.Second, holding(nil))
	s.want(t, "a", 1, "", false)
}

func TestLagHoldsWhileItDrainsAndRefusesOnceItIsStuck(t *testing.T) {
	s := newStore()
	s.read(0, shardReading{main: 200 * mib, moved: 1})
	s.want(t, "a", mib, "", true)
	s.want(t, "a", 100, "", false)
	s.read(2*time.Second, shardReading{main: 200 * mib, moved: 1})
	s.want(t, "a", mib, "", false)
	s.read(0, shardReading{main: 2000 * mib, moved: 1})
	s.want(t, "a", 1, wire.CodeLagging, false)
	s.read(0, shardReading{main: 2000 * mib, moved: 2})
	s.want(t, "a", 1, wire.CodeLagging, true)
}

func TestOneReadingVouchesForLittle(t *testing.T) {
	s := newStore()
	s.read(0, shardReading{})
	s.charge(Claim{Name: "a", Load: Load{Bytes: 700 * mib}})
	s.want(t, "b", 50*mib, "", false)
	s.want(t, "b", 100*mib, wire.CodeBusy, true)
	s.read(0, shardReading{})
	s.now = s.now.Add(time.Hour)
	s.want(t, "b", mib, "", false)
	s.want(t, "b", 100*mib, wire.CodeBusy, true)
}

func TestGarbageAndTheRoomToCleanItCount(t *testing.T) {
	s := newStore()
	s.read(0, shardReading{messages: s.store.Limit - 100*mib, usage: &protocol.Usage{Bytes: 99 * mib}})
	s.want(t, "a", 1, "", false)
	s.read(0, shardReading{messages: s.store.Limit - 100*mib, usage: &protocol.Usage{Bytes: 101 * mib}})
	s.want(t, "a", 1, wire.CodeStoreFull, false)
}

// Garbage that no cleaner would touch must not refuse what the capacity allows, or that would last for good.
func TestLastingGarbageNeverFillsTheStore(t *testing.T) {
	for limit := int64(mib); limit < 1<<40; limit *= 2 {
		s := newStore()
		s.budget = newBudget(service.DivideStore(limit, 1), roomy, 1)
		live := s.store.Capacity * 9 / 10
		s.read(0, shardReading{messages: 2*live + s.store.TotalGarbageAllowance, usage: &protocol.Usage{Bytes: live}})
		s.want(t, "a", 1, "", false)
	}
}

func TestWhatTheDispatcherHasYetToBeToldOfIsLag(t *testing.T) {
	s := newStore()
	s.read(0, shardReading{messages: 2000 * mib, bundled: 2000 * mib, usage: &protocol.Usage{}, moved: 1})
	s.want(t, "a", 1, wire.CodeLagging, true)
	s.read(0, shardReading{messages: 2000 * mib, usage: &protocol.Usage{Bytes: 10 * mib}, moved: 2})
	s.want(t, "a", 1, "", false)
}
