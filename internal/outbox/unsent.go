package outbox

import (
	"cmp"
	"slices"
)

// Unsent yields, lane by lane and in order, the items that are not known to be stored at their destinations.
// It is for an export, and changes nothing. It also serves after [Outbox.Resume] has found items missing.
func (o *Outbox) Unsent(yield func(*Batch) bool) {
	for i := range o.lanes {
		l := &o.lanes[i]
		queue := slices.SortedFunc(slices.Values(l.queue), func(a, b queued) int { return cmp.Compare(a.number, b.number) })
		for len(queue) > 0 {
			b := &Batch{Side: l.side, Target: l.target, First: queue[0].number}
			for len(queue) > 0 && len(b.Items) < MaxSideBatch && queue[0].number == b.First+uint64(len(b.Items)) {
				b.Items, queue = append(b.Items, Item{Body: queue[0].entry.body, Index: queue[0].index}), queue[1:]
			}
			if !yield(b) {
				return
			}
		}
	}
}
