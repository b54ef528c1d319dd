// Package journal is how a stage moves work from one log to the next exactly once.
//
// A stage reads its input in order. One commit is one entry of its own log, and holds its output together
// with how far it has read. It is appended on condition that nothing else was, so that one write is
// atomic and also fences a stale owner.
//
// A [Stage] is a pure core that writes to a [Journal]. A [Machine] steps the two and says what I/O is
// wanted; an [Owner] is the loop that performs it. An [Appender] writes to the logs that have many writers.
package journal

import (
	"context"
	"errors"
	"math"
	"time"
)

// Log is a sequence of entries, numbered from 1 without gaps, that is cut only at its head.
// A call that fails for a passing reason pauses before it returns, so callers may retry in a plain loop.
// The log itself reports calls that keep failing.
type Log interface {
	// Append stores data if the last sequence is after, or in any case if after is [Anywhere].
	// After an error, data may have been stored, or may yet be. It does not keep data.
	// It returns [ErrGap] if the log has lost its tail.
	Append(ctx context.Context, data []byte, after uint64) (uint64, error)
	// Get returns one entry, or [ErrNotFound] if it is certain that there is none.
	Get(ctx context.Context, seq uint64) (Entry, error)
	// Last returns the last entry or, if the answer is stale, an earlier one. Seq is 0 for none.
	Last(ctx context.Context) (Entry, error)
	// Read hands over the entries from that sequence on, waiting for new ones, until ctx ends or
	// yield returns false. It returns [ErrGap] if one is missing.
	Read(ctx context.Context, from uint64, yield func(Entry) bool) error
	// Cut removes the entries before that sequence.
	Cut(ctx context.Context, before uint64) error
	// Extent says what the log holds. It may be stale.
	Extent(ctx context.Context) (Extent, error)
}

// Anywhere is the condition of an append that has none.
const Anywhere uint64 = math.MaxUint64

// Entry is one stored pack.
type Entry struct {
	Seq  uint64
	Data []byte
	// Time is when the store took the entry, by the store's clock.
	Time time.Time
	// Dry is set by Read if no entry followed at the time.
	Dry bool
}

// Extent is what a log holds.
type Extent struct {
	Last    uint64
	Entries uint64
	Bytes   int64
}

// First is the oldest entry, or the one after Last if there is none.
func (x Extent) First() uint64 { return x.Last + 1 - x.Entries }

var (
	// ErrNotFound means that an entry was cut, or never stored.
	ErrNotFound = errors.New("no such entry")
	// ErrGap means that entries which no commit gave up are gone.
	ErrGap = errors.New("entries are missing from the log")
	// ErrFenced means that another owner has written to the journal.
	ErrFenced = errors.New("another owner has taken the journal")
)

// Fetch is [Log.Get], tried until it is answered or ctx ends.
func Fetch(ctx context.Context, log Log, seq uint64) (Entry, error) {
	return persist(ctx, func() (Entry, error) { return log.Get(ctx, seq) })
}

// FetchLast is [Log.Last], likewise.
func FetchLast(ctx context.Context, log Log) (Entry, error) {
	return persist(ctx, func() (Entry, error) { return log.Last(ctx) })
}

// Measure is [Log.Extent], likewise.
func Measure(ctx context.Context, log Log) (Extent, error) {
	return persist(ctx, func() (Extent, error) { return log.Extent(ctx) })
}

// Cut is [Log.Cut], likewise.
func Cut(ctx context.Context, log Log, before uint64) error {
	_, err := persist(ctx, func() (struct{}, error) { return struct{}{}, log.Cut(ctx, before) })
	return err
}

// Missing reports whether err says for certain that an entry is not there, so that trying again is of no use.
func Missing(err error) bool { return errors.Is(err, ErrNotFound) || errors.Is(err, ErrGap) }

// persist calls try until it succeeds, an entry is certain to be missing, or ctx ends.
func persist[T any](ctx context.Context, try func() (T, error)) (T, error) {
	for {
		v, err := try()
		if err == nil || Missing(err) {
			return v, err
		}
		if ctx.Err() != nil {
			return v, errors.Join(ctx.Err(), err)
		}
	}
}
