package record

import (
	"slices"

	"github.com/sluice/sluice/pkg/wire"
)

// actions are stored by their index, so new ones go at the end.
var actions = []wire.Action{wire.ActionOpen, wire.ActionAck, wire.ActionPause, wire.ActionResume, wire.ActionResolve}

// EncodeCommand appends the record of a valid command.
func EncodeCommand(e *Encoder, c *wire.Command) {
	start := e.Begin(KindCommand)
	e.Uint(uint64(slices.Index(actions, c.Action)))
	e.Text(c.Policy)
	e.Text(c.Key)
	e.Time(c.AcceptedAt)
	e.Time(c.At)
	e.Time(c.Until)
	e.Uint(c.Opening)
	e.Bool(c.Quiet)
	e.Text(c.Summary)
	e.Bytes(c.Data)
	e.End(start)
}

// DecodeCommand reads the body of a record of [KindCommand], and refuses a command that is not valid.
func DecodeCommand(d *Decoder, c *wire.Command) error {
	action := d.Uint()
	*c = wire.Command{Policy: d.Text(), Key: d.Text(), AcceptedAt: d.Time(), At: d.Time(), Until: d.Time(),
		Opening: d.Uint(), Quiet: d.Bool(), Summary: d.Text(), Data: d.Bytes()}
	if action < uint64(len(actions)) {
		c.Action = actions[action]
	}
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
