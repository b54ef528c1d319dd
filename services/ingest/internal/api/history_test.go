package api

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// Each shard gives up at random, with a short or empty page. The merged pages still hold every entry once, newest first.
func TestMergedPagesOfHistoryAreWholeAndInOrder(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		shards := make([][]protocol.PlacedEntry, 3)
		var want []time.Time
		for i := range 40 {
			shard, at := random.IntN(len(shards)), time.Unix(int64(i/2), 0)
			shards[shard], want = append(shards[shard], protocol.PlacedEntry{Place: uint64(i + 1), HistoryEntry: wire.HistoryEntry{At: at}}), append(want, at)
		}
		var got []time.Time
		for cursor, more := "", true; more; more = cursor != "" {
			before, _ := parseHistoryCursor(cursor, len(shards), math.MaxUint64)
			pages := make([]protocol.HistoryPage, len(shards))
			for i, entries := range shards {
				for _, e := range slices.Backward(entries) {
					if p := &pages[i]; e.Place < before[i] && random.IntN(4) == 0 {
						p.Rest, p.Reached = e.Place+1, e.At
						break
					} else if e.Place < before[i] {
						p.Entries = append(p.Entries, e)
					}
				}
			}
			history := mergeHistory(pages, 1+random.IntN(8))
			for _, e := range history.Entries {
				got = append(got, e.At)
			}
			cursor = history.Next
		}
		if slices.Reverse(got); !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v", seed, got)
		}
	}
}

// FuzzHistoryCursor holds that a cursor which is accepted has a position for each shard, and can be written and read again.
func FuzzHistoryCursor(f *testing.F) {
	f.Add(historyCursor{0, 1 << 40, 7}.String())
	f.Add("gICA")
	f.Fuzz(func(t *testing.T, text string) {
		const shards = 3
		if cursor, ok := parseHistoryCursor(text, shards, 1); ok {
			if again, ok := parseHistoryCursor(cursor.String(), shards, 1); !ok || len(cursor) != shards || !slices.Equal(again, cursor) {
				t.Errorf("%q is %d, and then %d", text, []uint64(cursor), []uint64(again))
			}
		}
	})
}
