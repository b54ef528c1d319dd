package history

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// maxReplyBytes bounds a page's entries as JSON, but for its last: a reply is one NATS message.
const maxReplyBytes = 400 << 10

// reader decodes the log's records, into storage that it uses again.
type reader struct {
	decoder record.Decoder
	route   string
	report  event.Report
	message wire.Message
}

type recordType uint8

const (
	isOther recordType = iota // a page, or damage
	isReport
	isPayload
)

func (r *reader) read(rec record.Record) recordType {
	if rec.Kind() == record.KindMessage && record.DecodeMessage(r.decoder.Reset(rec.Body()), &r.message) == nil {
		return isPayload
	}
	route, ok, err := r.report.Decode(rec, &r.decoder)
	r.route = route
	if ok && err == nil {
		return isReport
	}
	return isOther
}

// Search returns the newest entries that match. It waits for a writer to have been opened.
// tenantOf gives the tenant of a route's name, which never changes.
func (l *Log) Search(ctx context.Context, req protocol.HistoryRequest, tenantOf func(route string) string) (page protocol.HistoryPage, err error) {
	c, err := l.await(ctx)
	if err != nil {
		return page, err
	}
	page.End, page.Oldest, page.Trimmed = uint64(placeOf(c.last.seq+1, 0)), record.TimeOf(c.first.from), c.first.seq > 1
	s := scan{log: l, contents: c, keys: keysOf(req), from: Place(req.From), before: Place(req.Before), since: record.Instant(req.Since)}
	if !req.Until.IsZero() {
		// This takes the entries to be in order of time, as they are unless the clock was set back.
		p, err := l.firstWhere(ctx, c, func(p *pack) bool { return p.to >= record.Instant(req.Until) })
		if err != nil {
			return page, err
		}
		s.before = min(s.before, placeOf(p.seq+1, 0))
	}
	var r reader
	size := 0
	err = s.run(ctx, func(place Place, rec record.Record) bool {
		if r.read(rec) != isReport {
			return true
		}
		s.reached = r.report.At
		if !matches(&req, r.route, &r.report) || !req.Scope.Has(r.route, tenantOf(r.route)) {
			return true
		}
		entry := entryOf(r.route, &r.report)
		entry.Tenant = tenantOf(r.route)
		encoded, _ := json.Marshal(entry) // only for its size
		page.Entries, size = append(page.Entries, protocol.PlacedEntry{Place: uint64(place), HistoryEntry: entry}), size+len(encoded)
		return len(page.Entries) < req.Limit && size < maxReplyBytes
	})
	page.Rest, page.Reached = uint64(s.before), record.TimeOf(s.reached)
	return page, err
}

func matches(f *protocol.HistoryRequest, route string, r *event.Report) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return is(f.Route, route) && is(f.To, r.To) && (!f.NoTo || r.To == "") && is(f.WebhookID, r.WebhookID) && is(string(f.Outcome), string(r.Outcome)) &&
		r.At >= record.Instant(f.Since) && (f.Until.IsZero() || r.At < record.Instant(f.Until)) &&
		slices.ContainsFunc(r.Messages, func(m event.ReportedMessage) bool { return is(f.ID, m.ID) && is(f.Tag, m.Tag) })
}

// entryOf returns an entry that pins no pack.
func entryOf(route string, r *event.Report) wire.HistoryEntry {
	e := wire.HistoryEntry{
		At: record.TimeOf(r.At), Route: strings.Clone(route), To: strings.Clone(r.To), Outcome: r.Outcome, Attempts: r.Attempts, Reason: strings.Clone(r.Reason),
		WebhookID: strings.Clone(r.WebhookID), Connector: strings.Clone(r.Connector), Status: r.Status, Answer: strings.Clone(r.Answer),
	}
	if json.Valid([]byte(r.Captured)) {
		e.Captured = json.RawMessage(r.Captured)
	}
	if r.Written {
		e.DurationMS = new(float64(r.Took.Microseconds()) / 1000)
	}
	for _, m := range r.Messages {
		e.IDs = append(e.IDs, strings.Clone(m.ID))
		if m.Tag != "" {
			e.Tags = append(e.Tags, strings.Clone(m.Tag))
		}
	}
	slices.Sort(e.Tags)
	e.Tags = slices.Compact(e.Tags)
	return e
}

// Message returns the latest copy of a message that the log has kept, or nil.
func (l *Log) Message(ctx context.Context, route string, ref wire.Ref) (found *wire.Message, err error) {
	c, err := l.await(ctx)
	var r reader
	for before := Place(math.MaxUint64); before != 0 && found == nil && err == nil; {
		s := scan{log: l, contents: c, keys: []key{keyOf(fieldID, ref.ID)}, before: before}
		err = s.run(ctx, func(_ Place, rec record.Record) bool {
			if m := &r.message; rec.Kind() == record.KindMessage && r.read(rec) == isPayload && m.Route == route && m.To == ref.To && m.ID == ref.ID {
				found = m
			}
			return found == nil
		})
		before = s.before
	}
	return found, err
}
