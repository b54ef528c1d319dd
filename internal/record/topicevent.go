package record

import (
	"slices"

	"github.com/sluice/sluice/pkg/wire"
)

// MaxEventMembers bounds what the copies in one event's record take as the members of bundles, by [TopicEvent.MemberSize],
// so that they fit one commit. An event with more subscribers on a shard takes several records.
const MaxEventMembers = PackTarget

// TopicEvent is a message that several routes of one shard share. Its record is the body of each copy.
type TopicEvent struct {
	// Message has no route. Its headers are all that any copy has.
	wire.Message
	Copies []Copy
	// ListSize is what the copies take of the record, which is never 0. Encode and Decode set it.
	ListSize int
}

// Copy is one subscriber's part in a [TopicEvent].
type Copy struct {
	Route string
	// Skipped means that it was not accepted, and is only to be logged.
	Skipped bool
	// Fault makes it a dead letter from the start, for this reason.
	Fault string
	// Withheld has the bit 1<<i set if the route does not get the event's header i.
	Withheld uint32
}

func (c *Copy) fields(codec Codec) {
	codec.Text(&c.Route)
	codec.Bool(&c.Skipped)
	codec.OptionalText(1, &c.Fault)
	OptionalNumber(codec, 2, &c.Withheld)
	codec.End()
}

// Encode appends the event's record:
//
//	whether any header is withheld | a bin that holds the list of copies | the fields of a message
//
// so that whoever wants only the payload passes over the list in one step.
func (ev *TopicEvent) Encode(e *Encoder) {
	start := e.Begin(KindTopicEvent)
	e.Bool(slices.ContainsFunc(ev.Copies, func(c Copy) bool { return c.Withheld != 0 }))
	list := e.beginBytes()
	List(Writing(e), &ev.Copies, (*Copy).fields)
	ev.ListSize = e.endBytes(list)
	messageFields(&ev.Message, Writing(e))
	e.End(start)
}

// Decode reads rec, which is of [KindTopicEvent], and resets d to do so. It reuses the storage of ev.Copies.
func (ev *TopicEvent) Decode(rec Record, d *Decoder) error {
	_, list, err := ev.decodeMessage(rec, d)
	if err != nil {
		return err
	}
	return ev.decodeCopies(list, d)
}

func (ev *TopicEvent) decodeMessage(rec Record, d *Decoder) (withholds bool, list []byte, err error) {
	*ev = TopicEvent{Copies: ev.Copies[:0]}
	withholds, list = d.Reset(rec.Body()).Bool(), d.Bytes()
	messageFields(&ev.Message, Reading(d))
	return withholds, list, d.Err()
}

func (ev *TopicEvent) decodeCopies(list []byte, d *Decoder) error {
	List(Reading(d.Reset(list)), &ev.Copies, (*Copy).fields)
	ev.ListSize = len(list)
	return d.Err()
}

// DecodeCopy reads into m the message that a route has of the event in rec, less any fault. It resets d to do so.
func DecodeCopy(rec Record, d *Decoder, route string, m *wire.Message) error {
	var ev TopicEvent
	c := Copy{Route: route}
	withholds, list, err := ev.decodeMessage(rec, d)
	if err == nil && withholds {
		err = ev.decodeCopies(list, d)
		c.Withheld = ^uint32(0)
		if i := slices.IndexFunc(ev.Copies, func(c Copy) bool { return c.Route == route }); i >= 0 {
			c.Withheld = ev.Copies[i].Withheld
		}
	}
	*m = ev.MessageOf(c)
	return err
}

// MessageOf returns a copy as a message of its own.
func (ev *TopicEvent) MessageOf(c Copy) wire.Message {
	m := ev.Message
	m.Route, m.Fault = c.Route, c.Fault
	if c.Withheld != 0 {
		m.Headers = nil
		for i, h := range ev.Headers {
			if c.Withheld&(1<<i) == 0 {
				m.Headers = append(m.Headers, h)
			}
		}
	}
	return m
}

// MemberOf describes a copy of the event whose record lies at body.
func (ev *TopicEvent) MemberOf(c Copy, body Location) Member {
	m := MemberOf(&ev.Message, body)
	m.Fault, m.Skipped, m.ListSize = c.Fault, c.Skipped, ev.ListSize
	return m
}

// MemberSize is the most that a copy takes as a bundle of its own.
func (ev *TopicEvent) MemberSize(c Copy) int {
	const numbersAndFraming = 104
	return numbersAndFraming + len(c.Route) + len(c.Fault) + len(ev.To) + len(ev.ID) + len(ev.Tag)
}

// With returns the event's record with only those copies.
func (ev *TopicEvent) With(copies ...Copy) Record {
	var e Encoder
	(&TopicEvent{Message: ev.Message, Copies: copies}).Encode(&e)
	return e.Encoded()
}
