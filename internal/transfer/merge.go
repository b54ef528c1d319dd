package transfer

import (
	"iter"

	"github.com/sluice/sluice/internal/record"
)

// merge makes one sequence of runs that are each in order of time, and keeps each one's order. A record that has
// no time has that of the one before it.
func merge(runs []iter.Seq[record.Record], timeOf func(record.Record) (int64, bool)) iter.Seq[record.Record] {
	if len(runs) == 1 {
		return runs[0]
	}
	type head struct {
		next func() (record.Record, bool)
		rec  record.Record // nil at the run's end
		at   int64
	}
	advance := func(h *head) {
		h.rec, _ = h.next()
		if h.rec != nil {
			if at, ok := timeOf(h.rec); ok {
				h.at = at
			}
		}
	}
	return func(yield func(record.Record) bool) {
		heads := make([]head, len(runs))
		for i, run := range runs {
			var stop func()
			heads[i].next, stop = iter.Pull(run)
			defer stop()
			advance(&heads[i])
		}
		for {
			var first *head
			for i := range heads { // of which there is one for each shard at most
				if h := &heads[i]; h.rec != nil && (first == nil || h.at < first.at) {
					first = h
				}
			}
			if first == nil || !yield(first.rec) {
				return
			}
			advance(first)
		}
	}
}
