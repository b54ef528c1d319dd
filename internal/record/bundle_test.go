package record_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/record"
)

func encodeBundle(members ...record.Member) []byte {
	var e record.Encoder
	(&record.Bundle{Route: "sms", To: "+1555", Members: members}).Encode(&e)
	return record.Record(e.Encoded()).Body()
}

var sampleLocation = record.Location{Seq: 1 << 40, Offset: 70_000, Size: 300}

func TestABundleComesBackAsItWentInTheSameStorage(t *testing.T) {
	full, bare := record.MemberOf(&fullMessage, sampleLocation), record.MemberOf(&bareMessage, sampleLocation)
	var b record.Bundle
	var storage *record.Member
	for _, members := range [][]record.Member{{full, bare, full}, {bare, full}} {
		err := b.Decode(record.NewDecoder(encodeBundle(members...)))
		if diff := cmp.Diff(record.Bundle{Route: "sms", To: "+1555", Members: members}, b); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
		if storage != nil && storage != &b.Members[0] {
			t.Error("the members were given new storage")
		}
		storage = &b.Members[0]
	}
}

func TestABundleThatPointsNowhereIsCorrupt(t *testing.T) {
	for _, at := range []record.Location{{Size: 300}, {Seq: 1, Offset: -1, Size: 300}, {Seq: 1}, {Seq: 1, Size: 1 << 30}} {
		if err := new(record.Bundle).Decode(record.NewDecoder(encodeBundle(record.Member{Body: at}))); !errors.Is(err, record.ErrCorrupt) {
			t.Errorf("%+v: got %v", at, err)
		}
	}
}

func FuzzBundle(f *testing.F) {
	f.Add(encodeBundle(record.MemberOf(&fullMessage, sampleLocation), record.MemberOf(&bareMessage, sampleLocation)))
	f.Fuzz(func(t *testing.T, body []byte) {
		var b, again record.Bundle
		if b.Decode(record.NewDecoder(body)) != nil {
			return
		}
		err := again.Decode(record.NewDecoder(encodeBundle(b.Members...)))
		if diff := cmp.Diff(b.Members, again.Members); err != nil || diff != "" {
			t.Error(err, diff)
		}
	})
}
