package ledger

import (
	"errors"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

func TestABodyBeyondItsLogIsCorruption(t *testing.T) {
	for _, side := range []journal.Side{journal.Input, journal.Own} {
		var e record.Encoder
		(&stateRecord{route: "r", priority: 1, body: Body{Side: side, Seq: 1 << 20}}).encode(&e)
		if err := New(new(journal.Journal), DefaultRetention()).Restore(1, e.Encoded()); !errors.Is(err, record.ErrCorrupt) {
			t.Errorf("side %d: %v", side, err)
		}
	}
}

func FuzzRestore(f *testing.F) {
	j := new(journal.Journal)
	l := New(j, DefaultRetention())
	admit := func(id string) *Message {
		return l.Admit(1, &wire.Message{Route: "r", To: "t", ID: id, Tag: "g", Cost: 2}, Body{Side: journal.Own, Seq: 1, Size: 9})
	}
	a, b, c := admit("a"), admit("b"), admit("c")
	l.Bind([]*Message{a, b})
	l.Tried(a, 1, 5, NewFailure(2, "c", 500, "no"))
	l.End(3, []*Message{b}, Delivered, 1)
	l.Kill(4, c, 1, nil, "why")
	l.Spend(Meter{Route: "r", Scope: ConnectorQuota, Name: "c", Per: time.Hour}, Spend{To: 9, Amount: 1, Keep: time.Hour})
	f.Add(j.Write(0).Encoded())
	f.Fuzz(func(t *testing.T, data []byte) {
		pack, err := record.DecodePack(record.Pack{Records: data}.Encode())
		if err != nil {
			return
		}
		l := New(new(journal.Journal), DefaultRetention())
		if err := l.Restore(1, pack.Records); err != nil {
			if !errors.Is(err, record.ErrCorrupt) {
				t.Fatal(err)
			}
			return
		}
		for _, m := range l.Start(5) {
			if l.Status(m.Key) == nil {
				t.Error("a restored message has no status")
			}
			l.End(6, []*Message{m}, Cancelled, 0)
		}
		for r := range l.Routes() {
			r.DeadAfter(0, 10)
		}
	})
}
