package intake

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// FuzzPublish checks that whatever is taken from NATS could have been posted, and can be read back.
func FuzzPublish(f *testing.F) {
	for _, h := range headers {
		f.Add(h.name, "2", []byte(`{"a": 1}`))
		f.Add(h.name, "2027-03-01T09:00:00Z", []byte("plain \"text\"\n"))
	}
	f.Add("Sluice-", "\xff", []byte("\xff"))
	f.Fuzz(func(t *testing.T, name, value string, data []byte) {
		var m, read wire.Message
		if err := ParsePublish(&m, "sms", nats.Header{name: {value}}, data); err != nil {
			if _, ok := errors.AsType[*wire.FieldError](err); !ok {
				t.Errorf("%v names no field", err)
			}
			return
		}
		var text string
		if data = TrimBOM(data); string(m.Payload) != string(data) && (json.Unmarshal(m.Payload, &text) != nil || text != string(data)) {
			t.Errorf("%q became %q", data, m.Payload)
		}
		var e record.Encoder
		record.EncodeMessage(&e, &m)
		if err := errors.Join(record.DecodeMessage(record.NewDecoder(record.Record(e.Encoded()).Body()), &read), read.Validate(), wire.CheckJSON(read.Payload)); err != nil {
			t.Error(err)
		}
	})
}
