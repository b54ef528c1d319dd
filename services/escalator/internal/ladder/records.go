package ladder

import (
	"fmt"
	"unsafe"

	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/record"
)

// The kinds of record in the tickets log, after [format1.KindTicket].
const (
	// KindOutgoing is an entry of the outbox, whose body is an [Outgoing].
	KindOutgoing = record.KindPrivate + 1 + iota
	// A kindTicket holds all that is true of a ticket, and replaces any that shares a name with it.
	kindTicket
	// A kindForgotten ends a ticket whose outcomes were archived, so that recovery does not archive them again.
	// It is not kept: the log is cut only at its head, so it outlasts the ticket's own records.
	kindForgotten
	kindOutcome
)

// Record is something that a [Set] needs its owner to keep.
type Record struct {
	// Body never changes, though a [Change] may replace it.
	Body string
	// Seq and Size are the owner's: the commit that holds the latest copy, and its size there.
	Seq  uint64
	Size uint32
	Kind record.Kind
}

// Kept reports whether the record is needed once it has been written.
func (r *Record) Kept() bool { return r.Kind != kindForgotten }

// Bytes is the body, without copying it. It must not be changed.
func (r *Record) Bytes() []byte { return bytesOf(r.Body) }

// bytesOf views a record's body as the bytes that a decoder takes. They must not change.
func bytesOf(body string) []byte { return unsafe.Slice(unsafe.StringData(body), len(body)) }

// textOf is the inverse, for bytes of a pack, which never change.
func textOf(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// encode returns a record's body.
func (s *Set) encode(fields func(record.Codec)) string {
	s.encoder.Reset(s.encoder.Encoded())
	fields(record.Writing(&s.encoder))
	return string(s.encoder.Encoded())
}

// load returns a ticket's state. Its record was checked when it was made or restored.
func (s *Set) load(t *ticket) *ticketState {
	state := new(ticketState)
	state.fields(record.Reading(s.decoder.Reset(bytesOf(t.Body))))
	return state
}

// loadReusing is [Set.load] for the one ticket that a step works on, or with nil for a new one. It reuses the memory of the last.
func (s *Set) loadReusing(t *ticket) *ticketState {
	s.working = ticketState{timeline: timeline{entries: s.working.entries[:0]}}
	if t != nil {
		s.working.fields(record.Reading(s.decoder.Reset(bytesOf(t.Body))))
	}
	return &s.working
}

// Restore takes in a record during recovery. The owner notes where the change's Written lie, in place of writing them.
// After the last record it calls [Set.Resume].
func (s *Set) Restore(r record.Record) (change Change, _ error) {
	body := string(r.Body())
	d := s.decoder.Reset(bytesOf(body))
	switch r.Kind() {
	case kindTicket:
		state := s.loadReusing(nil)
		state.fields(record.Reading(d))
		if d.Err() == nil && !state.hasName(state.currentPolicy()) {
			d.Fail(fmt.Errorf("a ticket under %q, which is not one of its names", state.currentPolicy()))
		}
		if d.Err() != nil {
			return change, d.Err()
		}
		s.replace(state, body, &change)
	case format1.KindTicket:
		old, err := format1.DecodeTicket(d)
		if err != nil {
			return change, err
		}
		state := upgradeTicket(&old, s.policy(old.Policy))
		s.replace(state, s.encode(state.fields), &change)
	case kindForgotten:
		if t := s.directory.find(d.Text(), d.Text()); t != nil {
			s.remove(t, &change)
		}
	case kindOutcome:
		return change, s.archive.restore(d, body, &change)
	default:
		return change, fmt.Errorf("%w: a record of kind %d among the tickets", record.ErrCorrupt, r.Kind())
	}
	return change, nil
}

func (s *Set) replace(state *ticketState, body string, change *Change) {
	for _, name := range state.names() {
		if old := s.directory.find(name, state.key); old != nil {
			s.remove(old, change)
		}
	}
	s.index(new(ticket), state, body, change)
}

// Resume ends recovery. Its change only releases records.
func (s *Set) Resume() (change Change) {
	s.archive.resume(&change)
	return change
}

// Lookup returns the current record of the ticket or outcome that r is a copy of, or nil if that is gone.
func (s *Set) Lookup(r record.Record) *Record {
	switch d := s.decoder.Reset(r.Body()); r.Kind() {
	case kindTicket, format1.KindTicket:
		if t := s.directory.find(d.Text(), d.Text()); t != nil {
			return &t.Record
		}
	case kindOutcome:
		return s.archive.lookup(d.Uint())
	}
	return nil
}
