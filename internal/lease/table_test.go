package lease

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// Properties are checked on the same inputs at each run, unless -rapid.seed is given.
func init() { _ = flag.Set("rapid.seed", "1") }

// From any table, members that take their share and give up their surplus reach an even spread,
// and none both gives and takes.
func TestSharesSettleEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tb, names := table{Members: map[string]member{}}, []string{""}
		var staying []string
		for i := range rapid.IntRange(1, 9).Draw(t, "members") {
			name, leaving := fmt.Sprint("m", i), i > 0 && rapid.Bool().Draw(t, "leaving")
			tb.Members[name], names = member{Leaving: leaving}, append(names, name)
			if !leaving {
				staying = append(staying, name)
			}
		}
		tb.Owners = rapid.SliceOfN(rapid.SampledFrom(names), 1, 16).Draw(t, "owners")
		gave, took := map[string]bool{}, map[string]bool{}
		for range 3 {
			for _, name := range rapid.Permutation(names[1:]).Draw(t, "order") {
				had := len(tb.owned(name))
				for _, shard := range tb.fill(name) {
					tb.Owners[shard], gave[name] = "", true
				}
				if took[name] = took[name] || len(tb.owned(name)) > had; gave[name] && took[name] {
					t.Fatalf("%s both gave and took shards", name)
				}
			}
		}
		var counts []int
		for _, name := range staying {
			counts = append(counts, len(tb.owned(name)))
		}
		if slices.ContainsFunc(tb.Owners, func(name string) bool { return !slices.Contains(staying, name) }) || slices.Max(counts)-slices.Min(counts) > 1 {
			t.Fatalf("settled at %q", tb.Owners)
		}
	})
}
