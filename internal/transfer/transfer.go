// Package transfer moves a store through a file, for `sluice export` and `sluice import`. docs/moving.md has the
// file's format.
//
// The package knows no service's records. Each kind of stored thing is a [Part], which its owner writes. A part
// that is kept in a journal recovers its stage with [Source.Recover], and has it write everything again as the
// cleaner would, so whatever a stage can clean is exported too. An export writes nothing to the store.
// A new part is added to the list in package app, and to the table in docs/moving.md.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"strconv"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/record"
)

// Part is one kind of stored thing. Parts are exported, and imported, in the order in which they are given.
type Part struct {
	// Name is that of its blocks in the file.
	Name string
	// Export calls [Source.Write] with its records.
	Export func(context.Context, *Source) error
	// Import is handed them in the same order. It may go through them more than once.
	Import func(context.Context, *Target, iter.Seq[record.Record]) error
	// TimeOf is for a part that is written with [Source.WriteRun], whose runs are merged by it for the import.
	// A record for which it returns false has the time of the one before it.
	TimeOf func(record.Record) (unixNanos int64, ok bool)
}

func runName(part string, shard int) string { return part + "/" + strconv.Itoa(shard) }

// blockNames are those that a part's blocks may have.
func (p Part) blockNames() (names []string) {
	if p.TimeOf == nil {
		return []string{p.Name}
	}
	for shard := range broker.MaxShards {
		names = append(names, runName(p.Name, shard))
	}
	return names
}

// Summary says what a file holds.
type Summary struct {
	// Counts are by the singular noun for what they count.
	Counts map[string]int64 `json:"counts"`
	// Damage says what a salvage could not read.
	Damage []string `json:"damage,omitempty"`
}

// Progress is told how many of the bytes to be read have been.
type Progress func(done, total int64)

// ErrDamaged is wrapped by the error of an export that only a salvage could go on with.
var ErrDamaged = errors.New("the store is damaged")

// ExportOptions say how to export.
type ExportOptions struct {
	// Salvage goes on past damage, which the summary then lists.
	Salvage  bool
	Progress Progress
	Clock    clock.Clock
	Log      *slog.Logger
}

// Export writes a store, on which no service may be running, to out.
func Export(ctx context.Context, b *broker.Broker, parts []Part, out io.Writer, o ExportOptions) (Summary, error) {
	s, err := newSource(ctx, b, out, o)
	if err != nil {
		return Summary{}, err
	}
	if err := s.checkMarks(ctx); err != nil {
		return Summary{}, err
	}
	s.file.begin(Header{Format: record.FormatVersion, Shards: b.Shards, Key: b.Key, ExportedAt: s.Now.UTC()})
	for _, part := range parts {
		if err := cmp.Or(part.Export(ctx, s), s.file.err); err != nil {
			return Summary{}, err
		}
	}
	if err := cmp.Or(s.checkAllLogsRead(), s.checkUnchanged(ctx)); err != nil {
		return Summary{}, err
	}
	summary := s.finishSummary()
	return summary, s.file.end(summary)
}

// Import loads a file into a store that is open for it, and then opens that to the services.
func Import(ctx context.Context, f *File, parts []Part, t *Target, progress Progress) error {
	r := reader{file: f, progress: progress, read: map[int64]bool{}}
	for _, part := range parts {
		if err := cmp.Or(part.Import(ctx, t, r.records(ctx, part)), r.err); err != nil {
			return fmt.Errorf("importing the %s: %w", part.Name, cmp.Or(r.err, err))
		}
	}
	return t.Broker.Deployment.FinishImport(ctx)
}

// reader reads the records of a file's parts. After its first error it gives no more.
type reader struct {
	file     *File
	progress Progress
	read     map[int64]bool // the blocks that done includes, by offset
	done     int64
	err      error
}

func (r *reader) records(ctx context.Context, part Part) iter.Seq[record.Record] {
	var runs []iter.Seq[record.Record]
	for _, name := range part.blockNames() {
		if blocks := r.file.blocks[name]; len(blocks) > 0 {
			runs = append(runs, r.run(ctx, blocks))
		}
	}
	return merge(runs, part.TimeOf)
}

func (r *reader) run(ctx context.Context, blocks []block) iter.Seq[record.Record] {
	return func(yield func(record.Record) bool) {
		for _, b := range blocks {
			_, content, err := r.file.load(ctx, b)
			r.err = cmp.Or(r.err, err)
			if r.err != nil {
				return
			}
			for _, rec := range record.Records(content).From(0) {
				if !yield(rec) {
					return
				}
			}
			if !r.read[b.offset] {
				r.read[b.offset], r.done = true, r.done+int64(b.size)
				r.progress(r.done, r.file.size)
			}
		}
	}
}

// UnknownKind is the error for a record that a part has no use for.
func UnknownKind(rec record.Record) error {
	return fmt.Errorf("the file has a record of kind %d, which this Sluice does not know: upgrade it", rec.Kind())
}

// Encode returns a record whose layout is fields.
func Encode(kind record.Kind, fields func(record.Codec)) record.Record {
	var e record.Encoder
	start := e.Begin(kind)
	fields(record.Writing(&e))
	e.End(start)
	return e.Encoded()
}

// Decode reads what [Encode] wrote.
func Decode(rec record.Record, kind record.Kind, fields func(record.Codec)) error {
	if rec.Kind() != kind {
		return UnknownKind(rec)
	}
	d := record.NewDecoder(rec.Body())
	fields(record.Reading(d))
	return d.Err()
}
