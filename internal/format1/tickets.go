package format1

import (
	"time"

	"github.com/tinylib/msgp/msgp"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// KindTicket is a [Ticket], in the tickets log.
const KindTicket = record.KindPrivate

// Ticket is all that was true of a ticket. Its instants are Unix nanoseconds, and its texts slices of the record.
type Ticket struct {
	Policy, Key, Summary, Data string
	// State indexes [wire.TicketStates].
	State        uint8
	Opening, Seq uint64
	// ChangedAt is the latest date of a command that changed anything. Since is when the clock read Spent, or the
	// ticket was resolved. Until is when a stopped clock starts again, or a resolved ticket is forgotten.
	OpenedAt, ChangedAt, QuietTo, Since, Until int64
	// Mark is the reading of the clock that the last due event accounts for.
	Spent, Mark time.Duration
	Level       Level
	History     []HistoryEntry
	// Unwithdrawn says that some of Told were notified since the last withdrawal.
	Unwithdrawn bool
	Told        []Recipient
}

// Level is a level that was reached. It has no name if none was.
type Level struct {
	Name     string
	After    time.Duration
	Priority int
}

// HistoryEntry is one entry of a ticket's history. Event and Refusal have the numbers that they still have.
type HistoryEntry struct {
	At             int64
	Level          Level
	Repeats        uint32
	Event, Refusal uint8
}

// Recipient is someone who was notified.
type Recipient struct{ Route, To string }

// DecodeTicket reads the body of a record of [KindTicket].
func DecodeTicket(d *record.Decoder) (t Ticket, _ error) {
	const events, refusals = 8, 5
	c := record.Reading(d)
	t.Policy, t.Key, t.Summary, t.Data = d.Text(), d.Text(), d.Text(), d.Text()
	t.State, t.Opening, t.Seq = uint8(d.Uint()), d.Uint(), d.Uint()
	c.Check(int(t.State) < len(wire.TicketStates) && t.Policy != "", "a ticket has no policy, or an unknown state")
	t.OpenedAt, t.ChangedAt, t.QuietTo, t.Since, t.Until = d.Int(), d.Int(), d.Int(), d.Int(), d.Int()
	t.Spent, t.Mark, t.Level = time.Duration(d.Int()), time.Duration(d.Int()), decodeLevel(d)
	record.List(c, &t.History, func(e *HistoryEntry, c record.Codec) {
		*e = HistoryEntry{At: d.Int(), Level: decodeLevel(d), Repeats: uint32(d.Uint()), Event: uint8(d.Uint()), Refusal: uint8(d.Uint())}
		c.Check(e.Event < events && e.Refusal < refusals, "a ticket's history has an unknown entry")
	})
	t.Unwithdrawn = d.Bool()
	record.List(c, &t.Told, func(r *Recipient, _ record.Codec) { r.Route, r.To = d.Text(), d.Text() })
	return t, d.Err()
}

func decodeLevel(d *record.Decoder) (l Level) {
	l.Name = d.Text()
	if l.Name != "" {
		l.After, l.Priority = time.Duration(d.Int()), decodePriority(d)
	}
	return l
}

func decodePriority(d *record.Decoder) int {
	priority := d.Uint()
	record.Reading(d).Check(priority <= wire.PriorityLow, "an unknown priority")
	return int(priority)
}

// Outgoing is the body of an entry in the escalator's outbox. Its texts are slices of that.
type Outgoing struct {
	Event      wire.DueEvent
	Tag, OnDue string
	Owed       time.Time
	Withdraw   []string
	Notices    []Notice
}

// Notice tells one recipient of an [Outgoing]'s event.
type Notice struct{ Route, To, Text, Fault string }

// IsOutgoing reports whether the body of an outbox entry is an [Outgoing], which alone starts with a text.
func IsOutgoing(body []byte) bool { return msgp.NextType(body) == msgp.StrType }

// DecodeOutgoing reads a body for which [IsOutgoing] holds. The caller checks d.Err.
func DecodeOutgoing(d *record.Decoder) (o Outgoing) {
	c, v := record.Reading(d), &o.Event
	for _, s := range [...]*string{&o.Tag, &o.OnDue, &v.ID, &v.Policy, &v.Key, &v.Level, &v.Summary, &v.Text, &v.AckURL, (*string)(&v.FollowUp)} {
		*s = d.Text()
	}
	v.Seq, v.Priority = d.Uint(), decodePriority(d)
	v.OpenedAt, v.DueAt, v.At, o.Owed, v.Data = d.Time(), d.Time(), d.Time(), d.Time(), d.Bytes()
	for _, list := range [...]*[]string{&v.Skipped, &o.Withdraw} {
		record.List(c, list, func(s *string, c record.Codec) { c.Text(s) })
	}
	record.List(c, &o.Notices, func(n *Notice, _ record.Codec) { *n = Notice{d.Text(), d.Text(), d.Text(), d.Text()} })
	return o
}
