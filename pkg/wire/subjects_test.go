package wire_test

import (
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/pkg/wire"
)

func TestShardsAreEvenAndNeverChange(t *testing.T) {
	counts := make([]int, 4)
	for i := range 4000 {
		counts[wire.Shard("route-"+strconv.Itoa(i), len(counts))]++
	}
	for shard, n := range counts {
		if n < 900 || n > 1100 {
			t.Errorf("shard %d has %d of 4,000", shard, n)
		}
	}
	if got := []int{wire.Shard("sms", 64), wire.Shard("orders", 64), wire.Shard("T-17", 64)}; !cmp.Equal(got, []int{8, 37, 37}) {
		t.Errorf("got %v: stored work would be looked for in the wrong shard", got)
	}
}
