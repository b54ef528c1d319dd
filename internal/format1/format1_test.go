package format1_test

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

func framed(kind record.Kind, body string) record.Record {
	var e record.Encoder
	start := e.Begin(kind)
	e.Raw([]byte(body))
	e.End(start)
	return e.Encoded()
}

func TestMessageReadsEitherFormat(t *testing.T) {
	const required = "\xa3sms\xa2+1\xa1a\x05\xc4\x02{}"
	nanos := func(n int64) time.Time { return time.Unix(0, n).UTC() }
	bare := wire.Message{Route: "sms", To: "+1", ID: "a", AcceptedAt: nanos(5), Payload: []byte("{}")}
	full := bare
	full.Priority, full.Tag, full.Cost, full.SendAt, full.ExpiresAt, full.Fault = 1, "t", 3, nanos(6), nanos(7), "why"
	for name, c := range map[string]struct {
		rec  record.Record
		want wire.Message
	}{
		"format 1, bare":             {framed(1, required), bare},
		"format 1, full":             {framed(1, required+"\x01\xa1t\x03\x06\x07\xa3why"), full},
		"format 2, full":             {framed(record.KindMessage, required+"\x01\x01\x02\xa1t\x03\x03\x04\x06\x05\x07\x06\xa3why"), full},
		"format 2, with a later tag": {framed(record.KindMessage, required+"\x63\xa3new"), bare},
	} {
		got := full // nothing of the last message may stay
		isMessage, err := format1.Message(c.rec, new(record.Decoder), &got)
		if diff := cmp.Diff(c.want, got); !isMessage || !format1.IsMessage(c.rec) || err != nil || diff != "" {
			t.Errorf("%s: %v, %v\n%s", name, isMessage, err, diff)
		}
	}
	for name, rec := range map[string]record.Record{
		"format 1, cut short":    framed(1, required+"\x01"),
		"format 1, bad priority": framed(1, required+"\x09\xa0\x00\x00\x00\xa0"),
		"format 2, bad priority": framed(record.KindMessage, required+"\x01\xff"),
	} {
		if _, err := format1.Message(rec, new(record.Decoder), new(wire.Message)); !errors.Is(err, record.ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	head := framed(4, "\x02")
	if isMessage, err := format1.Message(head, new(record.Decoder), new(wire.Message)); isMessage || err != nil || !format1.IsBundleHead(head) {
		t.Errorf("a bundle's head: %v, %v", isMessage, err)
	}
}
