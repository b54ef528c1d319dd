package records

import (
	"crypto/sha256"
	"encoding/binary"
)

// Repeats counts the records whose recipient and id an earlier record has too. Only the first is delivered.
type Repeats struct {
	Count int
	// Line is that of the first repeat, and Of that of the record that it repeats.
	Line, Of int
}

const (
	keySize   = 16
	entrySize = keySize + 8 // a key and its line
	blockSize = 170 * entrySize
)

// repeatFinder deals keys into 256 piles in a temporary file, so that it holds one pile at a time.
type repeatFinder struct {
	file  *scratch
	size  int64
	piles [256]struct {
		blocks []int64 // where the full blocks lie
		tail   []byte
	}
}

func (f *repeatFinder) add(line int, to, id string) error {
	var text [128]byte
	key := sha256.Sum256(append(append(binary.AppendUvarint(text[:0], uint64(len(to))), to...), id...))
	pile := &f.piles[key[0]]
	if pile.tail = binary.BigEndian.AppendUint64(append(pile.tail, key[:keySize]...), uint64(line)); len(pile.tail) < blockSize {
		return nil
	}
	_, err := f.file.Write(pile.tail)
	pile.blocks, pile.tail = append(pile.blocks, f.size), pile.tail[:0]
	f.size += blockSize
	return scratchError(err)
}

func (f *repeatFinder) find() (r Repeats, err error) {
	firstLine := map[[keySize]byte]int{}
	look := func(entries []byte) {
		for ; len(entries) > 0; entries = entries[entrySize:] {
			key, line := [keySize]byte(entries), int(binary.BigEndian.Uint64(entries[keySize:]))
			first, seen := firstLine[key]
			if !seen {
				firstLine[key] = line
			} else if r.Count++; r.Count == 1 || line < r.Line {
				r.Line, r.Of = line, first
			}
		}
	}
	block := make([]byte, blockSize)
	for i := range f.piles {
		clear(firstLine)
		for _, at := range f.piles[i].blocks {
			if _, err := f.file.ReadAt(block, at); err != nil {
				return r, scratchError(err)
			}
			look(block)
		}
		look(f.piles[i].tail)
	}
	return r, nil
}
