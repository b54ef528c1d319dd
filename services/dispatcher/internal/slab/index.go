package slab

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime"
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
// A large one is split into many tables, so that no single call has to resize all of it.
type Index struct {
	whole table
	split *split // or nil
}

type split struct {
	tables [256]table
	used   int
}

// splitAt is the most entries of an index that is whole.
const splitAt = 8192

func (x *Index) table(hash uint32) *table {
	if x.split == nil {
		return &x.whole
	}
	return &x.split.tables[uint8(hash>>1)] // a table goes by the highest bits, and not by the lowest at all
}

// Find returns the value, of those added with this hash, that is says is the key's.
func (x *Index) Find(hash uint32, is func(value uint32) bool) (uint32, bool) {
	return x.table(hash).find(hash, is)
}

// Add takes a value that is not there.
func (x *Index) Add(hash, value uint32) {
	if x.whole.used == splitAt {
		slots := x.whole.slots
		*x = Index{split: new(split)}
		for _, s := range slots {
			if s.hash != 0 {
				x.Add(s.hash, s.value)
			}
		}
	}
	x.table(hash).add(hash, value)
	if x.split != nil {
		x.split.used++
	}
}

// Remove takes out what Add was given.
func (x *Index) Remove(hash, value uint32) {
	x.table(hash).remove(hash, value)
	if x.split != nil {
		x.split.used--
		if x.split.used == 0 {
			x.split = nil
		}
	}
}

// Prefetch brings into the processor's cache where these digests will be looked for. An index that is large, or one of many, misses the cache at each
// lookup, and in a loop as short as this one the misses overlap.
func Prefetch[Digest ~[16]byte](x *Index, digests []Digest) {
	var read uint32
	for i := range digests {
		hash := HashOfDigest(digests[i][:])
		if t := x.table(hash); t.used > 0 {
			read += t.slots[t.start(hash|1)].hash
		}
	}
	runtime.KeepAlive(read)
}
