package record_test

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

var (
	sampleTime    = time.Date(2027, 3, 1, 9, 0, 0, 5, time.UTC)
	sampleControl = record.Control{Action: record.ControlCancel, Route: "sms", Tag: "t", Token: "k", To: "a", Since: sampleTime, Refs: []wire.Ref{{To: "a", ID: "1"}}}
	bareMessage   = wire.Message{Route: "sms", ID: "1", Payload: []byte(`"hi"`), AcceptedAt: sampleTime}
	fullMessage   = wire.Message{
		Route: "sms", To: "+1555", ID: "2", Priority: 1, Tag: "t", Cost: 3, SendAt: sampleTime, ExpiresAt: sampleTime.Add(time.Hour),
		Payload: []byte(`{}`), AcceptedAt: sampleTime, Fault: "why",
	}
)

func samplePack() []byte {
	var e record.Encoder
	record.EncodeMessage(&e, &bareMessage)
	record.EncodeMessage(&e, &fullMessage)
	sampleControl.Encode(&e)
	return record.Pack{Writer: "w", Number: 7, Records: e.Encoded()}.Encode()
}

// decodeAll reads each record that makes sense.
func decodeAll(p record.Pack) (messages []wire.Message, controls []record.Control) {
	for _, r := range p.Records.From(0) {
		var m wire.Message
		var c record.Control
		switch d := record.NewDecoder(r.Body()); {
		case r.Kind() == record.KindMessage && record.DecodeMessage(d, &m) == nil:
			messages = append(messages, m)
		case r.Kind() == record.KindControl && c.Decode(d) == nil:
			controls = append(controls, c)
		}
	}
	return messages, controls
}

func TestAPackComesBackAsItWent(t *testing.T) {
	p, err := record.DecodePack(samplePack())
	if err != nil || p.Writer != "w" || p.Number != 7 {
		t.Fatalf("got %+v, %v", p, err)
	}
	messages, controls := decodeAll(p)
	if diff := cmp.Diff([]wire.Message{bareMessage, fullMessage}, messages) + cmp.Diff([]record.Control{sampleControl}, controls); diff != "" {
		t.Error(diff)
	}
}

func TestBadPacksAreToldFromNewerOnes(t *testing.T) {
	whole := samplePack()
	for _, data := range [][]byte{nil, []byte("hello"), whole[:len(whole)-1], {1, 0xdb, 0xff, 0xff, 0xff, 0xff}} {
		if _, err := record.DecodePack(data); !errors.Is(err, record.ErrCorrupt) {
			t.Errorf("%q: got %v", data, err)
		}
	}
	whole[0]++
	if _, err := record.DecodePack(whole); !errors.As(err, new(*record.VersionError)) {
		t.Errorf("a newer pack: got %v", err)
	}
}

func FuzzPack(f *testing.F) {
	f.Add(samplePack())
	f.Add(record.Pack{Records: record.Marker()}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := record.DecodePack(data)
		if err != nil {
			return
		}
		messages, controls := decodeAll(p)
		var e record.Encoder
		for _, m := range messages {
			record.EncodeMessage(&e, &m)
		}
		for _, c := range controls {
			c.Encode(&e)
		}
		again, controlsAgain := decodeAll(record.Pack{Records: e.Encoded()})
		if diff := cmp.Diff(messages, again) + cmp.Diff(controls, controlsAgain); diff != "" {
			t.Error(diff)
		}
	})
}
