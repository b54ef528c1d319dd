package admission

import (
	"math/rand/v2"
	"testing"

	"github.com/sluice/sluice/internal/journal"
)

// sizedLog is a log that is only its entries' sizes.
type sizedLog struct {
	entries []int64
	cut     int
	model   logSizes
}

func (l *sizedLog) add(n int, size int64) {
	for range n {
		l.entries = append(l.entries, size)
	}
}

func (l *sizedLog) from(seq int) (bytes int64) {
	for _, size := range l.entries[max(seq-1, l.cut):] {
		bytes += size
	}
	return bytes
}

func (l *sizedLog) read() {
	l.model.observe(journal.Extent{Last: uint64(len(l.entries)), Entries: uint64(len(l.entries) - l.cut), Bytes: l.from(1)})
}

func TestUnreadBytesAreKnownWhateverLiesBeforeThem(t *testing.T) {
	for seed := range uint64(20) {
		rng, l := rand.New(rand.NewPCG(seed, 0)), &sizedLog{}
		l.read()
		for range 100 {
			l.add(rng.IntN(20), []int64{100, 5000, 900 << 10}[rng.IntN(3)])
			if rng.IntN(3) == 0 {
				l.cut += rng.IntN(len(l.entries) - l.cut + 1)
			}
			l.read()
			seq := 1 + rng.IntN(len(l.entries)+1)
			// Only rounding may part them.
			if got, want := l.model.from(uint64(seq)), l.from(seq); got < want-100 || got > want+100 {
				t.Fatalf("seed %d: %d bytes from entry %d on, want %d", seed, got, seq, want)
			}
		}
	}
}

func TestAWrongGuessAtAnOldBacklogInventsNoLag(t *testing.T) {
	l := &sizedLog{}
	l.add(10_000, 100)
	l.add(1000, 900<<10)
	l.read()
	l.cut = 10_000
	l.read()
	if got := l.model.from(11_001); got != 0 {
		t.Errorf("%d bytes are unread in a log that has been read to its end", got)
	}
	l.add(1, 100)
	if l.read(); l.model.from(11_001) > maxEntryBytes {
		t.Errorf("one entry takes %d bytes", l.model.from(11_001))
	}
}

func TestALogThatIsNeverCutIsRememberedInBoundedSpace(t *testing.T) {
	l := &sizedLog{}
	for range 3 * maxMarks {
		l.add(1, 1000)
		l.read()
	}
	if got, want := l.model.from(2000), l.from(2000); got < want-1 || got > want+1 || len(l.model.marks) > maxMarks {
		t.Errorf("%d bytes, want %d; %d marks", got, want, len(l.model.marks))
	}
}
