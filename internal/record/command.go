package record

import (
	"slices"

	"github.com/sluice/sluice/pkg/wire"
)

// actions are stored by their index, so new ones go at the end.
var actions = []wire.Action{wire.ActionOpen, wire.ActionAck, wire.ActionPause, wire.ActionResume, wire.ActionResolve,
	wire.ActionReopen, wire.ActionTouch, wire.ActionMove}

func commandFields(m *wire.Command, c Codec) {
	action := slices.Index(actions, m.Action)
	Number(c, &action)
	if action >= 0 && action < len(actions) {
		m.Action = actions[action]
	}
	c.Text(&m.Policy)
	c.Text(&m.Key)
	c.Time(&m.AcceptedAt)
	c.Time(&m.At)
	c.Time(&m.Until)
	Number(c, &m.Opening)
	c.Bool(&m.Quiet)
	c.Text(&m.Summary)
	c.Bytes((*[]byte)(&m.Data))
	c.OptionalText(1, &m.By)
	c.OptionalText(2, &m.ToPolicy)
	OptionalNumber(c, 3, &m.Link)
	OptionalNumber(c, 4, &m.Source.Stream)
	OptionalNumber(c, 5, &m.Source.Seq)
	OptionalNumber(c, 6, &m.Source.Stored)
}

// EncodeCommand appends a record for each policy that a valid command names.
func EncodeCommand(e *Encoder, c *wire.Command) {
	for one := range c.Each {
		start := e.Begin(KindCommand)
		commandFields(one, Writing(e))
		e.End(start)
	}
}

// DecodeCommand reads the body of a record of [KindCommand], and refuses a command that is not valid.
func DecodeCommand(d *Decoder, c *wire.Command) error {
	*c = wire.Command{}
	commandFields(c, Reading(d))
	err := c.Validate()
	if len(c.Data) == 0 {
		c.Data = nil
	} else if err == nil {
		err = wire.CheckJSON(c.Data)
	}
	if err != nil {
		d.Fail(err)
	}
	return d.Err()
}
