// Package transfer moves a store through a file, for `sluice export` and `sluice import`. docs/moving.md has the
// file's format.
//
// The package knows no service's records. Each kind of stored thing is a [Part], which its owner writes. A part
// that is kept in a journal recovers its stage with [Source.Recover], and has it write everything again as the
// cleaner would, so whatever a stage can clean is exported too. An export writes nothing to the store.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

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
}

// Export writes a store, on which no service may be running, to out.
func Export(ctx context.Context, b *broker.Broker, parts []Part, out io.Writer, o ExportOptions) (Summary, error) {
	s, err := newSource(ctx, b, out, o)
	if err != nil {
		return Summary{}, err
	}
	s.file.begin(Header{Format: record.FormatVersion, Shards: b.Shards, Key: b.Key, ExportedAt: s.Now.UTC()})
	for _, part := range parts {
		if err := cmp.Or(part.Export(ctx, s), s.file.err); err != nil {
			return Summary{}, err
		}
	}
	if err := s.checkUnchanged(ctx); err != nil {
		return Summary{}, err
	}
	summary := s.finishSummary()
	return summary, s.file.end(summary)
}

// Import loads a file into a store that is open for it, and then opens that to the services.
func Import(ctx context.Context, f *File, parts []Part, t *Target, progress Progress) error {
	var done int64
	for _, part := range parts {
		var failed error
		read := map[int64]bool{}
		err := part.Import(ctx, t, func(yield func(record.Record) bool) {
			for _, b := range f.blocks[part.Name] {
				var records record.Records
				if _, records, failed = f.load(ctx, b); failed != nil {
					return
				}
				for _, rec := range records.From(0) {
					if !yield(rec) {
						return
					}
				}
				if !read[b.offset] {
					read[b.offset], done = true, done+int64(b.size)
					progress(done, f.size)
				}
			}
		})
		if err = cmp.Or(failed, err); err != nil {
			return fmt.Errorf("importing the %s: %w", part.Name, err)
		}
	}
	return t.Broker.FinishImport(ctx)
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
