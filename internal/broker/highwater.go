package broker

import (
	"fmt"
	"sync/atomic"

	"github.com/sluice/sluice/internal/journal"
)

// highWaterMark knows how far a stream has reached. NATS drops a damaged entry and all that follows it in its file, and
// may then give out their sequences again, so nothing in the stream itself shows the loss.
type highWaterMark struct {
	stream string
	// expendable is set if the stream's writer can carry on after a loss, which is then not noted.
	expendable bool
	reached    atomic.Uint64
	loss       atomic.Pointer[loss]
}

// loss is the entries that a stream had, and then had not. It is never forgotten.
type loss struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
}

func (t *highWaterMark) raise(seq uint64) {
	for old := t.reached.Load(); seq > old && !t.reached.CompareAndSwap(old, seq); {
		old = t.reached.Load()
	}
}

// compare notes a loss if the stream ends at last, although it had reached further before it was asked.
func (t *highWaterMark) compare(reached, last uint64) error {
	if last < reached && !t.expendable {
		t.loss.CompareAndSwap(nil, &loss{last + 1, reached})
	}
	return t.check(journal.Anywhere)
}

// check returns [journal.ErrGap] if an entry at that sequence would not be the one that was first stored there.
func (t *highWaterMark) check(seq uint64) error {
	if l := t.loss.Load(); l != nil && seq >= l.First {
		return fmt.Errorf("%w: %s has lost its entries %d to %d", journal.ErrGap, t.stream, l.First, l.Last)
	}
	return nil
}
