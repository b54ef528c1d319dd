package admission

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/journal"
)

const (
	// maxMarks bounds what is remembered of one log. Past it, every other mark is forgotten.
	maxMarks = 2048
	// maxEntryBytes is about the most that one entry takes.
	maxEntryBytes = 1 << 20
)

// logSizes tells how many of a log's bytes lie past an entry. NATS gives only a log's total, so it follows that
// from one reading to the next, and takes the entries that came between two readings to be of one size.
type logSizes struct {
	extent journal.Extent // the last seen
	marks  []mark         // in rising order; the first is at or before the log's first entry
}

// mark says how many bytes came before an entry, counting from the first reading.
type mark struct {
	seq    uint64
	before int64
}

func (l *logSizes) observe(x journal.Extent) {
	l.extent = x
	first, end := x.First(), x.Last+1
	if len(l.marks) == 0 || first >= l.last().seq {
		l.marks = append(l.marks[:0], mark{first, 0})
	}
	if last := l.last(); end > last.seq {
		added := l.before(first) + x.Bytes - last.before
		l.marks = append(l.marks, mark{end, last.before + min(max(added, 0), int64(end-last.seq)*maxEntryBytes)})
	}
	for len(l.marks) > 1 && l.marks[1].seq <= first {
		l.marks = l.marks[1:]
	}
	if len(l.marks) > maxMarks { // an odd number, so the first and the last stay
		for i := range maxMarks/2 + 1 {
			l.marks[i] = l.marks[2*i]
		}
		l.marks = l.marks[:maxMarks/2+1]
	}
}

func (l *logSizes) last() mark { return l.marks[len(l.marks)-1] }

func (l *logSizes) before(seq uint64) int64 {
	i, _ := slices.BinarySearchFunc(l.marks, seq, func(m mark, seq uint64) int { return cmp.Compare(m.seq, seq) })
	switch i {
	case 0:
		return l.marks[0].before
	case len(l.marks):
		return l.last().before
	}
	from, to := l.marks[i-1], l.marks[i]
	return from.before + int64(float64(to.before-from.before)*float64(seq-from.seq)/float64(to.seq-from.seq))
}

// from is the bytes of the entries from seq on, as of the last reading.
func (l *logSizes) from(seq uint64) int64 {
	if seq <= l.extent.First() {
		return l.extent.Bytes
	}
	return min(l.last().before-l.before(seq), l.extent.Bytes)
}
