package route

import (
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// Tx is the one way in which a shard's routes write to its journal. An event is written before it is applied,
// so that no commit gives up bytes without holding the event that made them garbage, and it is told only once
// it is committed.
type Tx struct {
	// Now and Wall are the steady and the wall-clock time of the step under way. The shard sets them.
	Now, Wall delayq.Instant
	// BundleBase is that of the journal's last [event.Clock]. Recovery sets it.
	BundleBase uint64

	journal *journal.Journal
	scratch record.Encoder
	stamped uint64 // the last commit that was given its Clock
	bundle  uint64 // the last bundle number given out
	untold  slab.Deque[untold]
}

type untold struct {
	commit uint64
	route  string
	event  event.Event
}

// NewTx returns a transaction on j.
func NewTx(j *journal.Journal) *Tx { return &Tx{journal: j} }

// open returns the encoder of a commit that has room for size more bytes.
func (tx *Tx) open(size int) *record.Encoder {
	const clockSize = 40
	out := tx.journal.Write(size + clockSize)
	if tx.stamped != tx.journal.Seq() {
		tx.stamped = tx.journal.Seq()
		event.Encode(out, "", &event.Clock{Now: tx.Now, Wall: tx.Wall, BundleBase: tx.BundleBase})
	}
	return out
}

// write adds an event, and returns its commit and its size.
func (tx *Tx) write(route string, e event.Event) (commit uint64, size int) {
	tx.scratch.Reset(tx.scratch.Encoded())
	event.Encode(&tx.scratch, route, e)
	tx.open(tx.scratch.Len()).Raw(tx.scratch.Encoded())
	return tx.stamped, tx.scratch.Len()
}

// writeBody copies a message's record into the journal, in one commit with the event that points to the copy.
func (tx *Tx) writeBody(route string, body record.Record, e *event.Updated, eventSize int) (commit uint64) {
	out := tx.open(len(body) + 2*eventSize)
	e.Side, e.Body = uint8(journal.Own), record.Location{Seq: tx.stamped, Offset: out.Len(), Size: len(body)}
	out.Raw(body)
	event.Encode(out, route, e)
	return tx.stamped
}

// tell has an event that was just written, and that never changes, handed out by Committed.
func (tx *Tx) tell(route string, e event.Event) { tx.untold.Push(untold{tx.stamped, route, e}) }

// Committed hands over, once each and in order, the attempts, endings and changes of health that are now on disk.
func (tx *Tx) Committed(told func(route string, e event.Event)) {
	for tx.untold.Len() > 0 && tx.untold.At(0).commit <= tx.journal.Committed() {
		next := tx.untold.Pop()
		told(next.route, next.event)
	}
}

// newBundle returns a number that no committed bundle of the shard has had, as it holds the commit's sequence.
func (tx *Tx) newBundle() uint64 {
	const perCommit = 1 << 16 // more than fit in one
	tx.bundle = max(tx.bundle+1, tx.BundleBase+tx.journal.Seq()*perCommit)
	return tx.bundle
}

// steady converts a wall-clock instant to the steady timeline, as the clocks now stand.
func (tx *Tx) steady(wall delayq.Instant) delayq.Instant {
	if wall == delayq.Never {
		return wall
	}
	return tx.Now.Add(wall.Sub(tx.Wall))
}
