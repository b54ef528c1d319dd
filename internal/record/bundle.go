package record

import (
	"math"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// Location is where a record lies in a log.
type Location struct {
	Seq uint64
	// Offset counts from the pack's first record. Size includes the record's framing.
	Offset, Size int
}

// Bundle is what the bundler closed: messages of one destination, in order, without their payloads.
type Bundle struct {
	Route, To string
	Members   []Member
}

// Member is one message of a [Bundle].
type Member struct {
	ID         string
	AcceptedAt time.Time
	// Body is the message's whole record, in the main log.
	Body              Location
	Priority          int
	Tag               string
	Cost              int64
	SendAt, ExpiresAt time.Time
	Fault, Origin     string
	Resend            bool
	ResendIfCancelled bool
	// These are those of a copy of a [TopicEvent], whose record is then the body.
	ListSize int
	Skipped  bool
}

// MemberOf describes the message whose record lies at body. It shares m's strings.
func MemberOf(m *wire.Message, body Location) Member {
	return Member{
		ID: m.ID, AcceptedAt: m.AcceptedAt, Body: body,
		Priority: m.Priority, Tag: m.Tag, Cost: m.Cost, SendAt: m.SendAt, ExpiresAt: m.ExpiresAt, Fault: m.Fault, Origin: m.Origin,
		Resend: m.Resend, ResendIfCancelled: m.ResendIfCancelled,
	}
}

func (m *Member) fields(c Codec) {
	c.Text(&m.ID)
	c.Time(&m.AcceptedAt)
	Number(c, &m.Body.Seq)
	Number(c, &m.Body.Offset)
	Number(c, &m.Body.Size)
	c.Check(m.Body.valid(), "a body's location is out of range")
	optionFields(c, &m.Priority, &m.Tag, &m.Cost, &m.SendAt, &m.ExpiresAt, &m.Fault)
	OptionalNumber(c, 7, &m.ListSize)
	c.OptionalBool(8, &m.Skipped)
	c.Check(m.ListSize >= 0 && m.ListSize <= m.Body.Size, "the size of a list of copies is out of range")
	originFields(c, &m.Origin, &m.Resend, &m.ResendIfCancelled)
	c.End()
}

func (l Location) valid() bool {
	return l.Seq > 0 && l.Offset >= 0 && l.Offset <= math.MaxInt32 && l.Size >= RecordOverhead && l.Size <= MaxRecords
}

// Encode appends the bundle's record.
func (b *Bundle) Encode(e *Encoder) {
	start := BeginBundle(e, b.Route, b.To, len(b.Members))
	for i := range b.Members {
		b.Members[i].Encode(e)
	}
	e.End(start)
}

// Encode appends the member as it stands in a bundle's record.
func (m *Member) Encode(e *Encoder) { m.fields(Writing(e)) }

// BeginBundle starts the record of a bundle. The caller appends that many encoded members, and passes the result to [Encoder.End].
func BeginBundle(e *Encoder, route, to string, members int) int {
	start := e.Begin(KindBundle)
	e.Text(route)
	e.Text(to)
	e.Count(members)
	return start
}

// Decode reads the body of a record of [KindBundle]. It reuses the storage of b.Members.
func (b *Bundle) Decode(d *Decoder) error {
	b.Route, b.To = d.Text(), d.Text()
	List(Reading(d), &b.Members, (*Member).fields)
	return d.Err()
}
