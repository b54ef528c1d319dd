// Package format1 reads what the first release stored, where it differs from today's format. Nothing is
// written in format 1 any more, but its records stay in a store for as long as they are needed, and are
// copied as they are. The package does no I/O.
package format1

import (
	"fmt"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// The kinds whose layouts have been replaced.
const (
	KindMessage    record.Kind = 1
	kindBundleHead record.Kind = 4
)

// IsMessage reports whether rec is a message, of either format.
func IsMessage(rec record.Record) bool {
	return rec.Kind() == record.KindMessage || rec.Kind() == KindMessage
}

// IsBundleHead reports whether rec is the count that stood before a bundle's whole messages. Readers skip it.
func IsBundleHead(rec record.Record) bool { return rec.Kind() == kindBundleHead }

// Message decodes rec into m if it is a message, of either format. It resets d to do so.
func Message(rec record.Record, d *record.Decoder, m *wire.Message) (isMessage bool, err error) {
	switch rec.Kind() {
	case record.KindMessage:
		return true, record.DecodeMessage(d.Reset(rec.Body()), m)
	case KindMessage:
		return true, decodeMessage(d.Reset(rec.Body()), m)
	default:
		return false, nil
	}
}

// decodeMessage reads five fields, and then either six more or none.
func decodeMessage(d *record.Decoder, m *wire.Message) error {
	*m = wire.Message{Route: d.Text(), To: d.Text(), ID: d.Text(), AcceptedAt: d.Time(), Payload: d.Bytes()}
	if len(d.Rest()) > 0 {
		priority := d.Uint()
		m.Priority, m.Tag, m.Cost = int(priority), d.Text(), d.Int()
		m.SendAt, m.ExpiresAt, m.Fault = d.Time(), d.Time(), d.Text()
		if priority > wire.PriorityLow || m.Cost < 0 || m.Cost > wire.MaxCost {
			d.Fail(fmt.Errorf("priority %d, cost %d", priority, m.Cost))
		}
	}
	return d.Err()
}
