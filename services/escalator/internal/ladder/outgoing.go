package ladder

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// Outgoing is what one change sends: a due event, and records for the main log. It holds the event
// once, however many notices carry it. It never changes, so it may be read from any goroutine.
type Outgoing struct {
	// Event is a due event, or the payload of follow-up notices, or zero if there are only withdrawals.
	Event wire.DueEvent
	// Tag marks the notices of this opening of the ticket, by which they are withdrawn.
	Tag string

	// Owed is the earliest that a due event could have fired: its DueAt, unless the ticket was opened
	// later than that with an earlier date. Lateness counts from it.
	Owed time.Time

	// The records, in this order: a withdrawal on each of these routes, the notices, and the event for the on_due route.
	Withdraw []string
	Notices  []Notice
	OnDue    string
}

// Notice tells one recipient of an [Outgoing]'s event.
type Notice struct {
	Route, To string
	// Text, if set, replaces the event's.
	Text string
	// Fault says why the notice could not be made. It becomes a dead letter.
	Fault string
}

// IsDue reports whether Event is a due event, which belongs in the stream of those.
func (o *Outgoing) IsDue() bool { return o.Event.ID != "" && o.Event.FollowUp == "" }

// Routes returns the route of each record.
func (o *Outgoing) Routes() []string {
	routes := append([]string(nil), o.Withdraw...)
	for _, n := range o.Notices {
		routes = append(routes, n.Route)
	}
	if o.OnDue != "" {
		routes = append(routes, o.OnDue)
	}
	return routes
}

// EncodeRecord appends the record that has index i in [Outgoing.Routes].
func (o *Outgoing) EncodeRecord(e *record.Encoder, i int) {
	if i < len(o.Withdraw) {
		(&record.Control{Action: record.ControlCancel, Route: o.Withdraw[i], Tag: o.Tag}).Encode(e)
		return
	}
	event := o.Event
	m := wire.Message{Route: o.OnDue, To: event.Key, ID: event.ID, AcceptedAt: event.At}
	if i -= len(o.Withdraw); i < len(o.Notices) {
		n := o.Notices[i]
		m.Route, m.To, m.Fault, m.Priority = n.Route, n.To, n.Fault, event.Priority
		m.ID += "-" + strconv.Itoa(i+1)
		if o.IsDue() {
			m.Tag = o.Tag
		}
		event.Text = cmp.Or(n.Text, event.Text)
	}
	m.Payload = EventJSON(&event)
	record.EncodeMessage(e, &m)
}

// EventJSON returns an event as one line of JSON. HTML is not escaped, as that would let data grow sixfold.
func EventJSON(event *wire.DueEvent) []byte {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(event) // cannot fail: Data was checked as its command was read, and times are Unix nanoseconds
	return bytes.TrimSpace(buf.Bytes())
}

// Encode appends the fields that [DecodeOutgoing] reads.
func (o *Outgoing) Encode(e *record.Encoder) {
	v := &o.Event
	for _, s := range [...]string{o.Tag, o.OnDue, v.ID, v.Policy, v.Key, v.Level, v.Summary, v.Text, v.AckURL, string(v.FollowUp)} {
		e.Text(s)
	}
	e.Uint(v.Seq)
	e.Uint(uint64(v.Priority))
	e.Time(v.OpenedAt)
	e.Time(v.DueAt)
	e.Time(v.At)
	e.Time(o.Owed)
	e.Bytes(v.Data)
	for _, list := range [...][]string{v.Skipped, o.Withdraw} {
		e.Count(len(list))
		for _, s := range list {
			e.Text(s)
		}
	}
	e.Count(len(o.Notices))
	for _, n := range o.Notices {
		e.Text(n.Route)
		e.Text(n.To)
		e.Text(n.Text)
		e.Text(n.Fault)
	}
}

// DecodeOutgoing reads what [Outgoing.Encode] wrote, into storage of its own. The caller checks d.Err.
func DecodeOutgoing(d *record.Decoder) *Outgoing {
	o := &Outgoing{Event: wire.DueEvent{Skipped: []string{}}}
	v := &o.Event
	for _, s := range [...]*string{&o.Tag, &o.OnDue, &v.ID, &v.Policy, &v.Key, &v.Level, &v.Summary, &v.Text, &v.AckURL, (*string)(&v.FollowUp)} {
		*s = ownText(d)
	}
	v.Seq, v.Priority = d.Uint(), int(enum(d, wire.PriorityLow+1))
	v.OpenedAt, v.DueAt, v.At, o.Owed = d.Time(), d.Time(), d.Time(), d.Time()
	v.Data = bytes.Clone(d.Bytes())
	for _, list := range [...]*[]string{&v.Skipped, &o.Withdraw} {
		for n := d.Count(); n > 0 && d.Err() == nil; n-- {
			*list = append(*list, ownText(d))
		}
	}
	for n := d.Count(); n > 0 && d.Err() == nil; n-- {
		o.Notices = append(o.Notices, Notice{Route: ownText(d), To: ownText(d), Text: ownText(d), Fault: ownText(d)})
	}
	return o
}
