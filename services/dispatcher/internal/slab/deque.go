package slab

// dequeChunk is the length of every chunk, but for a first one that is still growing.
const dequeChunk = 1024

// Deque holds values in order of arrival, in chunks, so that it neither copies when it grows nor keeps memory
// when it shrinks.
type Deque[T any] struct {
	chunks [][]T
	head   int // the index of the front in chunks[0]
	n      int
}

// Len is the number of values.
func (d *Deque[T]) Len() int { return d.n }

// At points to the value i places from the front, until the next Push or Pop.
func (d *Deque[T]) At(i int) *T {
	i += d.head
	return &d.chunks[i/dequeChunk][i%dequeChunk]
}

// Push adds v at the back.
func (d *Deque[T]) Push(v T) {
	last := len(d.chunks) - 1
	switch {
	case last < 0:
		d.chunks, last = append(d.chunks, nil), 0
	case len(d.chunks[last]) == dequeChunk:
		d.chunks, last = append(d.chunks, make([]T, 0, dequeChunk)), last+1
	}
	d.chunks[last] = append(d.chunks[last], v)
	d.n++
}

// Pop removes and returns the front, which must exist.
func (d *Deque[T]) Pop() T {
	var zero T
	v := *d.At(0)
	*d.At(0) = zero
	d.head++
	d.n--
	switch {
	case d.n == 0:
		d.chunks[0], d.head = d.chunks[0][:0], 0
	case d.head == dequeChunk:
		d.chunks[0] = nil
		d.chunks, d.head = d.chunks[1:], 0
	}
	return v
}
