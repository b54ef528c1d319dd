package memory

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice/pkg/wire"
)

func TestTheSharesFitTheLimitAndTheBacklogGrowsWithIt(t *testing.T) {
	var last int64
	for limit := int64(128 * mib); limit <= Unlimited; limit += limit / 3 {
		s := Divide(limit, nil, true)
		sum := s.NATS + s.MediumBodies + s.LargeBodies + s.Published + s.Unstored + s.Packs + s.Requests + s.RememberedIDs + s.Answers +
			s.DueBacklog + s.Outcomes + s.Unopened + s.Backlog
		if sum > limit-limit/garbagePart || s.Backlog <= last || s.LargeBodies <= wire.MaxRequest {
			t.Fatalf("the shares come to %d: %+v", sum, s)
		}
		if apart := Divide(limit, []wire.Service{wire.Dispatcher}, false); apart.Backlog <= s.Backlog || apart.BacklogShared || !s.BacklogShared {
			t.Fatalf("a dispatcher alone has %+v", apart)
		}
		last = s.Backlog
	}
}

func TestAContainerOf256MiBHolds200000Messages(t *testing.T) {
	backlog := 200_000 * Message("+15550100123", "")
	if room := Divide(256*mib*9/10, nil, true).Backlog; !Fits(backlog, backlog, room, SenderShare) {
		t.Errorf("they count for %d bytes, and the room is %d", backlog, room)
	}
}

func TestAReportCountsAllAndNamesTheLargest(t *testing.T) {
	held := map[string]int64{}
	for n := range int64(1000) {
		held[fmt.Sprint(n)] = n
	}
	if total, largest := Largest(held); total != 999*1000/2 || len(largest) != maxHolders || largest[fmt.Sprint(1000-maxHolders)] == 0 {
		t.Errorf("%d bytes in all, and %d named", total, len(largest))
	}
}
