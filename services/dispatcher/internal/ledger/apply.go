package ledger

import (
	"fmt"
	"slices"
	"strings"
	"unique"

	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/services/dispatcher/internal/shrink"
)

// Restore applies one commit during recovery.
func (l *Ledger) Restore(seq uint64, records record.Records) error {
	for offset, rec := range records.From(0) {
		d := l.decoder.Reset(rec.Body())
		switch rec.Kind() {
		case record.KindMessage, format1.KindMessage: // a body, to which the next record points
		case kindState:
			if r := decodeState(d); !l.written(r.body, seq) {
				d.Fail(fmt.Errorf("a body in entry %d, which is yet to come", r.body.Seq))
			} else if d.Err() == nil {
				l.applyState(seq, l.messages[r.key], &r)
			}
		case kindBound:
			if r := decodeBound(d, l.messages); d.Err() == nil {
				l.applyBound(r)
			}
		case kindEnded:
			if r := decodeEnded(d); d.Err() == nil {
				l.applyEnded(seq, &r)
			}
		case kindRoute:
			if r := decodeRoute(d); d.Err() == nil {
				l.applyRoute(seq, r)
			}
		case kindHistory:
			if r := decodeHistory(d); d.Err() == nil {
				l.meters.applyHistory(seq, r, &l.journal.Own)
			}
		case kindSpend:
			if r := decodeSpend(d); d.Err() == nil {
				l.meters.applySpend(r)
			}
		default:
			d.Fail(fmt.Errorf("unknown kind %d", rec.Kind()))
		}
		if d.Err() != nil {
			return fmt.Errorf("record at %d: %w", offset, d.Err())
		}
	}
	return nil
}

// written reports whether commit seq can point at the body. The count of what a log holds takes memory for
// every entry up to the one named.
func (l *Ledger) written(body Body, seq uint64) bool {
	if body.Side == journal.Upstream {
		return true
	}
	if body.Side == journal.Input {
		return body.Seq <= l.journal.Cursor().Seq
	}
	return body.Seq <= seq
}

// applyState takes the index's entry for the record's key, or nil, and returns it.
func (l *Ledger) applyState(seq uint64, m *Message, r *stateRecord) *Message {
	fresh := m == nil
	if fresh {
		if r.to != l.lastTo {
			l.lastTo = strings.Clone(r.to)
		}
		m = &Message{Key: r.key, Route: l.route(r.route), To: l.lastTo}
		l.messages[r.key] = m
	} else {
		l.count(m, -1)
	}
	wasDead, serial := !fresh && m.State == Dead, m.Serial
	m.Serial, m.Accepted, m.Priority, m.State, m.home = r.serial, r.accepted, r.priority, r.state, seq
	m.setBody(r.body)
	if m.details != nil || r.details != noDetails {
		if m.details == nil {
			m.details = new(Details)
		}
		tag := m.details.Tag // which never changes
		if fresh {
			tag = strings.Clone(r.details.Tag)
		}
		*m.details = r.details
		m.details.Tag, m.details.Reason = tag, unique.Make(r.details.Reason).Value()
	}
	l.serial = max(l.serial, r.serial)
	l.count(m, +1)
	l.bind(m, r.bundle)

	if fresh {
		m.Route.tag(m)
	}
	if m.State == Dead && (!wasDead || serial != m.Serial) {
		m.Route.died(m)
	}
	if wasDead {
		m.Route.undied()
	}
	return m
}

// count adds a message to its route's counts and to what is held of the logs, or with -1 takes it out.
func (l *Ledger) count(m *Message, sign int) {
	footprint := m.footprint()
	m.Route.Counts[m.State] += int64(sign)
	m.Route.Bytes += int64(sign * (footprint + int(m.bodySize)))
	l.journal.Own.Hold(m.home, sign*footprint)
	l.space(m.bodySide).Hold(m.bodySeq, sign*int(m.bodySize))
}

func (l *Ledger) applyBound(r boundRecord) {
	if r.bundle != 0 && len(r.members) > 0 && l.bundles[r.bundle] == nil {
		l.bundles[r.bundle] = &Bundle{Number: r.bundle, Members: make([]*Message, 0, len(r.members))}
	}
	for _, m := range r.members {
		l.bind(m, r.bundle)
	}
}

// bind moves a message into a bundle, or with 0 out of any. It changes no slice of members in place.
func (l *Ledger) bind(m *Message, number uint64) {
	if old := m.Bundle; old != nil {
		if old.Number == number {
			return
		}
		if old.Members[0] == m { // the usual case, as members leave in order
			old.Members = old.Members[1:]
		} else {
			old.Members = slices.DeleteFunc(slices.Clone(old.Members), func(o *Message) bool { return o == m })
		}
		if m.Bundle = nil; len(old.Members) == 0 {
			delete(l.bundles, old.Number)
		}
	}
	if number != 0 {
		if m.Bundle = l.bundles[number]; m.Bundle == nil {
			m.Bundle = &Bundle{Number: number}
			l.bundles[number] = m.Bundle
		}
		m.Bundle.Members = append(m.Bundle.Members, m)
	}
}

func (l *Ledger) applyEnded(seq uint64, r *endedRecord) {
	if r.route != "" {
		l.route(r.route).Counts[r.state] += int64(len(r.keys))
	}
	for _, k := range r.keys {
		if m := l.messages[k]; m != nil {
			wasDead := m.State == Dead
			l.count(m, -1)
			l.bind(m, 0)
			m.Route.untag(m)
			shrink.Delete(&l.messages, &l.peak, k)
			if m.State = r.state; wasDead {
				m.Route.undied()
			}
		}
		l.ended.remember(ending{key: k, at: r.at, home: seq, attempts: uint16(r.attempts), state: r.state}, r.failure, &l.journal.Own)
	}
}

func (l *Ledger) applyRoute(seq uint64, rec routeRecord) {
	r := l.route(rec.name)
	l.journal.Own.Release(r.home, routeFootprint)
	if rec.forgotten {
		delete(l.routes, rec.name)
		return
	}
	copy(r.Counts[Delivered:], rec.totals[:])
	r.Repeats, r.Paused, r.DownSince, r.home = rec.repeats, rec.paused, rec.downSince, seq
	l.journal.Own.Hold(r.home, routeFootprint)
}
