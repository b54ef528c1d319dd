package escalator

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

// FuzzRecover takes a commit of any records through recovery, and fires what they left due.
func FuzzRecover(f *testing.F) {
	cfg, err := config.Parse("config", []byte(twoRoutes))
	if err != nil {
		f.Fatal(err)
	}
	snapshot, err := config.NewSnapshot(cfg)
	if err != nil {
		f.Fatal(err)
	}
	opened := time.Unix(1_800_000_000, 0)
	empty := func(t testing.TB) *stage {
		book := ladder.New(func(acklink.Claim) string { return "link" })
		if err := book.Configure(snapshot); err != nil {
			t.Fatal(err)
		}
		return newStage(new(journal.Journal), book, 3, func(*delivery) {})
	}
	fire := func(s *stage, after time.Duration) {
		at := delayq.Instant(opened.Add(after).UnixNano())
		if change, due := s.book.Step(at, at); due {
			s.store(change)
		}
	}

	s, open := empty(f), wire.Command{Action: wire.ActionOpen, Policy: "p", Key: "k"}
	if err := open.Accept(opened); err != nil {
		f.Fatal(err)
	}
	s.store(s.book.Apply(&open))
	fire(s, 9*time.Hour)
	f.Add(s.journal.Write(0).Encoded())
	f.Fuzz(func(t *testing.T, data []byte) {
		pack, err := record.DecodePack(record.Pack{Records: data}.Encode())
		s := empty(t)
		if err != nil || s.Restore(1, opened, pack.Records) != nil || s.Start(opened) != nil {
			return
		}
		s.outbox.Dispatch()
		fire(s, 30*time.Hour)
		if err := empty(t).Restore(2, opened, s.journal.Write(0).Encoded()); err != nil {
			t.Errorf("what it then wrote cannot be read: %v", err)
		}
	})
}
