package delayq

import (
	"cmp"
	"math"
	"slices"
)

// Handle names a value in a [Heap] until it is popped or removed. After that
// the heap may give the same handle to another value, so forget it. The zero
// Handle names nothing.
type Handle uint32

const (
	// arity puts a node's children in about one cache line, and halves the
	// depth of a binary heap.
	arity = 4
	// A heap with room for more than keptRoom values gives memory back when
	// less than 1/shrinkAt of that room is in use.
	keptRoom = 1 << 14
	shrinkAt = 8
)

// Heap orders values by the instant at which each is due. Values due at the
// same instant leave in the order in which they were pushed or last moved.
// Changes take O(log n) and, once the heap has grown, allocate nothing. A value
// costs 20 bytes beyond its own size. The zero Heap is empty and ready to use.
type Heap[T any] struct {
	nodes []node
	// values and indexes are indexed by handle-1. For a live handle, indexes has
	// its index in nodes; for a free one, the next free handle.
	values   []T
	indexes  []uint32
	free     Handle
	arrivals uint32
}

type node struct {
	at      Instant
	arrival uint32
	handle  Handle
}

func (a node) before(b node) bool {
	return a.at < b.at || a.at == b.at && a.arrival < b.arrival
}

// Len returns the number of values held.
func (h *Heap[T]) Len() int { return len(h.nodes) }

// Push adds v, due at the given instant.
func (h *Heap[T]) Push(v T, at Instant) Handle {
	handle := h.free
	if handle != 0 {
		h.free = Handle(h.indexes[handle-1])
		h.values[handle-1] = v
	} else {
		h.values = append(h.values, v)
		h.indexes = append(h.indexes, 0)
		handle = Handle(len(h.values))
	}
	n := node{at, h.arrive(), handle}
	h.nodes = append(h.nodes, n)
	h.up(len(h.nodes)-1, n)
	return handle
}

// Move changes when a value is due. It does nothing if handle names nothing.
func (h *Heap[T]) Move(handle Handle, at Instant) {
	n := node{at, h.arrive(), handle}
	if i, ok := h.find(handle); ok {
		h.fix(i, n)
	}
}

// Remove takes a value out. It does nothing if handle names nothing.
func (h *Heap[T]) Remove(handle Handle) {
	if i, ok := h.find(handle); ok {
		h.removeAt(i)
	}
}

// At returns when a value is due, or Never if handle names nothing.
func (h *Heap[T]) At(handle Handle) Instant {
	if i, ok := h.find(handle); ok {
		return h.nodes[i].at
	}
	return Never
}

// Next returns when the first value is due, or Never if the heap is empty.
func (h *Heap[T]) Next() Instant {
	if len(h.nodes) == 0 {
		return Never
	}
	return h.nodes[0].at
}

// Peek returns the first value and when it is due, and leaves it in place.
func (h *Heap[T]) Peek() (v T, at Instant, ok bool) {
	if len(h.nodes) == 0 {
		return v, Never, false
	}
	return h.values[h.nodes[0].handle-1], h.nodes[0].at, true
}

// Pop removes and returns the first value if it is due at or before now.
func (h *Heap[T]) Pop(now Instant) (v T, ok bool) {
	if len(h.nodes) == 0 || h.nodes[0].at > now {
		return v, false
	}
	v = h.values[h.nodes[0].handle-1]
	h.removeAt(0)
	return v, true
}

func (h *Heap[T]) find(handle Handle) (index int, ok bool) {
	if handle == 0 || int(handle) > len(h.indexes) {
		return 0, false
	}
	i := int(h.indexes[handle-1])
	return i, i < len(h.nodes) && h.nodes[i].handle == handle
}

// arrive returns the next arrival number. When the numbers run out it renumbers
// the nodes in order; a sorted slice is a valid heap.
func (h *Heap[T]) arrive() uint32 {
	if h.arrivals == math.MaxUint32 {
		slices.SortFunc(h.nodes, func(a, b node) int {
			return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.arrival, b.arrival))
		})
		for i, n := range h.nodes {
			n.arrival = uint32(i)
			h.put(i, n)
		}
		h.arrivals = uint32(len(h.nodes))
	}
	h.arrivals++
	return h.arrivals
}

func (h *Heap[T]) removeAt(i int) {
	handle := h.nodes[i].handle
	var zero T
	h.values[handle-1] = zero
	h.indexes[handle-1], h.free = uint32(h.free), handle

	end := len(h.nodes) - 1
	last := h.nodes[end]
	h.nodes = h.nodes[:end]
	if i < end {
		h.fix(i, last)
	}
	if room := cap(h.nodes); room > keptRoom && end < room/shrinkAt {
		h.shrink()
	}
}

// shrink gives back spare nodes, and the values above the highest live handle.
// The lowest free handles are used next, so that a later shrink gets further.
func (h *Heap[T]) shrink() {
	h.nodes = append(make([]node, 0, 2*len(h.nodes)), h.nodes...)
	var top Handle
	for _, n := range h.nodes {
		top = max(top, n.handle)
	}
	if int(top) <= len(h.values)/2 {
		h.values = append([]T(nil), h.values[:top]...)
		h.indexes = append([]uint32(nil), h.indexes[:top]...)
	}
	h.free = 0
	for handle := Handle(len(h.indexes)); handle > 0; handle-- {
		if _, live := h.find(handle); !live {
			h.indexes[handle-1], h.free = uint32(h.free), handle
		}
	}
}

func (h *Heap[T]) put(i int, n node) {
	h.nodes[i] = n
	h.indexes[n.handle-1] = uint32(i)
}

// fix puts n where it belongs, starting from the vacant index i.
func (h *Heap[T]) fix(i int, n node) {
	if i > 0 && n.before(h.nodes[(i-1)/arity]) {
		h.up(i, n)
	} else {
		h.down(i, n)
	}
}

func (h *Heap[T]) up(i int, n node) {
	for i > 0 {
		parent := (i - 1) / arity
		if !n.before(h.nodes[parent]) {
			break
		}
		h.put(i, h.nodes[parent])
		i = parent
	}
	h.put(i, n)
}

func (h *Heap[T]) down(i int, n node) {
	nodes := h.nodes
	for first := arity*i + 1; first < len(nodes); first = arity*i + 1 {
		least := first
		for c := first + 1; c < min(first+arity, len(nodes)); c++ {
			if nodes[c].before(nodes[least]) {
				least = c
			}
		}
		if !nodes[least].before(n) {
			break
		}
		h.put(i, nodes[least])
		i = least
	}
	h.put(i, n)
}
