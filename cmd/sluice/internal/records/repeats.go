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

// repeatFinder hashes keys into 256 buckets in a temporary file, so that only one bucket is in memory at a time.
type repeatFinder struct {
	file    *tempFile
	size    int64
	buckets [256]struct {
		blocks []int64 // where the full blocks lie
		tail   []byte
	}
}

func (f *repeatFinder) add(line int, to, id string) error {
	var text [128]byte
	key := sha256.Sum256(append(append(binary.AppendUvarint(text[:0], uint64(len(to))), to...), id...))
	bucket := &f.buckets[key[0]]
	if bucket.tail = binary.BigEndian.AppendUint64(append(bucket.tail, key[:keySize]...), uint64(line)); len(bucket.tail) < blockSize {
		return nil
	}
	_, err := f.file.Write(bucket.tail)
	bucket.blocks, bucket.tail = append(bucket.blocks, f.size), bucket.tail[:0]
	f.size += blockSize
	return tempFileError(err)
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
	for i := range f.buckets {
		clear(firstLine)
		for _, at := range f.buckets[i].blocks {
			if _, err := f.file.ReadAt(block, at); err != nil {
				return r, tempFileError(err)
			}
			look(block)
		}
		look(f.buckets[i].tail)
	}
	return r, nil
}
