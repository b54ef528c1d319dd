package bundleq

import (
	"cmp"
	"hash/maphash"
	"slices"
)

// MaxFlips is the longest countdown.
const MaxFlips = 64

const (
	// ringSize exceeds the furthest that a bundle can be due: MaxFlips, and a first value's grace.
	ringSize = 2 * MaxFlips

	firstAverage = 2
	// smoothing is the share of an average that one run replaces.
	smoothing = 1.0 / 8
	// generationSize bounds the averages. A key is forgotten, and starts again from
	// firstAverage, some time after this many others have had a value since its last.
	generationSize = 1 << 15
)

// ring holds the open bundles by the position at which each is due, so that a value lowers every
// other key's countdown without touching any.
type ring[K comparable, V any] struct {
	// A bundle is entered again with each of its values, and the entries that this outdates stay
	// until their position comes.
	slots [ringSize][]*pending[K, V]
}

func newRing[K comparable, V any]() (r ring[K, V]) {
	for i := range r.slots {
		r.slots[i] = make([]*pending[K, V], 0, MaxFlips+1) // one for each value that can be due there
	}
	return r
}

// reset restarts the countdown of b, whose last value is at position.
func (r *ring[K, V]) reset(b *pending[K, V], position uint64, flips int) {
	if due := max(position, b.first+1) + uint64(flips); due != b.due {
		b.due = due
		r.slots[due%ringSize] = append(r.slots[due%ringSize], b)
	}
}

// expire returns the bundles whose countdown ends at position, oldest first; some may have closed
// already. It must be called for every position. The result is valid until the next reset.
func (r *ring[K, V]) expire(position uint64) []*pending[K, V] {
	slot := &r.slots[position%ringSize]
	due := slices.DeleteFunc(*slot, func(b *pending[K, V]) bool { return b.due != position })
	*slot = due[:0]
	if len(due) > 1 {
		slices.SortFunc(due, func(a, b *pending[K, V]) int { return cmp.Compare(a.first, b.first) })
	}
	return due
}

// runs keeps each key's rolling average of its runs of adjacent values.
type runs[K comparable] struct {
	// Averages go by a hash of the key: that bounds their size and keeps no key in memory,
	// and two keys that shared one would only be bundled a little differently.
	seed          maphash.Seed
	recent, older map[uint64]float32

	// The run under way; length is 0 if there is none.
	hash    uint64
	length  int
	average float32
}

func newRuns[K comparable]() runs[K] {
	return runs[K]{seed: maphash.MakeSeed(), recent: map[uint64]float32{}, older: map[uint64]float32{}}
}

// extend counts a value for k, and returns k's flips.
func (r *runs[K]) extend(k K) int {
	if hash := maphash.Comparable(r.seed, k); r.length == 0 || hash != r.hash {
		r.end()
		r.hash = hash
		r.average = r.recent[hash]
		if r.average == 0 {
			r.average = cmp.Or(r.older[hash], firstAverage)
		}
	}
	r.length++
	return max(1, int(r.average+0.5))
}

// end ends the run under way, if there is one.
func (r *runs[K]) end() {
	if r.length == 0 {
		return
	}
	if len(r.recent) == generationSize {
		r.recent, r.older = r.older, r.recent
		clear(r.recent)
	}
	r.recent[r.hash] = r.average + (float32(min(r.length, MaxFlips))-r.average)*smoothing
	r.length = 0
}
