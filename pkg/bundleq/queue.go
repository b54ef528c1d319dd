package bundleq

import (
	"iter"
	"slices"
	"time"
)

// Queue holds every value that has been added and not yet taken. It is for one goroutine at a time.
type Queue[K comparable, V any] struct {
	maxAge   time.Duration
	position uint64 // of the last value, from 1
	ring     ring[K, V]
	runs     runs[K]

	// filling has the bundle, open or closed, that each key's next value may join.
	filling map[K]*pending[K, V]
	// open is in order of opening. Each has had one of the last MaxFlips+1 values, which bounds them.
	open []*pending[K, V]
	// closed is in order of closing, which keeps each key's values in order. Those before taken are gone.
	closed []*pending[K, V]
	taken  int

	free   freeList[K, V]
	values []V // of the bundle that Take is yielding
}

// New returns an empty queue, in which [Queue.CloseOld] closes a bundle maxAge after its first value.
func New[K comparable, V any](maxAge time.Duration) *Queue[K, V] {
	return &Queue[K, V]{maxAge: maxAge, ring: newRing[K, V](), runs: newRuns[K](), filling: map[K]*pending[K, V]{}}
}

// Add takes the next value of the input. size counts against the rule's MaxBytes. A key's rule may change from
// one value to the next, and its values still leave in order.
func (q *Queue[K, V]) Add(now time.Time, key K, value V, size int, rule Rule) {
	q.position++
	flips, fixed := min(rule.Flips, MaxFlips), rule.Flips > 0
	if fixed || rule.MaxValues == 1 {
		q.runs.end()
	} else {
		flips = q.runs.extend(key)
	}

	b := q.filling[key]
	if b != nil && (!b.hasRoom(size, rule) || fixed && !b.open) {
		q.stopFilling(b)
		b = nil
	}
	if b == nil {
		b = q.begin(now, key, value, size, rule)
	} else {
		q.free.push(b, value, size)
		if !b.hasRoom(1, rule) {
			q.stopFilling(b)
		}
	}
	if b.open {
		q.ring.reset(b, q.position, flips)
	}
	for _, due := range q.ring.expire(q.position) {
		q.close(due, Flipped)
	}
}

// begin makes a value the first of a bundle.
func (q *Queue[K, V]) begin(now time.Time, key K, value V, size int, rule Rule) *pending[K, V] {
	b := q.free.newBundle()
	b.key = key
	q.free.push(b, value, size)
	if !b.hasRoom(1, rule) {
		b.reason = Full
		q.closed = append(q.closed, b)
		return b
	}
	b.open, b.first, b.opened = true, q.position, now
	q.filling[key] = b
	q.open = append(q.open, b)
	return b
}

func (q *Queue[K, V]) stopFilling(b *pending[K, V]) {
	delete(q.filling, b.key)
	q.close(b, Full)
}

// close does nothing to a bundle that is closed already.
func (q *Queue[K, V]) close(b *pending[K, V], why Reason) {
	if !b.open {
		return
	}
	b.open, b.reason = false, why
	i := slices.Index(q.open, b)
	q.open = slices.Delete(q.open, i, i+1)
	q.closed = append(q.closed, b)
}

// CloseAll closes every open bundle: with [Dry] when no value is waiting to be added, or with [Full] at a
// limit of the caller's own.
func (q *Queue[K, V]) CloseAll(why Reason) {
	for len(q.open) > 0 {
		q.close(q.open[0], why)
	}
}

// CloseOld closes the bundles that have reached the maximum age, and returns when the next will, or the zero time.
func (q *Queue[K, V]) CloseOld(now time.Time) time.Time {
	for len(q.open) > 0 {
		if deadline := q.open[0].opened.Add(q.maxAge); now.Before(deadline) {
			return deadline
		}
		q.close(q.open[0], Old)
	}
	return time.Time{}
}

// Closed is the number of bundles that wait to be taken.
func (q *Queue[K, V]) Closed() int { return len(q.closed) - q.taken }

// Take removes and yields the closed bundles, in the order in which they closed. A bundle's Values are
// valid only until the loop goes on or ends: clone them to keep them.
func (q *Queue[K, V]) Take() iter.Seq[Bundle[K, V]] {
	return func(yield func(Bundle[K, V]) bool) {
		for more := true; more && q.Closed() > 0; {
			more = yield(q.takeNext())
			clear(q.values)
		}
	}
}

func (q *Queue[K, V]) takeNext() Bundle[K, V] {
	b := q.closed[q.taken]
	q.taken++
	if q.taken > len(q.closed)/2 {
		q.closed, q.taken = slices.Delete(q.closed, 0, q.taken), 0
	}
	if q.filling[b.key] == b {
		delete(q.filling, b.key)
	}
	taken := Bundle[K, V]{Key: b.key, Reason: b.reason}
	q.values = q.free.release(b, q.values[:0])
	taken.Values = q.values
	return taken
}

// Open yields the key and first value of each open bundle, oldest first. An open bundle has every value of its
// key from that one on, so once the closed ones are taken, these say where to read the input again after a crash.
func (q *Queue[K, V]) Open() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, b := range q.open {
			if !yield(b.key, b.head.value) {
				return
			}
		}
	}
}
