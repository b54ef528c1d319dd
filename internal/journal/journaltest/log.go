// Package journaltest runs a stage over logs in memory that fail in every way a real one can.
// It uses one goroutine and one seed, so a seed replays a failure.
package journaltest

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/sluice/sluice/internal/journal"
)

var (
	errTimeout = errors.New("timed out")
	errRefused = errors.New("wrong last sequence")
)

// Log is a [journal.Log] in memory, for one goroutine. The zero value is empty and never fails.
type Log struct {
	// Rand, if set, makes appends get lost, lose their acknowledgement or land late, and Last stale.
	Rand *rand.Rand
	// Clock, if set, gives each entry its time.
	Clock func() time.Time

	entries [][]byte // all that was ever stored
	times   []time.Time
	cut     uint64 // how many of them have been cut
	late    []lateAppend
}

type lateAppend struct {
	data  []byte
	after uint64
}

func (l *Log) chance(oneIn int) bool { return l.Rand != nil && l.Rand.IntN(oneIn) == 0 }

// Len is the last sequence.
func (l *Log) Len() uint64 { return uint64(len(l.entries)) }

// History returns every entry that was ever stored, cut or not.
func (l *Log) History() [][]byte { return l.entries }

// Delay has an append land at some later moment, if its condition holds then.
func (l *Log) Delay(data []byte, after uint64) {
	l.late = append(l.late, lateAppend{bytes.Clone(data), after})
}

func (l *Log) store(data []byte, after uint64) (uint64, error) {
	if after != journal.Anywhere && after != l.Len() {
		return 0, errRefused
	}
	l.entries = append(l.entries, bytes.Clone(data))
	l.times = append(l.times, time.Time{})
	if l.Clock != nil {
		l.times[len(l.times)-1] = l.Clock()
	}
	return l.Len(), nil
}

func (l *Log) landLate() {
	if len(l.late) > 0 && l.chance(3) {
		_, _ = l.store(l.late[0].data, l.late[0].after) // nobody is left to hear of a refusal
		l.late = l.late[1:]
	}
}

// Append implements [journal.Log].
func (l *Log) Append(_ context.Context, data []byte, after uint64) (uint64, error) {
	l.landLate()
	if l.chance(12) {
		return 0, errTimeout
	}
	switch {
	case l.chance(12):
		l.Delay(data, after)
		return 0, errTimeout
	case after != journal.Anywhere && len(l.late) > 0 && l.chance(2):
		return 0, errRefused // a cluster counts writes that it has yet to commit
	}
	seq, err := l.store(data, after)
	if l.chance(12) {
		return 0, errTimeout
	}
	return seq, err
}

// Get implements [journal.Log].
func (l *Log) Get(_ context.Context, seq uint64) (journal.Entry, error) {
	if seq <= l.cut || seq > l.Len() {
		return journal.Entry{}, journal.ErrNotFound
	}
	return journal.Entry{Seq: seq, Data: l.entries[seq-1], Time: l.times[seq-1], Dry: seq == l.Len()}, nil
}

// Last implements [journal.Log].
func (l *Log) Last(ctx context.Context) (journal.Entry, error) {
	l.landLate()
	seq := l.Len()
	if seq > l.cut+1 && l.chance(6) {
		seq--
	}
	if seq == 0 {
		return journal.Entry{}, nil
	}
	return l.Get(ctx, seq)
}

// Read implements [journal.Log], but returns at the end of the log, where a real one would wait.
func (l *Log) Read(ctx context.Context, from uint64, yield func(journal.Entry) bool) error {
	for seq := from; seq <= l.Len(); seq++ {
		e, err := l.Get(ctx, seq)
		if err != nil {
			return journal.ErrGap
		}
		if !yield(e) {
			break
		}
	}
	return nil
}

// Cut implements [journal.Log].
func (l *Log) Cut(_ context.Context, before uint64) error {
	l.cut = max(l.cut, min(max(before, 1)-1, l.Len()))
	return nil
}

// Extent implements [journal.Log].
func (l *Log) Extent(context.Context) (journal.Extent, error) {
	x := journal.Extent{Last: l.Len(), Entries: l.Len() - l.cut}
	for _, data := range l.entries[l.cut:] {
		x.Bytes += int64(len(data))
	}
	return x, nil
}
