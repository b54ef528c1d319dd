package bodies

import (
	"errors"
	"slices"
	"testing"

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
	err := s.Load(t.Context(), refs, new(record.Decoder), func(m *wire.Message) { ids = append(ids, m.ID) })
	if err != nil || !slices.Equal(ids, []string{"u", "i", "o"}) {
		t.Errorf("got %q, %v", ids, err)
	}
}

func TestABodyThatIsNotThereIsAnError(t *testing.T) {
	s, at, marker := newShard(t)
	for ref, want := range map[Ref]error{
		at(journal.Upstream, 1, 0): journal.ErrNotFound, at(journal.Upstream, 2, 1): record.ErrCorrupt, at(journal.Upstream, 2, marker): record.ErrCorrupt,
	} {
		if err := s.Load(t.Context(), []Ref{ref}, new(record.Decoder), func(*wire.Message) {}); !errors.Is(err, want) {
			t.Errorf("%+v: got %v, want %v", ref, err, want)
		}
	}
}
