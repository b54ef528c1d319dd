package ledger

import (
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// Relocate writes again, as they stand now, the things whose body or home lies in an old entry.
func (l *Ledger) Relocate(side journal.Side, seq uint64, records record.Records) error {
	for offset, rec := range records.From(0) {
		d := l.decoder.Reset(rec.Body())
		if format1.IsMessage(rec) {
			l.relocateBody(Body{side, seq, offset, len(rec)}, rec, d)
		} else if side == journal.Own {
			if l.relocateHome(seq, rec.Kind(), d); d.Err() != nil {
				return d.Err()
			}
		}
	}
	return nil
}

func (l *Ledger) relocateBody(at Body, rec record.Record, d *record.Decoder) {
	var msg wire.Message
	if _, err := format1.Message(rec, d, &msg); err != nil {
		return // it was never admitted
	}
	m := l.messages[KeyOf(msg.Route, msg.To, msg.ID)]
	if m == nil || m.Body() != at {
		return
	}
	// The body and the state that points to it are one step.
	e := l.journal.Write(len(rec) + 2*m.footprint())
	r := m.record()
	r.body = Body{journal.Own, l.journal.Seq(), e.Len(), len(rec)}
	e.Raw(rec)
	r.encode(e)
	l.applyState(l.journal.Seq(), m, &r)
}

func (l *Ledger) relocateHome(seq uint64, kind record.Kind, d *record.Decoder) {
	switch kind {
	case kindState:
		if m := l.messages[decodeKey(d)]; m != nil && m.home == seq {
			r := m.record()
			l.writeState(m, &r)
		}
	case kindEnded:
		r := decodeEnded(d)
		keys := r.keys
		r.route, r.keys = "", keys[:0]
		for _, k := range keys {
			if e := l.ended.find(k); e != nil && e.home == seq && e.at == r.at {
				r.keys = append(r.keys, k)
			}
		}
		if len(r.keys) > 0 {
			l.writeEnded(&r)
		}
	case kindRoute:
		if r := l.routes[d.Text()]; r != nil && r.home == seq {
			l.writeRoute(r.record())
		}
	case kindHistory:
		if h := l.meters.histories[decodeMeter(d)]; h != nil && h.home == seq {
			l.writeHistory(historyRecord{h.meter, h.until, h.spent})
		}
	}
}
