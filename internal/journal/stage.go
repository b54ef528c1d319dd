package journal

import (
	"iter"
	"time"

	"github.com/sluice/sluice/internal/record"
)

// Stage is the core of one shard of a service. All calls come from one goroutine, and must not block.
// Records handed to it never change, but slices of them keep the whole pack in memory.
type Stage interface {
	// Restore applies one of the journal's commits, during recovery. They come oldest first, from the
	// cut on, so a record must make sense whatever came before it.
	// stored is when the store took it, by the store's clock. The last is the new owner's own empty claim.
	Restore(seq uint64, stored time.Time, records record.Records) error
	// Start ends recovery. Only from here on may the stage write.
	Start(now time.Time) error
	// Consume takes all of a batch, and moves the cursor with [Journal.Advance].
	Consume(now time.Time, b *Batch)
	// Step follows every event, or run of events. It does what is due, and returns when to call it
	// again, or the zero time. An error ends the owner, and the shard recovers from its journal.
	Step(now time.Time) (time.Time, error)
	// Flush is called when a commit could be taken: what the stage writes now is part of it.
	Flush(now time.Time)
	// Relocate writes again, as they stand now, those of these records of an old entry that are still needed, and
	// releases what it held for them. They come with their offsets. It is called only for entries on which the stage holds bytes.
	Relocate(now time.Time, from Side, seq uint64, records iter.Seq2[int, record.Record]) error
	// Drain is called after each Step once the owner has been asked to stop; no more input comes, unless
	// the stage is a [DrainReader]. It starts nothing new, and returns true when all that it began has been written.
	Drain(now time.Time) bool
}

// DrainReader is a stage whose drain may wait long for one piece of work, and which goes on with the rest meanwhile.
type DrainReader interface {
	// ReadsWhileDraining reports whether the stage takes input although it is draining.
	ReadsWhileDraining() bool
}

// Side names one of a stage's logs. The numbers are stored.
type Side uint8

// The sides.
const (
	Input Side = iota
	Own
	Upstream // see [Shard.Upstream]
)
