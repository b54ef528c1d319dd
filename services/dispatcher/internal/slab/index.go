package slab

import (
	"encoding/binary"
	"math/rand/v2"
)

var digestSeed = rand.Uint64() | 1

// HashOfDigest is a hash for a key that is a cryptographic hash already, of eight bytes or more.
func HashOfDigest(key []byte) uint32 {
	return uint32(binary.LittleEndian.Uint64(key) * digestSeed >> 32)
}

// Index finds a number by the hash of a key that is kept elsewhere. It holds four bytes of each hash, so a
// lookup is about one cache miss, and an entry takes 11 to 16 bytes while the index grows. Hashes must be
// seeded, as keys may come from anyone.
//
// It is open addressing with linear probing.
type Index struct {
	slots []slot
	used  int
}

type slot struct {
	hash  uint32 // odd in a slot that is in use
	value uint32
}

const minSlots = 4

// start is where the search for a hash begins. It rises with the hash, so resizing reads and writes in order.
func (x *Index) start(hash uint32) int { return int(uint64(hash) * uint64(len(x.slots)) >> 32) }

func (x *Index) after(i int) int {
	if i++; i == len(x.slots) {
		return 0
	}
	return i
}

func (x *Index) distance(from, to int) int {
	if to < from {
		to += len(x.slots)
	}
	return to - from
}

// Find returns the value, of those added with this hash, that is says is the key's.
func (x *Index) Find(hash uint32, is func(value uint32) bool) (uint32, bool) {
	if x.used == 0 {
		return 0, false
	}
	hash |= 1
	for i := x.start(hash); x.slots[i].hash != 0; i = x.after(i) {
		if s := x.slots[i]; s.hash == hash && is(s.value) {
			return s.value, true
		}
	}
	return 0, false
}

// Add takes a value that is not there.
func (x *Index) Add(hash, value uint32) {
	if x.used++; 4*x.used > 3*len(x.slots) {
		x.resize()
	}
	x.put(slot{hash | 1, value})
}

// Remove takes out what Add was given.
func (x *Index) Remove(hash, value uint32) {
	gone := slot{hash | 1, value}
	hole := x.start(gone.hash)
	for x.slots[hole] != gone {
		hole = x.after(hole)
	}
	// Those that follow move up, unless that would put one ahead of where its search begins.
	for i := x.after(hole); x.slots[i].hash != 0; i = x.after(i) {
		if x.distance(x.start(x.slots[i].hash), i) >= x.distance(hole, i) {
			x.slots[hole], hole = x.slots[i], i
		}
	}
	x.slots[hole] = slot{}
	if x.used--; 16*x.used < len(x.slots) && len(x.slots) > 16*minSlots {
		x.resize()
	}
}

func (x *Index) put(s slot) {
	i := x.start(s.hash)
	for x.slots[i].hash != 0 {
		i = x.after(i)
	}
	x.slots[i] = s
}

func (x *Index) resize() {
	old := x.slots
	x.slots = make([]slot, max(2*x.used, minSlots))
	for _, s := range old {
		if s.hash != 0 {
			x.put(s)
		}
	}
}
