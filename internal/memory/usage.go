package memory

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/protocol"
)

// maxHolders is how many of a shard's largest routes or policies admission hears of. No smaller one can hold a large share.
const maxHolders = 256

// Largest adds up the bytes that routes or policies hold, and deletes all but the largest of them.
func Largest(held map[string]int64) (total int64, largest map[string]int64) {
	for _, bytes := range held {
		total += bytes
	}
	if len(held) > maxHolders {
		for _, name := range slices.SortedFunc(maps.Keys(held), func(a, b string) int { return cmp.Compare(held[b], held[a]) })[maxHolders:] {
			delete(held, name)
		}
	}
	return total, held
}

// Usage is the report of a shard whose routes or policies hold that much of the backlog's memory.
func (s Shares) Usage(held map[string]int64) protocol.MemoryUsage {
	usage := protocol.MemoryUsage{Limit: s.Backlog, Shared: s.BacklogShared}
	usage.Bytes, usage.Holders = Largest(held)
	return usage
}
