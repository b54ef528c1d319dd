package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/asm/base64"
	"github.com/tidwall/gjson"
)

// Limits on a message.
const (
	MaxPayload = 512 << 10 // bytes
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
	// An event gives Topic, and perhaps Tenant, in place of Route. Each copy of it has its subscriber's route, and the topic.
	Route     string    `json:"route,omitempty"`
	Topic     string    `json:"topic,omitempty"`
	Tenant    string    `json:"tenant,omitempty"`
	To        string    `json:"to,omitempty"`
	ID        string    `json:"id,omitempty"`
	Priority  int       `json:"priority,omitempty"` // 0 means PriorityDefault
	Tag       string    `json:"tag,omitempty"`
	Cost      int64     `json:"cost,omitempty"` // 0 means 1
	SendAt    time.Time `json:"send_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Payload is JSON, unless ContentType says that it is other bytes. Those are payload_base64 when marshalled.
	Payload     json.RawMessage `json:"payload"`
	ContentType string          `json:"content_type,omitempty"`
	// Headers are kept and sent on if the route forwards them.
	Headers Headers `json:"headers,omitempty"`

	// The rest is Sluice's own. It is never sent, and a sender leaves it alone.

	// AcceptedAt is set, like a missing ID, by whoever writes the message to the main log.
	AcceptedAt time.Time `json:"-"`
	// Fault makes the message a dead letter from the start, for this reason.
	Fault string `json:"-"`
	// Origin is the route that a message of on_end or on_health tells of.
	Origin string `json:"-"`
	// Resend has the message sent although its id is remembered.
	Resend bool `json:"-"`
	// ResendIfCancelled has it sent only if the message that had its id is known to have been cancelled.
	ResendIfCancelled bool `json:"-"`
}

// IsJSON reports whether the payload is JSON.
func (m *Message) IsJSON() bool { return IsJSON(m.ContentType, m.Payload) }

// Ref names a message within its route.
type Ref struct {
	To string `json:"to,omitempty"`
	ID string `json:"id"`
}

// ParseMessage reads and validates one JSON object. Its strings and payload are slices of data,
// which must never change. An error is a [*FieldError].
func ParseMessage(data []byte) (Message, error) {
	var m Message
	var decoded []byte
	err := eachField(data, func(name string, v gjson.Result) (err error) {
		switch name {
		case "route":
			m.Route, err = textField(v)
		case "topic":
			m.Topic, err = textField(v)
		case "tenant":
			m.Tenant, err = textField(v)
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
		case "payload_base64":
			decoded, err = base64Field(v)
		case "content_type":
			m.ContentType, err = textField(v)
		case "headers":
			m.Headers, err = headersField(v)
		default:
			err = unknownField("route, topic, tenant, to, id, priority, tag, cost, send_at, expires_at, payload, payload_base64, content_type and headers")
		}
		return err
	})
	switch {
	case err != nil:
		return m, err
	case m.Route != "" && m.Topic != "":
		return m, &FieldError{"topic", "takes the place of route: keep one"}
	case m.Route != "" && m.Tenant != "":
		return m, &FieldError{"tenant", "goes only with topic: a route has its own"}
	case decoded == nil && m.Payload == nil:
		return m, firstError(m.Validate(), &FieldError{"payload", "is required"})
	case decoded == nil && !m.IsJSON():
		return m, &FieldError{"content_type", "is not JSON, so give the bytes as payload_base64, in place of payload"}
	case decoded == nil:
		return m, m.Validate()
	case m.Payload != nil && string(m.Payload) != "null":
		return m, &FieldError{"payload_base64", "takes the place of payload: keep one"}
	case m.ContentType == "":
		return m, &FieldError{"content_type", "is required with payload_base64"}
	}
	m.Payload = decoded
	return m, firstError(m.Validate(), m.CheckPayload())
}

// base64Field returns nil only if the field is absent.
func base64Field(v gjson.Result) ([]byte, error) {
	if v.Type == gjson.Null {
		return nil, nil
	}
	decoded, err := base64.StdEncoding.DecodeString(v.Str)
	if v.Type != gjson.String || err != nil {
		return nil, errors.New("must be a string in standard base64, with padding")
	}
	return decoded, nil
}

// CheckPayload refuses a payload that should be JSON, and is not. An error is a [*FieldError].
func (m *Message) CheckPayload() error {
	if !m.IsJSON() {
		return nil
	}
	if err := CheckJSON(m.Payload); err != nil {
		return &FieldError{"payload", err.Error()}
	}
	return nil
}

// Validate checks the fields against their limits, but not that the payload is JSON:
// [Message.CheckPayload] does that. An error is a [*FieldError].
func (m *Message) Validate() error {
	if err := m.checkAddress(); err != nil {
		return err
	}
	switch {
	case len(m.Payload) == 0 && m.ContentType == "":
		return &FieldError{"payload", "is required"}
	case len(m.Payload) > MaxPayload && m.ContentType != "":
		return &FieldError{"payload", fmt.Sprintf("is %d bytes; the limit is %d", len(m.Payload), MaxPayload)}
	case len(m.Payload) > MaxPayload:
		return &FieldError{"payload", fmt.Sprintf("is %d bytes as JSON; the limit is %d", len(m.Payload), MaxPayload)}
	case m.Priority < 0 || m.Priority > PriorityLow:
		return &FieldError{"priority", outOfRange(PriorityUrgent, PriorityLow).Error()}
	case m.Cost < 0 || m.Cost > MaxCost:
		return &FieldError{"cost", outOfRange(1, MaxCost).Error()}
	case !m.ExpiresAt.IsZero() && !m.ExpiresAt.After(m.SendAt):
		return &FieldError{"expires_at", "must be after send_at"}
	}
	if m.ContentType != "" {
		if err := CheckContentType(m.ContentType); err != nil {
			return &FieldError{"content_type", err.Error()}
		}
	}
	return firstError(CheckText("to", m.To), CheckText("id", m.ID), CheckText("tag", m.Tag),
		CheckTime("send_at", m.SendAt), CheckTime("expires_at", m.ExpiresAt), m.Headers.Check())
}
