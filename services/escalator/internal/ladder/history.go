package ladder

import (
	"math"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// MaxHistory is how many entries a ticket keeps. Beyond it the oldest goes.
const MaxHistory = 32

// event says what an entry records. Its numbers are stored.
type event uint8

const (
	didOpen event = iota
	didAck
	didPause
	didResume
	didResolve
	didUpdate
	didReach
	didTimeOut
)

var eventNames = [...]string{"open", "ack", "pause", "resume", "resolve", "update", "level", "timeout"}

// refusal says why a command changed nothing. Its numbers are stored.
type refusal uint8

const (
	notRefused refusal = iota
	beforeOpening
	beforeLastChange
	afterResolve
	otherOpening
)

var refusalNotes = [...]string{
	beforeOpening:    " changed nothing: it is dated before the ticket opened",
	beforeLastChange: " changed nothing: it is stale, dated before the last change",
	afterResolve:     " changed nothing: the ticket is resolved",
	otherOpening:     " changed nothing: its link is for an earlier opening",
}

type entry struct {
	at      delayq.Instant
	level   level
	repeats uint32 // of the same entry, in a row
	event   event
	refusal refusal
}

// note adds to the history. A run of like entries becomes one, so that a chatty source or a
// repeating level does not push out the rest.
func (f *facts) note(e entry) {
	kept := f.history
	if n := len(kept) - 1; n >= 0 && kept[n].event == e.event && kept[n].refusal == e.refusal && kept[n].level == e.level {
		e.repeats = min(kept[n].repeats, math.MaxInt32-2) + 1
		kept = kept[:n]
	}
	kept = kept[max(0, len(kept)-(MaxHistory-1)):]
	f.history = append(append(make([]entry, 0, len(kept)+1), kept...), e)
}

func (e entry) view() wire.TicketEvent {
	v := wire.TicketEvent{At: timeOf(e.at), Event: eventNames[e.event], Level: rungOf(e.level).name}
	if e.refusal != notRefused {
		v.Event, v.Note = "ignored", v.Event+refusalNotes[e.refusal]
	}
	if e.repeats > 0 {
		v.Count = int(e.repeats) + 1
	}
	return v
}

func encodeHistory(enc *record.Encoder, history []entry) {
	enc.Count(len(history))
	for _, e := range history {
		enc.Int(int64(e.at))
		encodeLevel(enc, e.level)
		enc.Uint(uint64(e.repeats))
		enc.Uint(uint64(e.event))
		enc.Uint(uint64(e.refusal))
	}
}

func decodeHistory(d *record.Decoder) []entry {
	history := make([]entry, enum(d, MaxHistory+1))
	for i := range history {
		history[i] = entry{at: delayq.Instant(d.Int()), level: decodeLevel(d), repeats: uint32(d.Uint()),
			event: event(enum(d, len(eventNames))), refusal: refusal(enum(d, len(refusalNotes)))}
	}
	return history
}
