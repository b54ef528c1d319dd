package record_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// Whatever parses comes back the same from its record and from its JSON, and no bytes crash the decoder.
func FuzzCommand(f *testing.F) {
	f.Add([]byte(`{"action":"open","policy":"p","key":"k","at":"2027-03-01T09:00:00.871+01:00","summary":"s","data":{"a":1},"quiet":true}`))
	f.Add([]byte(`{"action":"pause","policy":"p","key":"k","until":"2027-03-01T09:00:00Z","data":null}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var got wire.Command
		_ = record.DecodeCommand(record.NewDecoder(data), &got)
		want, err := wire.ParseCommand(data)
		if err != nil {
			return
		}
		text, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := wire.ParseCommand(text); err != nil || again.Key != want.Key || !again.At.Equal(want.At) {
			t.Errorf("%s parses as %+v, %v", text, again, err)
		}
		want.Opening, want.AcceptedAt = 7, time.Unix(9, 0).UTC()
		var e record.Encoder
		record.EncodeCommand(&e, &want)
		if err := record.DecodeCommand(record.NewDecoder(record.Record(e.Encoded()).Body()), &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}
