package dispatcher

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/route"
)

// These are the two ways in which a shard reads old entries: to recover, and to clean.

func (s *shard) Restore(seq uint64, stored time.Time, records record.Records) error {
	for offset, rec := range records.From(0) {
		if err := s.restore(seq, stored, rec); err != nil {
			return fmt.Errorf("record at %d: %w", offset, err)
		}
	}
	s.timeline.passed(stored)
	s.env.IDs.Shed(record.Instant(stored))
	return nil
}

func (s *shard) restore(seq uint64, stored time.Time, rec record.Record) error {
	if format1.IsMessage(rec) || rec.Kind() == record.KindTopicEvent || event.IsReport(rec.Kind()) {
		return nil // a body, to which the next event points, or a report, which changes nothing
	}
	if format1.IsEvent(rec) {
		s.timeline.sawFormat1()
	}
	name, e, err := s.recovery.Event(rec, &s.decoder)
	var messages []event.Message
	switch e := e.(type) {
	case *event.Clock:
		s.timeline.saw(*e, stored)
		s.env.Tx.BundleBase = e.BundleBase
		return err
	case *event.Admitted:
		messages = e.Messages
	case *event.Updated:
		messages = []event.Message{e.Message}
	}
	if _, kept := e.(event.Fact); kept {
		name, e, err = format1.Event(bytes.Clone(rec), &s.decoder) // so that it pins no pack
	}
	if err != nil {
		return err
	}
	for i := range messages {
		if !s.journal.Space(journal.Side(messages[i].Side)).Plausible(messages[i].Body.Seq) {
			return errImplausible
		}
	}
	s.route(name).Apply(seq, e, len(rec))
	return nil
}

// Relocate writes again, as they stand now, the things whose body or latest full record lies in an old entry.
func (s *shard) Relocate(now time.Time, side journal.Side, seq uint64, records iter.Seq2[int, record.Record]) error {
	s.at(now)
	var m wire.Message
	for offset, rec := range records {
		at := bodies.Ref{Side: side, Location: record.Location{Seq: seq, Offset: offset, Size: len(rec)}}
		switch isMessage, err := format1.Message(rec, &s.decoder, &m); {
		case isMessage:
			if r := s.routes.byName[m.Route]; r != nil && err == nil { // else it was never admitted
				r.MoveBody(event.KeyOf(m.Route, m.To, m.ID), at, rec)
			}
		case rec.Kind() == record.KindTopicEvent:
			s.moveEvent(at, rec)
		case side == journal.Own && !event.IsReport(rec.Kind()):
			name, e, err := format1.Event(rec, &s.decoder)
			if err != nil {
				return err
			}
			if _, isClock := e.(*event.Clock); !isClock {
				s.route(name).Restate(seq, e)
			}
		}
	}
	return nil
}

// moveEvent copies an event's record into the journal, once for all the copies that still have their body there.
func (s *shard) moveEvent(at bodies.Ref, rec record.Record) {
	var ev record.TopicEvent
	if ev.Decode(rec, &s.decoder) != nil {
		return // it was never admitted
	}
	holds := func(c record.Copy) bool {
		r := s.routes.byName[c.Route]
		return r != nil && r.HasBodyAt(event.KeyOf(c.Route, ev.To, ev.ID), at)
	}
	ev.Copies = slices.DeleteFunc(ev.Copies, func(c record.Copy) bool { return !holds(c) })
	if len(ev.Copies) == 0 {
		return
	}
	var e record.Encoder
	ev.Encode(&e)
	body := route.SharedBody{Record: e.Encoded()}
	for _, c := range ev.Copies {
		s.routes.byName[c.Route].MoveCopy(event.KeyOf(c.Route, ev.To, ev.ID), &body, ev.ListSize)
	}
}
