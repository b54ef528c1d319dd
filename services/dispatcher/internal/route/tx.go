package route

import (
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
)

// Tx is the one way in which a shard's routes write to its journal. An event is written before it is applied,
// so that no commit gives up bytes without holding the event that made them garbage, and in one commit with its reports.
type Tx struct {
	// Now and Wall are the steady and the wall-clock time of the step under way. The shard sets them.
	Now, Wall delayq.Instant
	// BundleBase is that of the journal's last [event.Clock]. Recovery sets it.
	BundleBase uint64

	journal *journal.Journal
	scratch record.Encoder
	stamped uint64 // the last commit that was given its Clock
	bundle  uint64 // the last bundle number given out
	// notices has the last number given out for each shard. The journal's state holds them, but for a step in which they are unsaved.
	notices []uint64
	unsaved bool
}

// NewTx returns a transaction on j.
func NewTx(j *journal.Journal) *Tx {
	tx := &Tx{journal: j}
	for d := record.NewDecoder(j.State()); len(d.Rest()) > 0; {
		tx.notices = append(tx.notices, d.Uint())
	}
	return tx
}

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

// write adds an event and its reports, and returns their commit and the event's size.
func (tx *Tx) write(route string, e event.Event, reports []event.Event) (commit uint64, size int) {
	tx.scratch.Reset(tx.scratch.Encoded())
	event.Encode(&tx.scratch, route, e)
	size = tx.scratch.Len()
	for _, report := range reports {
		event.Encode(&tx.scratch, route, report)
	}
	tx.open(tx.scratch.Len()).Raw(tx.scratch.Encoded())
	if tx.unsaved {
		tx.scratch.Reset(tx.scratch.Encoded())
		for _, number := range tx.notices {
			tx.scratch.Uint(number)
		}
		tx.journal.SetState(tx.scratch.Encoded())
		tx.unsaved = false
	}
	return tx.stamped, size
}

// newNotices numbers n notices for a route on that shard, and returns the first. The report that has it must be written next.
func (tx *Tx) newNotices(route, to string, shard, n int) event.Notice {
	for len(tx.notices) <= shard {
		tx.notices = append(tx.notices, 0)
	}
	first := event.Notice{Route: route, To: to, Shard: shard, Number: tx.notices[shard] + 1}
	tx.notices[shard], tx.unsaved = tx.notices[shard]+uint64(n), true
	return first
}

// writeBody copies a message's record into the journal, in one commit with the event that points to the copy.
func (tx *Tx) writeBody(route string, body record.Record, e *event.Updated, eventSize int) (commit uint64) {
	out := tx.open(len(body) + 2*eventSize)
	e.Side, e.Body = uint8(journal.Own), record.Location{Seq: tx.stamped, Offset: out.Len(), Size: len(body)}
	out.Raw(body)
	event.Encode(out, route, e)
	return tx.stamped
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
