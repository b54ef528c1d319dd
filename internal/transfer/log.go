package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

// Log is a log of the store that is being exported. What is appended to it is kept in memory, and read back as if
// it had been stored, so that a stage's own code can run on it and leave the store as it was.
type Log struct {
	source *Source
	stream *broker.Stream
	name   string
	extent journal.Extent // at the start

	appended  [][]byte // these follow extent.Last
	uncounted int64    // the bytes that reading it is yet to add to the progress
	damaged   bool
}

// Damaged reports whether a salvage has found entries missing or unreadable, so far.
func (l *Log) Damaged() bool { return l.damaged }

func (l *Log) damage(format string, args ...any) error {
	l.damaged = true
	return l.source.Damage("%s: %s", l.name, fmt.Sprintf(format, args...))
}

func (l *Log) missing(first, last uint64) error {
	if first == last {
		return l.damage("entry %d is missing", first)
	}
	return l.damage("entries %d to %d are missing", first, last)
}

func (l *Log) currentExtent(ctx context.Context) (x journal.Extent, err error) {
	err = l.source.Broker.Await(ctx, func() (err error) {
		x, err = l.stream.Extent(ctx)
		return err
	})
	return x, err
}

func (l *Log) last() uint64 { return l.extent.Last + uint64(len(l.appended)) }

// scan hands over the entries that are there, from that sequence on.
func (l *Log) scan(ctx context.Context, from uint64, yield func(journal.Entry) error) error {
	s := l.source
	if from <= l.extent.Last {
		err := l.stream.Scan(ctx, from, func(m broker.Scanned) error {
			if m.Seq > l.extent.Last {
				return nil // the export fails at its end
			}
			n := min(int64(len(m.Data)), l.uncounted)
			l.uncounted -= n
			s.Advance(n)
			return cmp.Or(yield(m.Entry), s.file.err)
		})
		if err != nil {
			return err
		}
	}
	for seq := max(from, l.extent.Last+1); seq <= l.last(); seq++ {
		if err := yield(journal.Entry{Seq: seq, Data: l.appended[seq-l.extent.Last-1], Time: s.Now}); err != nil {
			return err
		}
	}
	return nil
}

// scanContiguous is scan, but reports entries that are missing as damage.
func (l *Log) scanContiguous(ctx context.Context, from uint64, yield func(journal.Entry) error) error {
	err := l.scan(ctx, from, func(e journal.Entry) error {
		if e.Seq > from {
			if err := l.missing(from, e.Seq-1); err != nil {
				return err
			}
		}
		from = e.Seq + 1
		return yield(e)
	})
	switch {
	case err != nil:
		return err
	case from <= l.last():
		return l.missing(from, l.last())
	case from > l.last()+1:
		return l.damage("it ends at entry %d, but had been read up to %d", l.last(), from-1)
	}
	return nil
}

// Packs hands over the records of each entry that is there and can be decoded. Whoever needs one of the
// others reports it.
func (l *Log) Packs(ctx context.Context, yield func(seq uint64, records record.Records) error) error {
	return l.scan(ctx, 1, func(e journal.Entry) error {
		if p, err := record.DecodePack(e.Data); err == nil {
			return yield(e.Seq, p.Records)
		}
		return nil
	})
}

// Entries hands over each entry of a log that its owner trims at will. Those that are missing after its first, or for
// which read returns false, are damage.
func (l *Log) Entries(ctx context.Context, read func(journal.Entry) bool) error {
	// With a gap, the extent puts the first entry too late.
	first := l.extent.First()
	errFound := errors.New("found")
	err := l.scan(ctx, 1, func(e journal.Entry) error {
		first = min(first, e.Seq)
		return errFound
	})
	if err != nil && !errors.Is(err, errFound) {
		return err
	}
	return l.scanContiguous(ctx, first, func(e journal.Entry) error {
		if !read(e) {
			return l.damage("entry %d cannot be decoded", e.Seq)
		}
		return nil
	})
}

// WholeFrom reports whether every entry from that sequence on is there, and can be decoded.
func (l *Log) WholeFrom(ctx context.Context, from uint64) (bool, error) {
	err := l.scan(ctx, from, func(e journal.Entry) error {
		if _, err := record.DecodePack(e.Data); err == nil && e.Seq == from {
			from++
		}
		return nil
	})
	return from == l.last()+1, err
}

// Progress says how far the stage whose journal this is had come, at its last commit that can be read.
func (l *Log) Progress(ctx context.Context) (journal.Progress, error) {
	last, err := l.Last(ctx)
	if err != nil || last.Seq == 0 {
		return journal.Progress{}, err
	}
	return journal.ProgressOf(last)
}

// Append implements [journal.Log]. Nobody else writes, so it has no condition to check.
func (l *Log) Append(_ context.Context, data []byte, _ uint64) (uint64, error) {
	l.appended = append(l.appended, bytes.Clone(data))
	return l.last(), nil
}

// Get implements [journal.Log]. It may be called from any goroutine, and gives only what is stored.
func (l *Log) Get(ctx context.Context, seq uint64) (e journal.Entry, err error) {
	stop := l.source.Broker.Await(ctx, func() error {
		e, err = l.stream.Get(ctx, seq)
		if errors.Is(err, journal.ErrNotFound) {
			return nil
		}
		return err
	})
	return e, cmp.Or(stop, err)
}

// Last implements [journal.Log], for a journal. It gives the last stored commit that can be read.
func (l *Log) Last(ctx context.Context) (last journal.Entry, err error) {
	if l.extent.Last == 0 {
		return last, nil
	}
	keep := func(e journal.Entry) error {
		if _, err := journal.ProgressOf(e); err == nil && e.Seq <= l.extent.Last {
			last = e
		}
		return nil
	}
	err = l.scan(ctx, l.extent.Last, keep)
	if err == nil && last.Seq == 0 {
		err = l.scan(ctx, 1, keep)
	}
	return last, err
}

// Read implements [journal.Log], but passes over gaps, and ends at the last entry.
func (l *Log) Read(ctx context.Context, from uint64, yield func(journal.Entry) bool) error {
	more := true
	return l.scan(ctx, from, func(e journal.Entry) error {
		more = more && yield(e)
		return nil
	})
}

// Cut implements [journal.Log], by keeping everything.
func (*Log) Cut(context.Context, uint64) error { return nil }

// Extent implements [journal.Log].
func (l *Log) Extent(context.Context) (journal.Extent, error) { return l.extent, nil }
