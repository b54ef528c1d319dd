package source

import (
	"bytes"
	"errors"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/ingest/internal/intake"
)

// FuzzMessage holds that whatever a stream has becomes a message that can be stored, since one that was refused would
// stop its source for good; and that a dead letter keeps the bytes.
func FuzzMessage(f *testing.F) {
	f.Add("orders.eu", "X-Key", "k", []byte(`{"id": 17}`))
	f.Add("orders", "Sluice-Priority", "9", []byte("\x08\xac\x02"))
	f.Add("orders.eu", "Content-Type", "application/json", []byte(`{"id": `))
	f.Add("orders.eu", "Content-Type", "text/plain; charset=latin1", []byte("\xe9"))
	f.Add("orders.eu", "Sluice-To", "\xff", []byte{})
	route := &config.Route{ForwardHeaders: []string{"x-*"}}
	r := &reader{name: "r", templates: newFieldTemplates(config.Source{To: `{{index .tokens 1}}{{index .headers "x-key" | default ""}}`, ID: "{{.payload.id}}"})}
	f.Fuzz(func(t *testing.T, subject, name, value string, data []byte) {
		m := r.message(delivery{&nats.Msg{Subject: subject, Header: nats.Header{name: {value}}, Data: data}, &nats.MsgMetadata{Stream: "ORDERS"}}, route)
		if err := errors.Join(m.Validate(), m.CheckPayload()); err != nil || m.ID == "" {
			t.Errorf("made %+v: %v", m, err)
		}
		if m.Fault != "" && m.ContentType != "" && !bytes.Equal(intake.TrimBOM(m.Payload), intake.TrimBOM(data)) {
			t.Errorf("the dead letter of %q has %q", data, m.Payload)
		}
	})
}
