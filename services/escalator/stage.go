package escalator

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

// The records of the tickets log. Each holds all that is true of its subject, so the latest one is enough.
const (
	kindTicket = record.KindPrivate + iota // a ladder.Ticket
	kindLetter                             // a letter of the outbox
)

const (
	// maxBurst is how many timers one marker lets fire. The rest wait for the next, so that in a
	// long run of due tickets an ack still wins, and queries are still answered.
	maxBurst = 1024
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
//  2. one commit with the raised ticket and its letter;
//  3. the due event and the notices, each lane on its own;
//  4. a commit that says how far each lane has got.
//
// After a crash before 2 the level fires again, and nobody has seen it. After 2 it never does, and
// its letter is sent until 4, in ways that store it once: see [courier].
type stage struct {
	journal *journal.Journal
	book    *ladder.Book
	outbox  *outbox
	// send starts a batch on its way, and must not block. Once all of it is stored, outbox.sent is called.
	send func(*batch)

	read journal.Cursor // past all that has been applied
	// Once mark is reached, every command accepted before horizon has been applied. Both are 0 between bursts.
	mark     journal.Mark
	horizon  delayq.Instant
	draining bool

	scratch record.Encoder
	decoder record.Decoder
}

func newStage(j *journal.Journal, book *ladder.Book, shards int, send func(*batch)) *stage {
	return &stage{journal: j, book: book, outbox: newOutbox(shards), send: send, read: j.Cursor()}
}

func (s *stage) Restore(seq uint64, _ time.Time, records record.Records) error {
	for _, r := range records.From(0) {
		var place *ladder.Place
		switch d := s.decoder.Reset(r.Body()); r.Kind() {
		case kindTicket:
			t, err := s.book.Restore(d)
			if err != nil {
				return err
			}
			place = &t.Stored
		case kindLetter:
			l, err := s.outbox.restore(d)
			if err != nil {
				return err
			}
			place = &l.stored
		default:
			return fmt.Errorf("%w: a record of kind %d among the tickets", record.ErrCorrupt, r.Kind())
		}
		s.move(place, ladder.Place{Seq: seq, Size: len(r)})
	}
	return nil
}

func (s *stage) Start(time.Time) error {
	err := s.outbox.resume(s.journal.State())
	s.releaseSent()
	return err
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
		s.outbox.dispatch(s.journal.Committed(), s.send)
	}
	next := s.book.Next()
	writing := s.journal.Written() == s.journal.Seq()
	if s.outbox.progressed && (writing || s.draining || next > at.Add(ridesAlong)) {
		s.journal.SetState(s.outbox.progress(&s.scratch))
		s.releaseSent()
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

func (s *stage) hasRoom() bool { return !s.journal.Backlogged() && !s.outbox.full() }

// store writes a change as one step.
func (s *stage) store(c ladder.Change) {
	switch {
	case c.Forgotten:
		s.move(&c.Ticket.Stored, ladder.Place{})
	case c.Outgoing != nil:
		l := s.outbox.number(c.Outgoing)
		s.write(c.Ticket, l)
		s.outbox.add(l)
	case c.Ticket != nil:
		s.write(c.Ticket, nil)
	}
}

// write puts the records of a ticket and a letter, either of which may be nil, into one commit.
func (s *stage) write(t *ladder.Ticket, l *letter) {
	e := &s.scratch
	e.Reset(e.Encoded())
	var ticketSize, letterSize int
	if t != nil {
		start := e.Begin(kindTicket)
		t.Encode(e)
		ticketSize = e.End(start)
	}
	if l != nil {
		start := e.Begin(kindLetter)
		l.encode(e)
		letterSize = e.End(start)
	}
	s.journal.Write(e.Len()).Raw(e.Encoded())
	if t != nil {
		s.move(&t.Stored, ladder.Place{Seq: s.journal.Seq(), Size: ticketSize})
	}
	if l != nil {
		s.move(&l.stored, ladder.Place{Seq: s.journal.Seq(), Size: letterSize})
	}
}

// move makes the record at a place garbage, and holds its successor. The zero Place is none.
func (s *stage) move(place *ladder.Place, to ladder.Place) {
	s.journal.Own.Release(place.Seq, place.Size)
	s.journal.Own.Hold(to.Seq, to.Size)
	*place = to
}

// releaseSent gives up the letters that the journal's state says were sent in full.
func (s *stage) releaseSent() {
	for _, l := range s.outbox.takeFinished() {
		s.move(&l.stored, ladder.Place{})
	}
}

func (s *stage) Relocate(_ time.Time, _ journal.Side, seq uint64, records record.Records) error {
	for _, r := range records.From(0) {
		switch d := s.decoder.Reset(r.Body()); r.Kind() {
		case kindTicket:
			if t := s.book.Lookup(d); t != nil && t.Stored.Seq == seq {
				s.write(t, nil)
			}
		case kindLetter:
			if l := s.outbox.lookup(d); l != nil && l.stored.Seq == seq {
				s.write(nil, l)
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
	return !s.outbox.busy()
}

// settled reports whether nothing is left to do at now.
func (s *stage) settled(now time.Time) bool {
	return s.book.Next() > delayq.Instant(now.UnixNano()) && s.outbox.empty() && s.journal.Written() == s.journal.Committed()
}
