package escalator

import (
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

// The outbox's side lanes. Their numbers are stored.
const (
	dueLane      = iota // to the stream of due events
	followUpLane        // to the dispatchers, which say who was notified
	sideLanes
)

// changeWriter writes the ladder's changes to the journal, and keeps the journal's count of live bytes.
type changeWriter struct {
	journal *journal.Journal
	outbox  *outbox.Outbox

	scratch record.Encoder
	entries []outbox.Entry
}

// write puts all of a change into one commit.
func (s *changeWriter) write(c ladder.Change) {
	s.scratch.Reset(s.scratch.Encoded())
	s.entries = s.entries[:0]
	size := 0
	for _, r := range c.Written {
		size += record.RecordOverhead + len(r.Body)
	}
	for _, out := range c.Outgoing {
		start := s.scratch.Len()
		out.Encode(&s.scratch)
		e := outbox.Entry{Routes: out.Routes(), Body: s.scratch.Encoded()[start:]}
		if out.IsDue() {
			e.SideLanes = []int{dueLane}
		} else if len(out.FollowUps) > 0 {
			e.SideLanes = []int{followUpLane}
		}
		s.entries, size = append(s.entries, e), size+e.Size()
	}

	w := s.journal.Write(size)
	for _, r := range c.Written {
		start := w.Begin(r.Kind)
		w.Raw(r.Bytes())
		if size := w.End(start); r.Kept() {
			s.move(r, s.journal.Seq(), size)
		}
	}
	for _, e := range s.entries {
		s.outbox.Add(w, e)
	}
	s.release(c.Released)
}

// move marks a record's last copy as garbage, and the one in commit seq as live.
func (s *changeWriter) move(r *ladder.Record, seq uint64, size int) {
	s.journal.Own.Release(r.Seq, int(r.Size))
	s.journal.Own.Hold(seq, size)
	r.Seq, r.Size = seq, uint32(size)
}

func (s *changeWriter) release(records []*ladder.Record) {
	for _, r := range records {
		s.move(r, 0, 0)
	}
}
