package protocol_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/protocol"
)

func TestShardsAreEvenAndNeverChange(t *testing.T) {
	counts := make([]int, 4)
	for i := range 4000 {
		counts[protocol.Shard("route-"+strconv.Itoa(i), len(counts))]++
	}
	for shard, n := range counts {
		if n < 900 || n > 1100 {
			t.Errorf("shard %d has %d of 4,000", shard, n)
		}
	}
	if got := []int{protocol.Shard("sms", 64), protocol.Shard("orders", 64), protocol.Shard("T-17", 64)}; !cmp.Equal(got, []int{8, 37, 37}) {
		t.Errorf("got %v: stored work would be looked for in the wrong shard", got)
	}
}

func TestTicketsRankMostUrgentFirst(t *testing.T) {
	early, late := time.Unix(1, 0), time.Unix(2, 0)
	want := []protocol.TicketRank{
		{Priority: 1, OpenedAt: late},
		{Priority: 4, OpenedAt: early, Key: "b"},
		{Priority: 4, OpenedAt: late, Key: "a", Policy: "a"},
		{Priority: 4, OpenedAt: late, Key: "a", Policy: "b"},
		{OpenedAt: early},
		{Resolved: true, Priority: 1, OpenedAt: early},
	}
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, protocol.TicketRank.Compare)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
