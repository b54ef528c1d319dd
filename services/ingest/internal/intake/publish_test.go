package intake

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// FuzzPublish checks that whatever is taken from NATS could have been posted, and can be read back.
func FuzzPublish(f *testing.F) {
	for _, h := range headers {
		f.Add(h.name, "2", []byte(`{"a": 1}`))
		f.Add(h.name, "2027-03-01T09:00:00Z", []byte("plain \"text\"\n"))
	}
	f.Add("Content-Type", "application/protobuf", []byte("\x08\xac\x02"))
	f.Add("X-Note", "a: b\tc", []byte("\x08\x11"))
	f.Add("X-Note", "a\r\nHost: b", []byte("1"))
	f.Add("Sluice-", "\xff", []byte("\xff"))
	f.Fuzz(func(t *testing.T, name, value string, data []byte) {
		var m, read wire.Message
		if err := (Publish{Route: "sms", Header: nats.Header{name: {value}}, Data: data}).Parse(&m, &config.Route{ForwardHeaders: []string{"*"}}); err != nil {
			if _, ok := errors.AsType[*wire.FieldError](err); !ok {
				t.Errorf("%v names no field", err)
			}
			return
		}
		var text string
		if m.IsJSON() {
			data = TrimBOM(data)
		}
		if string(m.Payload) != string(data) && (m.ContentType != "" || json.Unmarshal(m.Payload, &text) != nil || text != string(data)) {
			t.Errorf("%q became %q", data, m.Payload)
		}
		var e record.Encoder
		record.EncodeMessage(&e, &m)
		if err := errors.Join(record.DecodeMessage(record.NewDecoder(record.Record(e.Encoded()).Body()), &read), read.Validate(), read.CheckPayload()); err != nil {
			t.Error(err)
		}
		if read.ContentType != m.ContentType || !slices.Equal(read.Headers, m.Headers) {
			t.Errorf("%+v was read as %+v", m, read)
		}
	})
}
