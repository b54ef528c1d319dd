package admission

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// backlog is the memory that the owners have in these tests.
const backlog = 256 * mib

func inMemory(routes map[string]int64) shardReading {
	return shardReading{dispatcherAsked: true, usage: &protocol.Usage{Memory: memory.Shares{Backlog: backlog}.Usage(routes)}}
}

func taking(name string, bytes int64) Claim {
	return Claim{Name: name, Load: Load{Bytes: max(bytes/8, 1), Memory: bytes}}
}

func TestARouteMayFillMostOfTheMemoryThatTheOthersLeave(t *testing.T) {
	s := newStore()
	s.read(0, inMemory(map[string]int64{"a": 223 * mib}))
	s.wantFor(t, taking("a", mib), "", false)
	s.wantFor(t, taking("a", mib+1), wire.CodeRouteFull, false)
	s.wantFor(t, taking("b", 28*mib), "", false)
	s.wantFor(t, taking("b", 29*mib), wire.CodeRouteFull, false)
	s.wantFor(t, taking("b", 225*mib), wire.CodeTooLarge, false)
}

func TestHoweverManyRoutesAreFullAnotherMayHoldALittle(t *testing.T) {
	s := newStore()
	s.read(0, inMemory(map[string]int64{"a": 224 * mib, "b": 28 * mib, "c": 4 * mib}))
	s.wantFor(t, taking("d", mib), "", false)
	s.wantFor(t, taking("d", mib+1), wire.CodeRouteFull, false)
	s.read(0, inMemory(map[string]int64{"a": 272 * mib}))
	s.wantFor(t, taking("d", 1), wire.CodeMemoryFull, false)
}

func TestWhatIsOnItsWayCountsUntilItsOwnerHasIt(t *testing.T) {
	s := newStore()
	s.charge(taking("a", 224*mib))
	unread := inMemory(nil)
	unread.main = 28 * mib
	s.read(0, unread)
	s.wantFor(t, taking("a", mib), wire.CodeRouteFull, true)
	s.read(2*time.Second, unread)
	s.wantFor(t, taking("a", mib), wire.CodeRouteFull, false)
	s.wantFor(t, taking("b", mib), "", false)
	s.read(0, inMemory(nil))
	s.wantFor(t, taking("a", mib), "", false)
}

func TestWhatOtherReplicasAcceptedCounts(t *testing.T) {
	s := newStore()
	unread := inMemory(nil)
	unread.main, unread.undispatched = 60*mib, 60*mib
	s.read(0, unread)
	s.wantFor(t, taking("a", 10*mib), "", false)
	s.wantFor(t, taking("a", 20*mib), wire.CodeRouteFull, true)
}

func TestAnOwnerThatStopsAnsweringHoldsWhatItLastDid(t *testing.T) {
	s := newStore()
	s.read(0, inMemory(map[string]int64{"a": 200 * mib}))
	s.charge(taking("a", 24*mib))
	s.read(0, shardReading{dispatcherAsked: true, messages: 50 * mib})
	s.wantFor(t, taking("a", mib), wire.CodeRouteFull, false)
	s.wantFor(t, taking("b", mib), "", false)
}

func TestAnOwnerThatHasNeverAnsweredIsJudgedByItsJournal(t *testing.T) {
	s := newStore()
	s.dispatchers.limit = backlog
	s.read(0, shardReading{dispatcherAsked: true, messages: 100 * mib, progress: 100 * mib})
	s.wantFor(t, taking("a", 10*mib), "", false)
	s.wantFor(t, taking("a", 20*mib), wire.CodeRouteFull, false)
}

func TestMuchIsAdmittedOnlyOnceTheOwnersHaveBeenAsked(t *testing.T) {
	s := newStore()
	s.read(0, shardReading{})
	s.wantFor(t, taking("a", mib), "", false)
	s.wantFor(t, taking("a", 300*mib), wire.CodeBusy, true)
	if r := s.nextReading(s.now); !r.askDispatchers || r.askEscalators {
		t.Errorf("the next reading is %+v", r)
	}
}

func TestTicketsAndMessagesShareMemoryOnlyInOneProcess(t *testing.T) {
	for _, shared := range []bool{false, true} {
		s, shares := newStore(), memory.Shares{Backlog: backlog, BacklogShared: shared}
		s.read(0, shardReading{
			dispatcherAsked: true, usage: &protocol.Usage{Memory: shares.Usage(nil)},
			escalatorAsked: true, escalator: &protocol.EscalatorStatus{Memory: shares.Usage(map[string]int64{"a": 224 * mib})},
		})
		s.wantFor(t, Claim{Name: "a", Policy: true, Load: Load{Memory: 1}}, wire.CodeMemoryFull, false)
		s.wantFor(t, Claim{Name: "b", Policy: true, Load: Load{Memory: mib}}, "", false)
		if status := s.status(); status.MemoryBytes != 224*mib || status.MemoryLimitBytes != backlog {
			t.Errorf("the status is %+v", status)
		}
		s.wantFor(t, taking("a", mib), "", false)
		s.wantFor(t, taking("a", 100*mib), map[bool]wire.ProblemCode{true: wire.CodeRouteFull}[shared], false)
	}
}

func TestTransitForgetsTheOldestFirst(t *testing.T) {
	var in transit
	for range 3 * maxGroups {
		in.admit("large", Load{Bytes: 1000, Memory: 10})
		in.keep(1 << 20)
	}
	in.admit("small", Load{Bytes: 100, Memory: 1000})
	in.keep(600)
	if large, small := in.of["large"], in.of["small"]; large.Memory != 5 || small.Memory != 1000 || in.total.Bytes != 600 {
		t.Errorf("it keeps %+v", in.loads)
	}
}
