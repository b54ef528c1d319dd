package ladder

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// Outgoing is something that a change sends: a due event, and records for the main log. It holds the event
// once, however many notices carry it.
type Outgoing struct {
	// Event is a due event, or the payload of follow-up notices. With no ID it only describes the ticket.
	Event wire.DueEvent
	// Tag marks the notices of this opening of the ticket, by which they are withdrawn.
	Tag string

	// LateFrom is the earliest that a due event could have fired: its DueAt, unless the ticket was opened
	// later than that with an earlier date. Lateness counts from it.
	LateFrom time.Time
	// Repeat says that the last level is firing again. It is not stored.
	Repeat bool
	// Again says that Event has been sent before, and that only those of its notices are to go which were withdrawn.
	Again bool

	// The records, in this order: a withdrawal on each of these routes, the notices, the changes, and the event for
	// the on_due route. One with no route is left out.
	Withdraw []string
	Notices  []Notice
	Changes  []ChangeNotice
	OnDue    string

	// FollowUps get Event if they were notified, which is known after the withdrawals. See [Outgoing.FollowUp].
	FollowUps []Recipient
}

// Notice tells one recipient of an [Outgoing]'s event.
type Notice struct {
	Route, To string
	// Text, if set, replaces the event's.
	Text string
	// Fault says why the notice could not be made. It becomes a dead letter.
	Fault string
	// Person is set if the notice is one of a person's steps. It then has their own AckURL, and is sent After the event.
	Person, AckURL string
	After          time.Duration
	Breach         bool
	// Priority is that of a skipped level which is more urgent than the event's; otherwise 0.
	Priority int
	// ID is set if the notice has been sent before.
	ID string
}

// personalize returns the event with the person's name and link.
func (n *Notice) personalize(e wire.DueEvent) wire.DueEvent {
	if n.Person != "" {
		e.Text = strings.TrimSuffix(e.Text, e.AckURL) + n.AckURL
		e.Person, e.AckURL = n.Person, n.AckURL
	}
	return e
}

// IsDue reports whether Event is a due event, which belongs in the stream of those.
func (o *Outgoing) IsDue() bool { return o.Event.ID != "" && o.Event.FollowUp == "" && !o.Again }

// messageRoutes yields the index and route of each message: the notices, the changes and the on_due event.
func (o *Outgoing) messageRoutes(yield func(int, *string) bool) {
	for i := range len(o.Notices) + len(o.Changes) + 1 {
		route := &o.OnDue
		if i < len(o.Notices) {
			route = &o.Notices[i].Route
		} else if i < len(o.Notices)+len(o.Changes) {
			route = &o.Changes[i-len(o.Notices)].Route
		}
		if *route != "" && !yield(i, route) {
			return
		}
	}
}

// Admit leaves out each message that fits refuses. It is given the message's route, and about its size.
func (o *Outgoing) Admit(fits func(route string, bytes int) bool) {
	const envelope = 400
	for _, route := range o.messageRoutes {
		if !fits(*route, envelope+len(o.Event.Summary)+len(o.Event.Data)+len(o.Event.Text)) {
			*route = ""
		}
	}
}

// Routes returns the route of each record.
func (o *Outgoing) Routes() []string {
	routes := slices.Clone(o.Withdraw)
	for _, route := range o.messageRoutes {
		routes = append(routes, *route)
	}
	return routes
}

var payloads = sync.Pool{New: func() any { return new([]byte) }}

// EncodeRecord appends the record that has that index in [Outgoing.Routes].
func (o *Outgoing) EncodeRecord(e *record.Encoder, index int) {
	if index < len(o.Withdraw) {
		(&record.Control{Action: record.ControlCancel, Route: o.Withdraw[index], Tag: o.Tag}).Encode(e)
		return
	}
	index -= len(o.Withdraw)
	for i, route := range o.messageRoutes {
		index--
		if index < 0 {
			buf := payloads.Get().(*[]byte)
			m := o.message(i, (*buf)[:0])
			m.Route, m.AcceptedAt = *route, o.Event.At
			record.EncodeMessage(e, &m)
			*buf = m.Payload
			payloads.Put(buf)
			return
		}
	}
}

// message makes its payload in buf.
func (o *Outgoing) message(i int, buf []byte) wire.Message {
	if i == len(o.Notices)+len(o.Changes) {
		return wire.Message{To: o.Event.Key, ID: o.Event.ID, Payload: AppendEvent(buf, &o.Event)}
	}
	if i >= len(o.Notices) {
		event := o.changeEvent(&o.Changes[i-len(o.Notices)])
		return wire.Message{To: event.Key, ID: event.ID, Payload: appendJSON(buf, event)}
	}
	n := &o.Notices[i]
	event := n.personalize(o.Event)
	event.Text = cmp.Or(n.Text, event.Text)
	m := wire.Message{To: n.To, ID: o.noticeID(i), Fault: n.Fault, Priority: cmp.Or(n.Priority, event.Priority), Payload: AppendEvent(buf, &event)}
	if n.After > 0 {
		m.SendAt = event.At.Add(n.After)
	}
	if o.IsDue() || o.Again {
		m.Tag, m.ResendIfCancelled = o.Tag, o.Again
		if n.Breach {
			m.Tag += breachSuffix
		}
	}
	return m
}

func (o *Outgoing) noticeID(i int) string {
	if id := o.Notices[i].ID; id != "" {
		return id
	}
	return o.Event.ID + "-" + strconv.Itoa(i+1)
}

func (o *Outgoing) fields(c record.Codec) {
	v := &o.Event
	record.Number(c, &v.Seq) // not a text: see [format1.IsOutgoing]
	for _, s := range [...]*string{&o.Tag, &v.ID, &v.Policy, &v.Key, &v.Level, &v.Summary, &v.Text, &v.AckURL} {
		c.Text(s)
	}
	record.Number(c, &v.Priority)
	for _, t := range [...]*time.Time{&v.OpenedAt, &v.DueAt, &v.At, &o.LateFrom} {
		c.Time(t)
	}
	c.Bytes((*[]byte)(&v.Data))
	record.List(c, &v.Skipped, textField)
	record.List(c, &o.Withdraw, textField)
	record.List(c, &o.Notices, (*Notice).fields)
	record.List(c, &o.Changes, (*ChangeNotice).fields)
	record.List(c, &o.FollowUps, (*Recipient).fields)
	c.OptionalText(1, &o.OnDue)
	c.OptionalText(2, (*string)(&v.FollowUp))
	c.OptionalText(3, &v.By)
	c.OptionalBool(4, &v.Breach)
	c.OptionalBool(5, &o.Again)
	c.Check(strings.HasPrefix(o.Tag, tagPrefix), "an outbox entry has no ticket's tag")
}

func (n *Notice) fields(c record.Codec) {
	c.Text(&n.Route)
	c.Text(&n.To)
	c.OptionalText(1, &n.Text)
	c.OptionalText(2, &n.Fault)
	c.OptionalText(3, &n.Person)
	c.OptionalText(4, &n.AckURL)
	record.OptionalNumber(c, 5, &n.After)
	c.OptionalBool(6, &n.Breach)
	record.OptionalNumber(c, 7, &n.Priority)
	c.OptionalText(8, &n.ID)
	c.Check(n.Priority >= 0 && n.Priority <= wire.PriorityLow, "an unknown priority")
	c.End()
}

// Encode appends what [DecodeOutgoing] reads.
func (o *Outgoing) Encode(e *record.Encoder) { o.fields(record.Writing(e)) }

// DecodeOutgoing reads the body of an outbox entry, of which its texts are slices. The caller checks d.Err.
func DecodeOutgoing(d *record.Decoder) *Outgoing {
	o := new(Outgoing)
	o.Decode(d)
	return o
}

// Decode is [DecodeOutgoing] into an Outgoing whose memory is to be used again.
func (o *Outgoing) Decode(d *record.Decoder) {
	if format1.IsOutgoing(d.Rest()) {
		*o = *upgradeOutgoing(format1.DecodeOutgoing(d))
		return
	}
	*o = Outgoing{Notices: o.Notices}
	o.fields(record.Reading(d))
}
