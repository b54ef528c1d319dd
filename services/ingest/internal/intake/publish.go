package intake

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const headerPrefix = "Sluice-"

// header is one way to set a message's field, where the body is the payload.
type header struct {
	name, field string
	set         func(m *wire.Message, value string) error
}

var headers = []header{
	// Nats-Msg-Id wins. A nats connector sends both, and only that one is unique across routes and replays.
	{nats.MsgIdHdr, "id", func(m *wire.Message, v string) error { m.ID = v; return nil }},
	{wire.HeaderID, "id", func(m *wire.Message, v string) error { m.ID = cmp.Or(m.ID, v); return nil }},
	{wire.HeaderTo, "to", func(m *wire.Message, v string) error { m.To = v; return nil }},
	// On a route's message the topic is only passed on, as when another Sluice's connector has sent it.
	{wire.HeaderTopic, "topic", func(m *wire.Message, v string) error {
		if m.IsEvent() && v != m.Topic {
			return errors.New("differs from the topic that the event is published to")
		}
		m.Topic = v
		return nil
	}},
	{wire.HeaderTenant, "tenant", func(m *wire.Message, v string) error {
		if m.Route != "" {
			return errors.New("goes only with a topic: a route has its own tenant")
		}
		m.Tenant = v
		return nil
	}},
	{wire.HeaderTag, "tag", func(m *wire.Message, v string) error { m.Tag = v; return nil }},
	{wire.HeaderPriority, "priority", func(m *wire.Message, v string) error {
		n, err := wholeNumber(v, wire.PriorityLow)
		m.Priority = int(n)
		return err
	}},
	{wire.HeaderCost, "cost", func(m *wire.Message, v string) (err error) { m.Cost, err = wholeNumber(v, wire.MaxCost); return err }},
	{wire.HeaderSendAt, "send_at", func(m *wire.Message, v string) (err error) { m.SendAt, err = wire.ParseTime(v); return err }},
	{wire.HeaderExpiresAt, "expires_at", func(m *wire.Message, v string) (err error) { m.ExpiresAt, err = wire.ParseTime(v); return err }},
	{"Content-Type", "content_type", func(m *wire.Message, v string) error { m.ContentType = v; return nil }},
}

func wholeNumber(s string, most int64) (int64, error) {
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("must be a whole number from 1 to %d", most)
	}
	return n, nil
}

// Publish is a message whose body is its payload, and whose other fields are headers: a NATS message, or a raw HTTP request.
type Publish struct {
	// It has one of Route and Topic.
	Route, Topic string
	// Header's names are read in any case, as clients differ.
	Header map[string][]string
	Data   []byte
	// OverHTTP says that the names have lost their own case.
	OverHTTP bool
}

// Parse reads the publish into m. route is its config, or nil if there is none. Even on an error, which is a
// [*wire.FieldError], m has what could be read.
func (p Publish) Parse(m *wire.Message, route *config.Route) error {
	*m = wire.Message{Route: p.Route, Topic: p.Topic}
	given, wrongHeader := p.setFields(m)
	if route != nil {
		m.ContentType, m.Headers = cmp.Or(m.ContentType, route.ContentType), p.forwarded(route.Forwards)
	} else if p.Topic != "" {
		m.Headers = p.forwarded(mayBeForwarded) // the batch keeps those that its subscribers want
	}
	err := cmp.Or(wrongHeader, setPayload(m, p.Data), m.Validate())
	if err == nil && route != nil {
		err = m.Headers.CheckSize()
	}
	if wrong, ok := errors.AsType[*wire.FieldError](err); ok {
		for i, known := range headers {
			if known.field == wrong.Field && given&(1<<i) != 0 {
				wrong.Field = known.name
			}
		}
	}
	return err
}

// setFields returns a bit for each of headers that is given. An empty value counts as absent.
func (p Publish) setFields(m *wire.Message) (given uint, failed error) {
next:
	for name, values := range p.Header {
		for i, known := range headers {
			if len(name) != len(known.name) || !strings.EqualFold(name, known.name) || len(values) == 0 {
				continue
			}
			if given&(1<<i) != 0 || len(values) > 1 {
				failed = &wire.FieldError{Field: known.name, Reason: "is given twice"}
			} else if value := strings.TrimSpace(values[0]); value != "" {
				if err := known.set(m, value); err != nil {
					failed = &wire.FieldError{Field: known.name, Reason: err.Error()}
				}
			}
			given |= 1 << i
			continue next
		}
		if isOurs(name) {
			failed = unknownHeader(name)
		}
	}
	return given, failed
}

func isOurs(name string) bool {
	return len(name) >= len(headerPrefix) && strings.EqualFold(name[:len(headerPrefix)], headerPrefix)
}

func unknownHeader(name string) error {
	var names []string
	for _, known := range headers {
		if isOurs(known.name) {
			names = append(names, known.name)
		}
	}
	return &wire.FieldError{Field: wire.Clip(name, 64), Reason: "unknown header; Sluice's headers are " + strings.Join(names, ", ")}
}

// LostHeaders reports whether the NATS client dropped headers that it could not parse, and with them perhaps the
// recipient or the time to send. Only the size on the wire shows it.
func LostHeaders(msg *nats.Msg) bool {
	return msg.Header == nil && msg.Size() > len(msg.Subject)+len(msg.Reply)+len(msg.Data)
}

// ErrLostHeaders is the fault of a message that has [LostHeaders].
var ErrLostHeaders = problem.New(wire.CodeInvalid, `the headers cannot be read: they are "NATS/1.0", a "Name: value" on each line, and an empty line`)

// ParseCommandPublish reads a NATS message for a policy. An error is a [*wire.FieldError].
func ParseCommandPublish(policy string, h nats.Header, data []byte) (wire.Command, error) {
	for name := range h {
		if isOurs(name) {
			return wire.Command{}, &wire.FieldError{Field: wire.Clip(name, 64), Reason: "unknown header; a ticket command has all its fields in the body"}
		}
	}
	return wire.ParseCommandFor(policy, TrimBOM(data))
}

// TrimBOM drops the byte-order mark that some editors put before UTF-8.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\uFEFF")) }
