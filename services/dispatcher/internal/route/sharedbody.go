package route

import (
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
)

// SharedBodies counts the copies that hold each event's record, so that the record is counted once. The zero value is empty.
type SharedBodies struct {
	holders map[uint64]int32
	repeats int64
}

// hold adds a holder, or with -1 takes one away, and reports whether that is the only one.
func (s *SharedBodies) hold(body bodies.Ref, sign int) (only bool) {
	if s.holders == nil {
		s.holders = map[uint64]int32{}
	}
	key := (body.Seq<<24+uint64(body.Offset))<<2 | uint64(body.Side) // a pack is far smaller than 1<<24
	before := s.holders[key]
	after := before + int32(sign)
	s.holders[key] = after
	if after == 0 {
		delete(s.holders, key)
	}
	if before == 0 || after == 0 {
		return true
	}
	s.repeats += int64(sign * body.Size)
	return false
}

// Repeats is by how many bytes the routes' usages, each of which has a shared body in full, add up to more than is stored.
func (s *SharedBodies) Repeats() int64 { return s.repeats }

// SharedBody is an event's record on its way into one journal, which takes it once for all the copies.
type SharedBody struct {
	Record record.Record
	at     record.Location // zero until it has been written
}

// WriteCopy writes the event that states a copy, which takes about eventSize bytes, and points it to the body.
// It returns the event's commit.
func (tx *Tx) WriteCopy(route string, e *event.Updated, eventSize int, body *SharedBody) (commit uint64) {
	if body.at.Seq == 0 {
		commit = tx.writeBody(route, body.Record, e, eventSize)
		body.at = e.Body
		return commit
	}
	e.Side, e.Body = uint8(journal.Own), body.at
	commit, _ = tx.write(route, e, nil)
	return commit
}
