package bodies

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/packcache"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

type countingLog struct {
	journaltest.Log
	gets int
}

func (l *countingLog) Get(ctx context.Context, seq uint64) (journal.Entry, error) {
	l.gets++
	return l.Log.Get(ctx, seq)
}

const packs, perPack = 32, 400

// store fills a log, and returns where each message lies, by pack.
func store(t *testing.T, log *countingLog) (places [packs][]Ref) {
	for pack := range places {
		var e record.Encoder
		for i := range perPack {
			offset := e.Len()
			record.EncodeMessage(&e, &wire.Message{Route: "r", ID: fmt.Sprint(pack, "/", i), Payload: bytes.Repeat([]byte("1"), 256)})
			places[pack] = append(places[pack], Ref{Location: record.Location{Seq: uint64(pack + 1), Offset: offset, Size: e.Len() - offset}})
		}
		if _, err := log.Append(t.Context(), record.Pack{Records: e.Encoded()}.Encode(), journal.Anywhere); err != nil {
			t.Fatal(err)
		}
	}
	return places
}

func TestDrainingInTurnsDoesNotLoadAPackForEachMessage(t *testing.T) {
	log := &countingLog{}
	places := store(t, log)
	s := New(packcache.New(8<<20), log, nil, nil)
	for i := range perPack {
		for pack := range places {
			var got string
			err := s.Load(t.Context(), places[pack][i:i+1], new(record.Decoder), func(m *wire.Message) { got = m.ID })
			if want := fmt.Sprint(pack, "/", i); err != nil || got != want {
				t.Fatalf("got %s, %v; want %s", got, err, want)
			}
		}
	}
	if log.gets > packs*perPack/20 {
		t.Errorf("%d loads for %d messages", log.gets, packs*perPack)
	}
}

func TestABodyThatIsNotThereIsAnError(t *testing.T) {
	log := &countingLog{}
	places := store(t, log)
	s := New(packcache.New(2<<20), log, nil, nil)
	_ = log.Cut(t.Context(), 2)
	for want, at := range map[error]Ref{journal.ErrNotFound: places[0][0], record.ErrCorrupt: {Location: record.Location{Seq: 2, Offset: 1}}} {
		if err := s.Load(t.Context(), []Ref{at}, new(record.Decoder), func(*wire.Message) {}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
