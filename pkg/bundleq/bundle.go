package bundleq

import "time"

// Rule says how one key's values are bundled. The zero value sets no size limit, and adapts the flips.
type Rule struct {
	// MaxValues and MaxBytes bound a bundle; 0 means no bound. A value larger than MaxBytes goes alone.
	MaxValues, MaxBytes int
	// Flips is how many values of other keys close a bundle, up to [MaxFlips]. With 0 it adapts, and a closed
	// bundle goes on filling until it is taken, so that bundles grow when the taker is slow.
	Flips int
}

// Reason is why a bundle closed.
type Reason int

// The reasons.
const (
	Full    Reason = iota // it reached a size limit
	Flipped               // its countdown ran out
	Dry                   // the input ran dry
	Old                   // it reached the maximum age
)

// String returns "full", "flips", "dry" or "age".
func (r Reason) String() string {
	return [...]string{Full: "full", Flipped: "flips", Dry: "dry", Old: "age"}[r]
}

// Bundle is the values of one key, in the order in which they were added.
type Bundle[K comparable, V any] struct {
	Key    K
	Values []V
	Reason Reason
}

// pending is a bundle that has not been taken: first open, and then closed.
type pending[K comparable, V any] struct {
	key          K
	head, tail   *node[V]
	count, bytes int

	open       bool
	reason     Reason
	first, due uint64 // positions
	opened     time.Time
}

type node[V any] struct {
	value V
	next  *node[V]
}

// hasRoom reports whether a value of this size may join.
func (b *pending[K, V]) hasRoom(size int, r Rule) bool {
	return (r.MaxValues <= 0 || b.count < r.MaxValues) && (r.MaxBytes <= 0 || b.bytes+size <= r.MaxBytes)
}

// freeList reuses bundles and nodes, so they number no more than were ever held at once.
type freeList[K comparable, V any] struct {
	bundles []*pending[K, V]
	nodes   *node[V]
}

func (f *freeList[K, V]) newBundle() *pending[K, V] {
	last := len(f.bundles) - 1
	if last < 0 {
		return new(pending[K, V])
	}
	b := f.bundles[last]
	f.bundles = f.bundles[:last]
	return b
}

// push appends a value to b.
func (f *freeList[K, V]) push(b *pending[K, V], value V, size int) {
	n := f.nodes
	if n == nil {
		n = new(node[V])
	}
	f.nodes = n.next
	n.value, n.next = value, nil
	if b.head == nil {
		b.head = n
	} else {
		b.tail.next = n
	}
	b.tail = n
	b.count++
	b.bytes += size
}

// release appends b's values to values, and takes b's storage back.
func (f *freeList[K, V]) release(b *pending[K, V], values []V) []V {
	var zero V
	for n := b.head; n != nil; n = n.next {
		values = append(values, n.value)
		n.value = zero
	}
	b.tail.next, f.nodes = f.nodes, b.head
	*b = pending[K, V]{}
	f.bundles = append(f.bundles, b)
	return values
}
