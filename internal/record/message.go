package record

import (
	"fmt"

	"github.com/sluice/sluice/pkg/wire"
)

// EncodeMessage appends the message's record. Route and To come first, as the bundler reads no further,
// and the fields that most messages leave out come last, or not at all.
func EncodeMessage(e *Encoder, m *wire.Message) {
	start := e.Begin(KindMessage)
	e.Text(m.Route)
	e.Text(m.To)
	e.Text(m.ID)
	e.Time(m.AcceptedAt)
	e.Bytes(m.Payload)
	if m.Priority != 0 || m.Tag != "" || m.Cost != 0 || !m.SendAt.IsZero() || !m.ExpiresAt.IsZero() || m.Fault != "" {
		e.Uint(uint64(m.Priority))
		e.Text(m.Tag)
		e.Int(m.Cost)
		e.Time(m.SendAt)
		e.Time(m.ExpiresAt)
		e.Text(m.Fault)
	}
	e.End(start)
}

// DecodeMessage reads the body of a record of [KindMessage].
func DecodeMessage(d *Decoder, m *wire.Message) error {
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

// DecodeDestination reads only the destination from the body of a record of [KindMessage].
func DecodeDestination(d *Decoder) (route, to string, err error) {
	route, to = d.Text(), d.Text()
	return route, to, d.Err()
}
