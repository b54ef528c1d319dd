// Package slab keeps millions of small values where the garbage collector need not look at each. Values are
// named by a number rather than a pointer, and so are the lists and the index over them. Nothing here is safe for
// concurrent use, and every zero value is empty and ready.
package slab

import "math/bits"

// ID names a value in a [Slab] until it is freed. After that it may name another. 0 names nothing.
type ID uint32

// chunkSize is small, as every route has slabs, and most routes hold next to nothing.
const chunkSize = 16

// Slab holds values in chunks, which never move, and which it lets go of as they empty.
type Slab[T any] struct {
	chunks  []chunk[T]
	notFull []int
	len     int
}

type chunk[T any] struct {
	values *[chunkSize]T
	used   uint16 // a bit for each value
}

const full = 1<<chunkSize - 1

// Len is the number of values.
func (s *Slab[T]) Len() int { return s.len }

// New adds a zero value.
func (s *Slab[T]) New() (ID, *T) {
	if len(s.notFull) == 0 {
		s.notFull, s.chunks = append(s.notFull, len(s.chunks)), append(s.chunks, chunk[T]{})
	}
	n := s.notFull[len(s.notFull)-1]
	c := &s.chunks[n]
	if c.values == nil {
		c.values = new([chunkSize]T)
	}
	i := bits.TrailingZeros16(^c.used)
	c.used |= 1 << i
	if c.used == full {
		s.notFull = s.notFull[:len(s.notFull)-1]
	}
	s.len++
	return ID(n*chunkSize + i + 1), &c.values[i]
}

// At points to a value, until it is freed.
func (s *Slab[T]) At(id ID) *T { return &s.chunks[(id-1)/chunkSize].values[(id-1)%chunkSize] }

// Free removes a value.
func (s *Slab[T]) Free(id ID) {
	var zero T
	*s.At(id) = zero
	n := int(id-1) / chunkSize
	c := &s.chunks[n]
	if c.used == full {
		s.notFull = append(s.notFull, n)
	}
	c.used &^= 1 << ((id - 1) % chunkSize)
	if c.used == 0 {
		c.values = nil
	}
	s.len--
	if s.len == 0 && len(s.chunks) > 1 {
		*s = Slab[T]{}
	}
}
