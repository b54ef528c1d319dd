package bodies

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/packcache"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// newShard returns a shard whose logs each have two packs, of a message named after its log and then a marker.
// The first pack is cut.
func newShard(t *testing.T) (s *Shard, at func(side journal.Side, seq uint64, offset int) Ref, marker int) {
	var logs [3]journaltest.Log
	for side, id := range map[journal.Side]string{journal.Input: "i", journal.Own: "o", journal.Upstream: "u"} {
		var e record.Encoder
		record.EncodeMessage(&e, &wire.Message{Route: "r", ID: id, Payload: []byte("1")})
		marker = e.Len()
		e.Raw(record.Marker())
		for range 2 {
			if _, err := logs[side].Append(t.Context(), record.Pack{Records: e.Encoded()}.Encode(), journal.Anywhere); err != nil {
				t.Fatal(err)
			}
		}
		_ = logs[side].Cut(t.Context(), 2)
	}
	at = func(side journal.Side, seq uint64, offset int) Ref {
		return Ref{side, record.Location{Seq: seq, Offset: offset, Size: marker}}
	}
	return New(packcache.New(1<<20), &logs[journal.Input], &logs[journal.Own], &logs[journal.Upstream]), at, marker
}

func TestBodiesComeInOrderFromEachLog(t *testing.T) {
	s, at, _ := newShard(t)
	var ids []string
	refs := []Ref{at(journal.Upstream, 2, 0), at(journal.Input, 2, 0), at(journal.Own, 2, 0)}
	err := s.Load(t.Context(), "r", refs, new(record.Decoder), func(m *wire.Message) { ids = append(ids, m.ID) })
	if err != nil || !slices.Equal(ids, []string{"u", "i", "o"}) {
		t.Errorf("got %q, %v", ids, err)
	}
}

func TestABodyThatIsNotThereIsAnError(t *testing.T) {
	s, at, marker := newShard(t)
	for ref, want := range map[Ref]error{
		at(journal.Upstream, 1, 0): journal.ErrNotFound, at(journal.Upstream, 2, 1): record.ErrCorrupt, at(journal.Upstream, 2, marker): record.ErrCorrupt,
	} {
		if err := s.Load(t.Context(), "r", []Ref{ref}, new(record.Decoder), func(*wire.Message) {}); !errors.Is(err, want) {
			t.Errorf("%+v: got %v, want %v", ref, err, want)
		}
	}
}

// BenchmarkLoad loads a bundle of 100 from a cached backlog in which 100 destinations take turns.
func BenchmarkLoad(b *testing.B) {
	const packs, perPack, destinations, bundle = 100, 1000, 100, 100
	var log journaltest.Log
	refs := make([][]Ref, destinations)
	for seq := range uint64(packs) {
		var e record.Encoder
		for i := range perPack {
			offset := e.Len()
			record.EncodeMessage(&e, &wire.Message{Route: "r", To: "to", ID: "m123456", AcceptedAt: time.Now(), Payload: make([]byte, 256)})
			refs[i%destinations] = append(refs[i%destinations], Ref{journal.Upstream, record.Location{Seq: seq + 1, Offset: offset, Size: e.Len() - offset}})
		}
		if _, err := log.Append(b.Context(), record.Pack{Records: e.Encoded()}.Encode(), journal.Anywhere); err != nil {
			b.Fatal(err)
		}
	}
	s, decoder := New(packcache.New(48<<20), nil, nil, &log), new(record.Decoder)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		first := i / destinations * bundle % len(refs[0])
		if err := s.Load(b.Context(), "r", refs[i%destinations][first:first+bundle], decoder, func(*wire.Message) {}); err != nil {
			b.Fatal(err)
		}
	}
}
