// Package buffers lends out large byte slices, so that a stream of bulk requests allocates and clears none.
// What is not lent out is freed by the garbage collector. It is safe for concurrent use.
package buffers

import (
	"math/bits"
	"sync"
)

// Smallest is the least that is lent.
const Smallest = 16 << 10

// Sizes come in steps of a quarter of a power of two, so a buffer is at most a quarter larger than was asked for.
const stepsPerDoubling = 4

var pools [bits.UintSize * stepsPerDoubling]sync.Pool

// classOf returns the pool of the smallest buffers that hold size bytes, and their capacity.
func classOf(size int) (pool *sync.Pool, capacity int) {
	size = max(size, Smallest)
	shift := bits.Len(uint(size-1)) - 3
	steps := (size-1)>>shift + 1 // from 5 to 8
	return &pools[shift*stepsPerDoubling+steps-5], steps << shift
}

// Get returns an empty buffer with room for at least size bytes.
func Get(size int) []byte {
	pool, capacity := classOf(size)
	if buf, ok := pool.Get().(*[]byte); ok {
		return *buf
	}
	return make([]byte, 0, capacity)
}

// Put takes back a buffer that nothing refers to any more. One of a size that Get does not make is dropped.
func Put(buf []byte) {
	if pool, capacity := classOf(cap(buf)); capacity == cap(buf) {
		buf = buf[:0]
		pool.Put(&buf)
	}
}
