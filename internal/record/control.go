package record

import (
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// ControlAction says what a [Control] does.
type ControlAction uint8

// The actions. Their numbers are stored.
const (
	ControlCancel ControlAction = 1 + iota // waiting messages
	ControlPause
	ControlResume
	ControlReplay // dead letters
	ControlDrop   // dead letters
	ControlRetry  // messages that wait for a retry go now
	ControlEnable // the route's disabled connectors are used again
)

// MaxControlRefs is how many messages one control may name, so that it fits a pack whatever their ids.
const MaxControlRefs = 250

// Control is an order about a route. It travels through the main log, so that it never overtakes
// the messages accepted before it.
//
// It selects the messages in Refs; or All; or those that match each of Tag, To, Since and Until that is set.
// With none of these it selects none.
type Control struct {
	Action ControlAction
	Route  string
	Refs   []wire.Ref
	All    bool
	Tag    string
	To     string
	// Since and Until bound when a dead letter died, or when a waiting message was accepted.
	// Since is included, and Until is not.
	Since, Until time.Time
	// Token, if set, is unique to this control, and lets the sender ask [protocol.QueryControl] what it did.
	Token string
}

func (o *Control) fields(c Codec) {
	Number(c, &o.Action)
	c.Text(&o.Route)
	c.Bool(&o.All)
	c.Text(&o.Tag)
	c.Text(&o.Token)
	List(c, &o.Refs, func(r *wire.Ref, c Codec) {
		c.Text(&r.To)
		c.Text(&r.ID)
	})
	c.OptionalText(1, &o.To)
	c.OptionalTime(2, &o.Since)
	c.OptionalTime(3, &o.Until)
}

// Encode appends the control's record.
func (o *Control) Encode(e *Encoder) {
	start := e.Begin(KindControl)
	o.fields(Writing(e))
	e.End(start)
}

// Decode reads the body of a record of [KindControl].
func (o *Control) Decode(d *Decoder) error {
	*o = Control{}
	o.fields(Reading(d))
	return d.Err()
}
