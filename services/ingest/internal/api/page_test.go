package api

import (
	"cmp"
	"flag"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// Properties are checked on the same inputs at each run, unless -rapid.seed is given.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestPagingThroughShortPagesMissesNothing(t *testing.T) {
	type page struct {
		items []int
		more  bool
	}
	rapid.Check(t, func(t *rapid.T) {
		shardOf := rapid.SliceOfN(rapid.IntRange(0, 3), 0, 60).Draw(t, "shards")
		limit := rapid.IntRange(1, 10).Draw(t, "limit")
		var listed []int
		for more := true; more; {
			pages, fits := make([]page, 4), rapid.IntRange(1, limit).Draw(t, "fits")
			for item := len(listed); item < len(shardOf); item++ {
				if p := &pages[shardOf[item]]; len(p.items) < fits {
					p.items = append(p.items, item)
				} else {
					p.more = true
				}
			}
			var merged []int
			merged, more = mergePages(pages, limit, func(p page) ([]int, bool) { return p.items, p.more }, cmp.Compare)
			if listed = append(listed, merged...); len(merged) > limit || more && len(merged) == 0 {
				t.Fatalf("a page of %d", len(merged))
			}
		}
		for i := range shardOf {
			if slices.Index(listed, i) != i {
				t.Fatalf("listed %v of %d", listed, len(shardOf))
			}
		}
	})
}
