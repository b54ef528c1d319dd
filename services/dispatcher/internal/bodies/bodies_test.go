package bodies

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/ledger"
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
func store(t *testing.T, log *countingLog) (places [packs][]ledger.Body) {
	for pack := range places {
		var e record.Encoder
		for i := range perPack {
			offset := e.Len()
			record.EncodeMessage(&e, &wire.Message{Route: "r", ID: fmt.Sprint(pack, "/", i), Payload: bytes.Repeat([]byte("1"), 256)})
			places[pack] = append(places[pack], ledger.Body{Seq: uint64(pack + 1), Offset: offset, Size: e.Len() - offset})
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
	s := NewCache(2<<20).Shard(0, log, nil) // room for four of the packs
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
	s := NewCache(2<<20).Shard(0, log, nil)
	_ = log.Cut(t.Context(), 2)
	for want, at := range map[error]ledger.Body{journal.ErrNotFound: places[0][0], record.ErrCorrupt: {Seq: 2, Offset: 1}} {
		if err := s.Load(t.Context(), []ledger.Body{at}, new(record.Decoder), func(*wire.Message) {}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
