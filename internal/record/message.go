package record

import (
	"strings"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// EncodeMessage appends the message's record.
func EncodeMessage(e *Encoder, m *wire.Message) {
	start := e.Begin(KindMessage)
	messageFields(m, Writing(e))
	e.End(start)
}

// DecodeMessage reads the body of a record of [KindMessage].
func DecodeMessage(d *Decoder, m *wire.Message) error {
	*m = wire.Message{}
	messageFields(m, Reading(d))
	return d.Err()
}

func messageFields(m *wire.Message, c Codec) {
	c.Text(&m.Route)
	c.Text(&m.To)
	c.Text(&m.ID)
	c.Time(&m.AcceptedAt)
	c.Bytes((*[]byte)(&m.Payload))
	optionFields(c, &m.Priority, &m.Tag, &m.Cost, &m.SendAt, &m.ExpiresAt, &m.Fault)
	c.OptionalText(7, &m.ContentType)
	if c.Optional(8, len(m.Headers) > 0) {
		headersField(c, &m.Headers)
	}
	c.OptionalText(9, &m.Topic)
	originFields(c, &m.Origin, &m.Resend, &m.ResendIfCancelled)
}

// originFields are tags 20 to 22 of both a message and a [Member].
func originFields(c Codec, origin *string, resend, resendIfCancelled *bool) {
	c.OptionalText(20, origin)
	c.OptionalBool(21, resend)
	c.OptionalBool(22, resendIfCancelled)
}

// headersField is one text with a line "name:value" for each header. Valid headers hold no line break.
func headersField(c Codec, headers *wire.Headers) {
	if c.e != nil {
		var lines strings.Builder
		for _, h := range *headers {
			for _, part := range [...]string{h.Name, ":", h.Value, "\n"} {
				lines.WriteString(part)
			}
		}
		c.e.Text(lines.String())
		return
	}
	for line := range strings.Lines(c.d.Text()) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		*headers = append(*headers, wire.Header{Name: name, Value: value})
	}
}

// optionFields are tags 1 to 6 of both a message and a [Member].
func optionFields(c Codec, priority *int, tag *string, cost *int64, sendAt, expiresAt *time.Time, fault *string) {
	OptionalNumber(c, 1, priority)
	c.OptionalText(2, tag)
	OptionalNumber(c, 3, cost)
	c.OptionalTime(4, sendAt)
	c.OptionalTime(5, expiresAt)
	c.OptionalText(6, fault)
	c.Check(*priority >= 0 && *priority <= wire.PriorityLow, "the priority is out of range")
	c.Check(*cost >= 0 && *cost <= wire.MaxCost, "the cost is out of range")
}
