package ladder

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/sla"
)

// IsTicket reports whether a record that a [Set] has written is a ticket's. The others that it keeps are outcomes.
func IsTicket(r record.Record) bool { return r.Kind() == kindTicket }

// TicketOf returns the key in a ticket's record, and the policy that it is under unless it is resolved or unopened.
func TicketOf(r record.Record, d *record.Decoder) (key, openUnder string, _ error) {
	var t ticketState
	t.headFields(record.Reading(d.Reset(r.Body())))
	if t.status.opened() && t.status.state < resolved {
		openUnder = t.status.policy
	}
	return t.key, openUnder, d.Err()
}

// RenumberOutcome returns an outcome's record for an archive that merges those of several shards. n must differ
// for each. An archive is ordered by serial, so the new one begins with the minute in which the outcome expires.
func RenumberOutcome(r record.Record, d *record.Decoder, n uint32) (record.Record, error) {
	if r.Kind() != kindOutcome {
		return nil, fmt.Errorf("%w: a record of kind %d among the tickets", record.ErrCorrupt, r.Kind())
	}
	var (
		a archived
		o sla.Outcome
		e record.Encoder
	)
	a.fields(record.Reading(d.Reset(r.Body())), &o)
	a.serial = uint64(max(a.expires, 0))/uint64(time.Minute)<<32 | uint64(n)
	start := e.Begin(kindOutcome)
	a.fields(record.Writing(&e), &o)
	e.End(start)
	return e.Encoded(), d.Err()
}
