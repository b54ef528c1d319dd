package escalator

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

// The records of the tickets log. Each holds all that is true of its subject, so the latest one is enough.
const (
	kindTicket   = record.KindPrivate + iota // a ladder.Ticket
	kindOutgoing                             // an entry of the outbox, which holds a ladder.Outgoing
)

const (
	// maxBurst is how many timers one marker lets fire. The rest wait for the next, so that in a
	// long run of due tickets an ack still wins, and queries are still answered.
	maxBurst = 1024
	// maxUnsent is the bytes waiting in the outbox at which firing waits. Commands never do.
	maxUnsent = 16 << 20
	// A commit costs an fsync, and delays the next. So the cursor passes up to maxIdleInput bare
	// markers without one, and the outbox's progress waits for a timer that is due within ridesAlong.
	// Recovery repeats either harmlessly.
	maxIdleInput = 256
	ridesAlong   = 100 * time.Millisecond
)

// stage is one shard's [journal.Stage]. It does no I/O and reads no clock.
//
// The order of durable effects for a due level is:
//
//  1. a marker, behind every accepted command;
//  2. one commit with the raised ticket and its outbox entry;
//  3. the due event and the notices, each lane on its own;
//  4. a commit that says how far each lane has got.
//
// After a crash before 2 the level fires again, and nobody has seen it. After 2 it never does, and
// its entry is sent until 4, in ways that store it once: see [sender].
type stage struct {
	journal *journal.Journal
	book    *ladder.Book
	outbox  *outbox.Outbox
	due     duePosition

	read journal.Cursor // past all that has been applied
	// Once mark is reached, every command accepted before horizon has been applied. Both are 0 between bursts.
	mark     journal.Mark
	horizon  delayq.Instant
	draining bool

	scratch record.Encoder
	decoder record.Decoder
}

// newStage returns a stage that starts each batch on its way with send, which must not block.
// Once all of a batch is stored, [stage.sent] is called.
func newStage(j *journal.Journal, book *ladder.Book, shards int, send func(*delivery)) *stage {
	s := &stage{journal: j, book: book, read: j.Cursor()}
	s.outbox = outbox.New(outbox.Config{
		Journal: j, Kind: kindOutgoing, Shards: shards, SideLanes: 1,
		ShardOf: func(route string) int { return wire.Shard(route, shards) },
		Send:    func(b *outbox.Batch) { send(&delivery{Batch: b, position: s.due}) },
	})
	return s
}

func (s *stage) sent(d *delivery) {
	if s.outbox.Sent(d.Batch); d.Side {
		s.due = d.position
	}
}

func (s *stage) Restore(seq uint64, _ time.Time, records record.Records) error {
	for _, r := range records.From(0) {
		switch r.Kind() {
		case kindTicket:
			t, err := s.book.Restore(s.decoder.Reset(r.Body()))
			if err != nil {
				return err
			}
			s.move(&t.Stored, ladder.Place{Seq: seq, Size: len(r)})
		case kindOutgoing:
			body, err := s.outbox.Restore(seq, r)
			if err == nil {
				ladder.DecodeOutgoing(s.decoder.Reset(body))
				err = s.decoder.Err()
			}
			if err != nil {
				return err
			}
		default:
			return fmt.Errorf("%w: a record of kind %d among the tickets", record.ErrCorrupt, r.Kind())
		}
	}
	return nil
}

// Start reads the journal's state, which is
//
//	due floor | the outbox's progress
func (s *stage) Start(time.Time) error {
	state := s.decoder.Reset(s.journal.State())
	if len(state.Rest()) > 0 {
		s.due.floor = state.Uint()
	}
	err := s.outbox.Resume(state)
	unsent, _ := s.outbox.SideBacklog(dueLane)
	s.due.inDoubt = unsent > 0
	return err
}

func (s *stage) saveProgress() {
	e := &s.scratch
	e.Reset(e.Encoded())
	e.Uint(s.due.floor)
	s.outbox.SaveProgress(e)
	s.journal.SetState(e.Encoded())
}

func (s *stage) Consume(_ time.Time, b *journal.Batch) {
	var c wire.Command
	for offset, r := range b.Records.From(b.From) {
		switch r.Kind() {
		case record.KindMarker:
			continue
		case record.KindCommand:
			if err := record.DecodeCommand(s.decoder.Reset(r.Body()), &c); err != nil {
				b.Reject(err)
			} else {
				s.store(s.book.Apply(&c))
			}
		default:
			b.Reject(fmt.Errorf("a record of kind %d among the commands", r.Kind()))
		}
		s.journal.Advance(b.At(offset + len(r)))
	}
	s.read = b.End()
	if len(b.Records) == 0 { // an entry that was set aside should not be met again
		s.journal.Advance(s.read)
	}
}

func (s *stage) Step(now time.Time) (time.Time, error) {
	at := delayq.Instant(now.UnixNano())
	if !s.draining {
		s.fire(at)
		s.outbox.Dispatch()
	}
	next := s.book.Next()
	writing := s.journal.Written() == s.journal.Seq()
	if s.outbox.Progressed() && (writing || s.draining || next > at.Add(ridesAlong)) {
		s.saveProgress()
	}
	if writing || s.read.Seq > s.journal.Cursor().Seq+maxIdleInput {
		s.journal.Advance(s.read)
	}
	if next <= at {
		return time.Time{}, nil // what is due waits for a marker or for room, and either brings a Step
	}
	return s.wake(), nil
}

// wake is when the next timer is due, or the zero time.
func (s *stage) wake() time.Time {
	if next := s.book.Next(); next != delayq.Never {
		return record.FromNanos(int64(next))
	}
	return time.Time{}
}

// fire serves the timers that the last marker cleared, and asks for another if more are due.
func (s *stage) fire(now delayq.Instant) {
	if s.mark != 0 {
		if !s.journal.Reached(s.mark) || !s.hasRoom() {
			return
		}
		horizon := min(s.horizon, now) // the clock may have been set back
		for n := 0; n < maxBurst && s.hasRoom(); n++ {
			change, ok := s.book.Step(horizon, now)
			if !ok {
				break
			}
			s.store(change)
			s.journal.Advance(s.read) // forgetting writes nothing, yet only a commit cuts the log
		}
		s.mark, s.horizon = 0, 0
	}
	if s.book.Next() <= now && s.hasRoom() {
		s.mark, s.horizon = s.journal.Mark(), now
	}
}

func (s *stage) hasRoom() bool {
	return !s.journal.Backlogged() && s.outbox.MainBytes()+s.outbox.SideBytes(dueLane) < maxUnsent
}

// store writes a change as one step.
func (s *stage) store(c ladder.Change) {
	switch {
	case c.Forgotten:
		s.move(&c.Ticket.Stored, ladder.Place{})
	case c.Ticket != nil:
		s.write(c.Ticket, c.Outgoing)
	}
}

// write puts a ticket's record, and what it has to send if that is not nil, into one commit.
func (s *stage) write(t *ladder.Ticket, out *ladder.Outgoing) {
	e := &s.scratch
	e.Reset(e.Encoded())
	start := e.Begin(kindTicket)
	t.Encode(e)
	size := e.End(start)
	var entry outbox.Entry
	if out != nil {
		out.Encode(e)
		entry = outbox.Entry{Routes: out.Routes(), Body: e.Encoded()[size:]}
		if out.IsDue() {
			entry.SideLanes = []int{dueLane}
		}
	}
	w := s.journal.Write(size + entry.Size())
	w.Raw(e.Encoded()[:size])
	s.outbox.Add(w, entry)
	s.move(&t.Stored, ladder.Place{Seq: s.journal.Seq(), Size: size})
}

// move makes the record at a place garbage, and holds its successor. The zero Place is none.
func (s *stage) move(place *ladder.Place, to ladder.Place) {
	s.journal.Own.Release(place.Seq, place.Size)
	s.journal.Own.Hold(to.Seq, to.Size)
	*place = to
}

func (s *stage) Relocate(_ time.Time, _ journal.Side, seq uint64, records record.Records) error {
	for _, r := range records.From(0) {
		switch d := s.decoder.Reset(r.Body()); r.Kind() {
		case kindTicket:
			if t := s.book.Lookup(d); t != nil && t.Stored.Seq == seq {
				s.write(t, nil)
			}
		case kindOutgoing:
			if err := s.outbox.Relocate(seq, r); err != nil {
				return err
			}
		}
	}
	return nil
}

// Flush has nothing to add: Step writes all that there is.
func (s *stage) Flush(time.Time) {}

func (s *stage) Drain(now time.Time) bool {
	s.draining = true
	_, _ = s.Step(now) // never fails
	return !s.outbox.Busy()
}

// settled reports whether nothing is left to do at now.
func (s *stage) settled(now time.Time) bool {
	return s.book.Next() > delayq.Instant(now.UnixNano()) && s.outbox.Empty() && s.journal.Written() == s.journal.Committed()
}
