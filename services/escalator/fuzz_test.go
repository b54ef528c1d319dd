package escalator

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// FuzzRecover takes a commit of any records through recovery, and fires what they left due.
func FuzzRecover(f *testing.F) {
	snapshot, opened := snapshotOf(f, twoRoutes), time.Unix(1_800_000_000, 0)
	empty := func(t testing.TB) *stage {
		return newTestStage(t, new(journal.Journal), snapshot, 3, func(*pendingBatch) {})
	}
	fire := func(s *stage, after time.Duration) {
		at := record.Instant(opened.Add(after))
		change, _ := s.tickets.Step(at, at, false)
		s.write(change)
	}

	s, open := empty(f), wire.Command{Action: wire.ActionOpen, Policy: "p", Key: "k"}
	if err := open.Accept(opened); err != nil {
		f.Fatal(err)
	}
	s.write(s.tickets.Apply(&open))
	fire(s, 9*time.Hour)
	f.Add(s.journal.Write(0).Encoded())
	f.Add(format1Commit(f))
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
