package ladder

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/sluice/sluice/pkg/wire"
)

func FuzzAppendEventAgreesWithEncodingJSON(f *testing.F) {
	f.Add("plain <b>", uint64(1))
	f.Add("\"\\\n\x00é\u2028\xff", uint64(1)<<63)
	f.Add("", uint64(0))
	f.Fuzz(func(t *testing.T, text string, seq uint64) {
		e := wire.DueEvent{Seq: seq, Priority: 2, Breach: seq > 0, Skipped: []string{text, "b"}, OpenedAt: monday, DueAt: monday.Add(1), At: monday.Add(h),
			Data: json.RawMessage("{\r\n\"a\": \"<\"}")}
		// Every text is set by reflection, so that one which the event gains cannot be forgotten.
		for field, value := range reflect.ValueOf(&e).Elem().Fields() {
			if value.Kind() == reflect.String {
				value.SetString(text)
			} else if value.IsZero() && seq > 0 {
				t.Fatalf("this test does not set %s", field.Name)
			}
		}
		var want bytes.Buffer
		enc := json.NewEncoder(&want)
		enc.SetEscapeHTML(false)
		if err := enc.Encode(e); err != nil {
			t.Fatal(err)
		}
		if got := append(AppendEvent(nil, &e), '\n'); !bytes.Equal(got, want.Bytes()) {
			t.Errorf("got  %swant %s", got, want.Bytes())
		}
	})
}
