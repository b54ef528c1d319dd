package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// So that a log is cut seldom, it is cut 1/trimShare below its size, and keeps entries for up to as much longer than
// their time, or maxLateness if that is less.
const (
	trimShare   = 32
	maxLateness = time.Minute
)

// Writer adds to a [Log]. It gathers one pack at a time.
type Writer struct {
	log          *Log
	contents     contents
	segmentBytes int64

	// These are of the pack that is being gathered.
	records  record.Encoder
	keys     keySet
	from, to delayq.Instant

	scratch record.Encoder
}

// OpenWriter reads where the log stands, and makes it searchable. After an error from a writer, open another.
func (l *Log) OpenWriter(ctx context.Context) (*Writer, error) {
	c, err := l.readLayout(ctx)
	if err != nil {
		return nil, err
	}
	w := &Writer{log: l, contents: *c}
	if err := w.rebuildIndex(ctx); err != nil {
		return nil, err
	}
	w.publish()
	return w, nil
}

func (w *Writer) rebuildIndex(ctx context.Context) error {
	c := &w.contents
	var entry reader
	for next := max(c.open.first, c.first.seq); next < c.open.end; next++ { // the step passes over a pack that is gone
		err := w.log.log.Read(ctx, next, func(e journal.Entry) bool {
			p := decodePack(e)
			for _, rec := range p.records.From(0) {
				switch entry.read(rec) {
				case isReport:
					w.keys.addReport(entry.route, &entry.report)
				case isPayload:
					w.keys.add(fieldID, entry.message.ID)
				}
			}
			w.indexPack(e.Seq, p.size)
			next = e.Seq + 1
			return next < c.open.end
		})
		if err != nil && !errors.Is(err, journal.ErrGap) {
			return err
		}
	}
	return nil
}

func (w *Writer) indexPack(seq uint64, size int64) {
	w.contents.index.add(uint16(seq-w.contents.open.first), w.keys.keys)
	w.segmentBytes += size
	w.keys.reset()
}

func (w *Writer) publish() {
	c := w.contents
	if w.log.current.Swap(&c) == nil {
		close(w.log.opened)
	}
}

// Position is how far the journal had been read at the last Store.
func (w *Writer) Position() Position { return w.contents.last.position }

// Fits reports whether a record of that size may be added before the next Store.
func (w *Writer) Fits(size int) bool {
	return w.records.Len() == 0 || int64(w.records.Len()+size) <= min(record.PackTarget, w.log.limits.Bytes/8)
}

// AddEntry adds a report whose messages all have their ids. rec is its record.
func (w *Writer) AddEntry(route string, r *event.Report, rec record.Record) {
	w.records.Raw(rec)
	w.keys.addReport(route, r)
	w.Pass(r.At)
}

// Pass notes the time of a report that is not kept.
func (w *Writer) Pass(at delayq.Instant) { w.from, w.to = cmp.Or(w.from, at), at }

// AddPayload adds a message whole. rec is its record.
func (w *Writer) AddPayload(m *wire.Message, rec record.Record) {
	w.records.Raw(rec)
	w.keys.add(fieldID, m.ID)
}

// Store writes what has been added, if anything, together with how far the journal has been read, and trims. It
// returns [journal.ErrFenced] if another writer has written meanwhile.
func (w *Writer) Store(ctx context.Context, now time.Time, position Position) error {
	c := &w.contents
	if c.open.end-c.open.first >= maxSegmentPacks || w.segmentBytes >= maxSegmentBytes ||
		int64(c.index.longestPage()) >= min(maxPageBytes, w.log.limits.Bytes/8/pages) {
		if err := w.closeSegment(ctx); err != nil {
			return err
		}
	}
	latest := cmp.Or(c.last.to, record.Instant(now))
	h := head{position: position, from: cmp.Or(w.from, latest), to: cmp.Or(w.to, latest)}
	if err := w.append(ctx, h, w.records.Encoded()); err != nil {
		return err
	}
	w.indexPack(c.last.seq, c.last.size)
	c.open.end, c.open.to = c.last.seq+1, h.to
	w.records.Reset(w.records.Encoded())
	w.from, w.to = 0, 0
	w.publish()
	return w.Trim(ctx, now)
}

func (w *Writer) append(ctx context.Context, h head, records record.Records) error {
	c := &w.contents
	h.segment, h.total = c.open.first, c.last.total+c.last.size
	p := pack{head: h, seq: c.last.seq + 1, records: records}
	if err := journal.Store(ctx, w.log.log, journal.Commit{Seq: p.seq, Data: p.encode(&w.scratch)}); err != nil {
		return err
	}
	p.records = nil
	c.last = p
	if c.first.seq == 0 {
		c.first = p
	}
	return nil
}

// closeSegment stores the index. If it is cut short, the next writer stores it again from the first page.
func (w *Writer) closeSegment(ctx context.Context) error {
	c := &w.contents
	var e record.Encoder
	for i, postings := range c.index {
		e.Reset(e.Encoded())
		start := e.Begin(kindPage)
		e.Raw(postings)
		e.End(start)
		if err := w.append(ctx, head{position: c.last.position, page: i + 1, from: c.last.to, to: c.last.to}, e.Encoded()); err != nil {
			return err
		}
	}
	c.closed = append(c.closed, c.open)
	c.open, c.index, w.segmentBytes = segment{first: c.last.seq + 1, end: c.last.seq + 1, to: c.last.to}, index{}, 0
	return nil
}

// TrimAt is when [Writer.Trim] next has work to do if nothing is added: 0 for now, or Never.
func (w *Writer) TrimAt() delayq.Instant {
	c, limits := &w.contents, w.log.limits
	switch {
	case c.first.seq == c.last.seq && !c.last.hasRecords:
		return delayq.Never
	case c.first.seq < c.last.seq && c.bytesFrom(&c.first) > limits.Bytes:
		return 0
	}
	return c.first.to.Add(limits.For + min(limits.For/trimShare, maxLateness))
}

// Trim cuts the oldest packs, if that is due, until the log is within its limits. Nothing may have been added since the last Store.
func (w *Writer) Trim(ctx context.Context, now time.Time) error {
	if w.TrimAt() > record.Instant(now) {
		return nil
	}
	c, limits := &w.contents, w.log.limits
	expired := record.Instant(now).Add(-limits.For)
	if c.last.to <= expired && c.last.hasRecords { // the last pack is never cut, as it has the position
		return w.Store(ctx, now, w.Position())
	}
	first, err := w.log.firstWhere(ctx, c, func(p *pack) bool { return p.to > expired && c.bytesFrom(p) <= limits.Bytes-limits.Bytes/trimShare })
	if err == nil {
		err = journal.Cut(ctx, w.log.log, first.seq)
	}
	if err != nil {
		return err
	}
	c.first, c.closed = first, slices.DeleteFunc(slices.Clone(c.closed), func(s segment) bool { return s.end <= first.seq })
	w.publish()
	return nil
}
