package journal

import (
	"strings"

	"github.com/sluice/sluice/internal/record"
)

// Cursor is where reading resumes. It is a value: keeping one keeps nothing else in memory.
type Cursor struct {
	Seq    uint64 // the entry to read next
	Offset int    // the first of its records to take
	// writers is as of the start of that entry, least recently seen first. It is never changed in place.
	writers []writer
}

// writer is the number that follows the last record taken from one writer.
type writer struct {
	name string
	next uint64
}

// maxTransientWriters bounds the writers that a cursor remembers, lasting ones aside. The least recently
// seen is forgotten, long after it has stopped resending.
const maxTransientWriters = 64

const lastingPrefix = "="

// LastingWriter names a writer that readers never forget. It must number its records on from where
// its last incarnation stopped, and there must be a fixed number of such writers.
func LastingWriter(name string) string { return lastingPrefix + name }

// skipRepeats returns the offset of the first record of p that is no repeat, and the writers once p is read.
func skipRepeats(writers []writer, p record.Pack) (from int, after []writer) {
	if p.Number == 0 {
		return 0, writers
	}
	var seen writer
	transient := 0
	for _, w := range writers {
		if w.name == p.Writer {
			seen = w
		} else if !strings.HasPrefix(w.name, lastingPrefix) {
			transient++
		}
	}
	if seen.next == 0 {
		seen.name = strings.Clone(p.Writer)
	}
	number := p.Number
	for offset, r := range p.Records.From(0) {
		if number < seen.next {
			from = offset + len(r)
		}
		number++
	}
	after = make([]writer, 0, len(writers)+1)
	for _, w := range writers {
		switch {
		case w.name == seen.name:
		case transient >= maxTransientWriters && !strings.HasPrefix(w.name, lastingPrefix):
			transient--
		default:
			after = append(after, w)
		}
	}
	return from, append(after, writer{seen.name, max(seen.next, number)})
}

// Batch is one entry of a stage's input.
type Batch struct {
	Seq uint64
	// Records are all of the pack's. Those before From were read before, or are repeats.
	Records record.Records
	From    int
	// Dry means that nothing more is pending.
	Dry bool

	before, after []writer
	rejected      error
}

// At is the cursor from which reading would resume with the record at offset.
func (b *Batch) At(offset int) Cursor {
	if offset >= len(b.Records) {
		return b.End()
	}
	return Cursor{Seq: b.Seq, Offset: offset, writers: b.before}
}

// End is the cursor just past the batch.
func (b *Batch) End() Cursor { return Cursor{Seq: b.Seq + 1, writers: b.after} }

// Reject has the pack set aside and counted, because a record in it made no sense.
// The stage skips that record and goes on.
func (b *Batch) Reject(err error) { b.rejected = err }
