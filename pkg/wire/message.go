package wire

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/tidwall/gjson"
)

// Limits on a message.
const (
	MaxPayload = 512 << 10 // bytes of JSON
	MaxText    = 255       // characters in an id, to, tag or key
	MaxCost    = 1_000_000_000
)

// Priorities run from PriorityUrgent to PriorityLow.
const (
	PriorityUrgent  = 1
	PriorityDefault = 3
	PriorityLow     = 4
)

// Message is one thing to deliver. It marshals to what POST /v1/messages takes.
type Message struct {
	Route     string          `json:"route"`
	To        string          `json:"to,omitempty"`
	ID        string          `json:"id,omitempty"`
	Priority  int             `json:"priority,omitempty"` // 0 means PriorityDefault
	Tag       string          `json:"tag,omitempty"`
	Cost      int64           `json:"cost,omitempty"` // 0 means 1
	SendAt    time.Time       `json:"send_at,omitzero"`
	ExpiresAt time.Time       `json:"expires_at,omitzero"`
	Payload   json.RawMessage `json:"payload"`

	// AcceptedAt is set, like a missing ID, by whoever writes the message to the main log.
	AcceptedAt time.Time `json:"-"`
	// Fault makes the message a dead letter from the start, for this reason.
	Fault string `json:"-"`
	// Origin is the route that a message of on_end or on_health tells of.
	Origin string `json:"-"`
	// Resend has the message sent although its id is remembered.
	Resend bool `json:"-"`
}

// Ref names a message within its route.
type Ref struct {
	To string `json:"to,omitempty"`
	ID string `json:"id"`
}

// ParseMessage reads and validates one JSON object. Its strings and payload are slices of data,
// which must never change. An error is a [*FieldError].
func ParseMessage(data []byte) (Message, error) {
	var m Message
	err := eachField(data, func(name string, v gjson.Result) (err error) {
		switch name {
		case "route":
			m.Route, err = textField(v)
		case "to":
			m.To, err = textField(v)
		case "id":
			m.ID, err = textField(v)
		case "tag":
			m.Tag, err = textField(v)
		case "priority":
			var p int64
			p, err = intField(v, PriorityUrgent, PriorityLow)
			m.Priority = int(p)
		case "cost":
			m.Cost, err = intField(v, 1, MaxCost)
		case "send_at":
			m.SendAt, err = timeField(v)
		case "expires_at":
			m.ExpiresAt, err = timeField(v)
		case "payload":
			m.Payload = textBytes(v.Raw) // null is a payload like any other
		default:
			err = unknownField("route, to, id, priority, tag, cost, send_at, expires_at and payload")
		}
		return err
	})
	if err != nil {
		return m, err
	}
	return m, m.Validate()
}

// Validate checks the fields against their limits, but not that the payload is JSON:
// [CheckJSON] does that. An error is a [*FieldError].
func (m *Message) Validate() error {
	switch {
	case m.Route == "":
		return &FieldError{"route", "is required"}
	case !ValidName(m.Route):
		return &FieldError{"route", "must be 1 to 64 letters, digits, - or _"}
	case len(m.Payload) == 0:
		return &FieldError{"payload", "is required"}
	case len(m.Payload) > MaxPayload:
		return &FieldError{"payload", fmt.Sprintf("is %d bytes as JSON; the limit is %d", len(m.Payload), MaxPayload)}
	case m.Priority < 0 || m.Priority > PriorityLow:
		return &FieldError{"priority", outOfRange(PriorityUrgent, PriorityLow).Error()}
	case m.Cost < 0 || m.Cost > MaxCost:
		return &FieldError{"cost", outOfRange(1, MaxCost).Error()}
	case !m.ExpiresAt.IsZero() && !m.ExpiresAt.After(m.SendAt):
		return &FieldError{"expires_at", "must be after send_at"}
	}
	return firstError(CheckText("to", m.To), CheckText("id", m.ID), CheckText("tag", m.Tag),
		CheckTime("send_at", m.SendAt), CheckTime("expires_at", m.ExpiresAt))
}
