// Package reporter follows one shard's committed journal, and passes its reports on: to on_end and on_health, to history,
// and to a [Listener]. It runs beside the shard's loop and never holds that up. While it is behind, the logs are not cut.
//
// For each run of commits, the order of durable effects is:
//
//  1. the notices are published to their routes' main logs, under the numbers that the journal gave them;
//  2. a pack of history is stored, with how far the journal has been read;
//  3. the commits are released, so that the logs may be cut.
//
// After a crash before 2 the notices are published again, and the readers of the main logs drop the numbers that they have passed.
package reporter

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/history"
)

const (
	// maxQuietCommits is how many commits with no report may pass before the position is stored. A new owner reads them again.
	maxQuietCommits = 64
	// maxUnstoredBytes bounds the reports, kept or not, and their notices that are passed on between two packs of history.
	maxUnstoredBytes = 1 << 20
	// maxEntryBytes bounds the ids and tags of one entry. A report with more makes several.
	maxEntryBytes = 64 << 10
)

// Listener hears of each report once, or again after a crash. It must keep nothing that it is given.
type Listener interface {
	// Report is given one whose messages all have their ids.
	Report(route string, r *event.Report)
	Health(route string, r *event.HealthReport)
	// Stored says that no crash will have the reports so far given again.
	Stored()
	// Discard says that those since the last Stored will be given again, or have been to another owner's listener.
	Discard()
}

// Config is what a reporter reads and writes.
type Config struct {
	Tail     *journal.Tail
	Bodies   *bodies.Shard
	History  *history.Log
	Notices  *outbox.Sender
	Listener Listener
	Now      func() time.Time
	Log      *slog.Logger
}

// Reader is one pass over the journal, from where history stands. After an error, open another.
type Reader struct {
	Config
	writer  *history.Writer
	notices notices
	// read is the last commit that has been passed on whole, and next the position of the record that is to come.
	read journal.TailCommit
	next history.Position
	// unstored is the size of the reports and notices since the last pack of history.
	unstored int

	report  event.Report
	decoder record.Decoder
	scratch record.Encoder
}

// Open returns a reader that has yet to [Reader.CatchUp].
func Open(ctx context.Context, c Config) (*Reader, error) {
	c.Listener.Discard()
	w, err := c.History.OpenWriter(ctx)
	if err != nil {
		return nil, err
	}
	return &Reader{Config: c, writer: w, read: journal.TailCommit{Seq: max(w.Position().Commit, 1) - 1}}, nil
}

// CatchUp passes on the commits up to that one, and reports whether it had to store anything.
func (r *Reader) CatchUp(ctx context.Context, through uint64) (stored bool, err error) {
	before := r.writer.Position()
	for r.read.Seq < through {
		commit, err := r.Tail.Next(ctx, r.read.Seq)
		if err != nil {
			return false, err
		}
		r.next = history.Position{Commit: commit.Seq}
		for _, rec := range commit.Records.From(0) {
			if err := r.pass(ctx, rec); err != nil {
				return false, err
			}
		}
		r.read, r.next = commit, history.Position{Commit: commit.Seq + 1}
		runtime.Gosched() // a long run of reports would keep a core from the shards for 10 ms at a time
		if r.unstored >= maxUnstoredBytes {
			if err := r.store(ctx); err != nil {
				return false, err
			}
		}
	}
	if r.unstored > 0 || r.read.Seq >= r.writer.Position().Commit+maxQuietCommits {
		err = r.store(ctx)
	} else {
		r.Tail.Release(r.read)
	}
	return r.writer.Position() != before, err
}

func (r *Reader) store(ctx context.Context) error {
	if err := r.notices.publish(ctx, r.Notices); err != nil {
		return err
	}
	if err := r.writer.Store(ctx, r.Now(), r.next); err != nil {
		return err
	}
	r.unstored = 0
	r.Listener.Stored()
	r.Tail.Release(r.read)
	return nil
}

// pass passes on one report.
func (r *Reader) pass(ctx context.Context, rec record.Record) error {
	r.unstored += len(rec)
	route, isReport, err := r.report.Decode(rec, &r.decoder)
	switch {
	case err != nil:
		r.Log.Error("a report in the journal cannot be read", "commit", r.next.Commit, "error", err)
		return nil
	case !isReport:
		r.passHealth(rec)
		return nil
	}
	report := &r.report
	if len(report.Messages) > 0 && report.Messages[0].ID == "" {
		if err := r.loadBodies(ctx, route, report); err != nil {
			return err
		}
		rec = nil
	}
	r.unstored += r.notices.addEndings(route, report)
	r.Listener.Report(route, report)
	if report.Keep == event.KeepNothing {
		r.writer.Pass(report.At)
		return nil
	}
	// A success's answer often repeats the payload, which history keeps only if it is told to.
	if report.Outcome == wire.OutcomeDelivered && report.Answer != "" && report.Messages[0].Tag != wire.TestTag {
		report.Answer, rec = "", nil
	}
	if rec != nil {
		return r.keep(ctx, rec, func() { r.writer.AddEntry(route, report, rec) })
	}
	return r.keepInParts(ctx, route, *report)
}

func (r *Reader) passHealth(rec record.Record) {
	route, e, err := event.Decode(rec, &r.decoder)
	if err != nil {
		r.Log.Error("a report in the journal cannot be read", "commit", r.next.Commit, "error", err)
		return
	}
	report := e.(*event.HealthReport)
	r.notices.addHealth(route, report)
	r.Listener.Health(route, report)
}

// loadBodies gives a report's messages their ids and tags, and keeps their payloads if it says to.
func (r *Reader) loadBodies(ctx context.Context, route string, report *event.Report) error {
	refs := make([]bodies.Ref, len(report.Messages))
	for i, m := range report.Messages {
		refs[i], report.Messages[i] = bodies.Ref{Side: journal.Side(m.Side), Location: m.Body}, event.ReportedMessage{ID: unknownID}
	}
	loaded := make([]*wire.Message, len(refs))
	if err := r.loadReadable(ctx, route, refs, loaded); err != nil {
		return err
	}
	if slices.Contains(loaded, nil) {
		// Either the store is damaged, or a later owner has passed this report on and has had the logs cut.
		r.Log.Error("some messages of a report cannot be read", "route", route, "commit", r.next.Commit)
	}
	for i, m := range loaded {
		if m == nil {
			continue
		}
		report.Messages[i].ID, report.Messages[i].Tag = m.ID, m.Tag
		if report.Keep != event.KeepPayloads {
			continue
		}
		r.scratch.Reset(r.scratch.Encoded())
		record.EncodeMessage(&r.scratch, m)
		if err := r.keep(ctx, r.scratch.Encoded(), func() { r.writer.AddPayload(m, r.scratch.Encoded()) }); err != nil {
			return err
		}
	}
	return nil
}

// loadReadable puts each ref's message at its index in loaded, and leaves nil where a body is gone or damaged.
func (r *Reader) loadReadable(ctx context.Context, route string, refs []bodies.Ref, loaded []*wire.Message) error {
	messages := make([]wire.Message, 0, len(refs))
	err := r.Bodies.Load(ctx, route, refs, &r.decoder, func(m *wire.Message) { messages = append(messages, *m) })
	switch {
	case err == nil:
		for i := range messages {
			loaded[i] = &messages[i]
		}
		return nil
	case !errors.Is(err, journal.ErrNotFound) && !errors.Is(err, record.ErrCorrupt):
		return err
	case len(refs) == 1:
		return nil
	}
	half := len(refs) / 2
	if err := r.loadReadable(ctx, route, refs[:half], loaded[:half]); err != nil {
		return err
	}
	return r.loadReadable(ctx, route, refs[half:], loaded[half:])
}

// unknownID stands for the id of a message whose body is lost.
const unknownID = "(unknown)"

// keepInParts adds a report to history as one entry, or as several if it is large.
func (r *Reader) keepInParts(ctx context.Context, route string, report event.Report) error {
	for rest := report.Messages; len(rest) > 0; rest = rest[len(report.Messages):] {
		n := 0
		for size := 0; n < len(rest) && size < maxEntryBytes; n++ {
			size += len(rest[n].ID) + len(rest[n].Tag)
		}
		report.Messages = rest[:n]
		r.scratch.Reset(r.scratch.Encoded())
		event.Encode(&r.scratch, route, &report)
		if err := r.keep(ctx, r.scratch.Encoded(), func() { r.writer.AddEntry(route, &report, r.scratch.Encoded()) }); err != nil {
			return err
		}
	}
	return nil
}

// keep has add put the next record into history, unless an earlier reader has. It first stores the pack if that is full.
func (r *Reader) keep(ctx context.Context, rec record.Record, add func()) error {
	if stored := r.writer.Position(); r.next.Commit != stored.Commit || r.next.Records >= stored.Records {
		if !r.writer.Fits(len(rec)) {
			if err := r.store(ctx); err != nil {
				return err
			}
		}
		add()
		r.unstored++ // so that a pack follows, even if the report's size was counted before the last one
	}
	r.next.Records++
	return nil
}
