package ladder

import (
	"math"
	"slices"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// MaxHistory is how many entries a ticket's history has. Beyond it the oldest goes.
const MaxHistory = 32

// entryKind is what an entry records: a command's action, or something else that happened to a ticket. Its numbers are
// stored.
type entryKind uint8

const (
	didOpen entryKind = iota
	didAck
	didPause
	didResume
	didResolve
	didUpdate
	didReach
	didTimeOut
	didReopen
	didTouch
	didMove
	didNothing
)

var kindNames = [didNothing]string{"open", "ack", "pause", "resume", "resolve", "update", "level", "timeout", "reopen", "touch", "move"}

func kindOfAction(action wire.Action) entryKind {
	return entryKind(slices.Index(kindNames[:], string(action)))
}

var orderWithinDate = func() (order [didNothing]int) {
	for i, action := range wire.Actions {
		order[kindOfAction(action)] = i
	}
	return order
}()

// refusal says why a command changed nothing. Its numbers are stored.
type refusal uint8

const (
	notRefused refusal = iota
	beforeOpening
	tooOld
	afterResolve
	otherOpening
	whilePaused
	keyInUse
)

var refusalNotes = [...]string{
	beforeOpening: "it is dated before the ticket opened",
	tooOld:        "it is dated before the oldest command that the ticket remembers",
	afterResolve:  "the ticket is resolved",
	otherOpening:  "its link is for an earlier opening",
	whilePaused:   "the ticket is paused",
	keyInUse:      "that policy has had another ticket with this key beside this one",
}

type historyEntry struct {
	at                  delayq.Instant // of the last, if it has repeats
	repeats             uint32
	kind                entryKind
	refusal             refusal
	level, toPolicy, by string
}

func (e historyEntry) sameAs(other historyEntry) bool {
	e.at, e.repeats = other.at, other.repeats
	return e == other
}

// addRepeats counts the repeats of two runs that have become one.
func addRepeats(a, b uint32) uint32 { return uint32(min(uint64(a)+uint64(b)+1, math.MaxInt32-1)) }

// appendHistory adds to a history. A run of equal entries becomes one, so that a chatty source does not push out the rest.
func appendHistory(history []historyEntry, e historyEntry) []historyEntry {
	if n := len(history) - 1; n >= 0 && history[n].sameAs(e) {
		e.repeats, history = addRepeats(history[n].repeats, e.repeats), history[:n]
	}
	return append(history[max(0, len(history)-(MaxHistory-1)):], e)
}

// inHistory is the entry as the history shows it. Its kind is didNothing if the history leaves it out.
func (e *entry) inHistory() historyEntry {
	h := historyEntry{at: e.at, repeats: e.repeats, kind: e.effect, refusal: e.refusal, level: e.level, by: e.by}
	if e.note || e.refusal != notRefused {
		h.kind = e.kind
	}
	if e.kind == didMove {
		h.toPolicy = e.policy
	}
	return h
}

func (e *entry) appendHistory(history []historyEntry) []historyEntry {
	if e.timedOutAt != 0 {
		history = insertTimeOut(history, e.timedOutAt)
	}
	if h := e.inHistory(); h.kind != didNothing {
		history = appendHistory(history, h)
	}
	return history
}

// insertTimeOut puts the end of an ack or pause before the levels that have fired since.
func insertTimeOut(history []historyEntry, at delayq.Instant) []historyEntry {
	i := len(history)
	for i > 0 && history[i-1].kind == didReach && history[i-1].at >= at {
		i--
	}
	history = slices.Insert(history, i, historyEntry{at: at, kind: didTimeOut})
	return history[max(0, len(history)-MaxHistory):]
}

// history lists what has happened to the ticket, oldest first.
func (t *ticketState) history() (events []wire.TicketEvent) {
	history := slices.Clone(t.past)
	for i := range t.entries {
		history = t.entries[i].appendHistory(history)
	}
	if until := t.status.until; until != 0 && until <= t.timeoutsAppliedTo {
		history = insertTimeOut(history, until)
	}
	for _, e := range history {
		v := wire.TicketEvent{At: record.TimeOf(e.at), Event: kindNames[e.kind], Level: e.level, ToPolicy: e.toPolicy, By: e.by}
		if e.refusal != notRefused {
			v.Event, v.Note = "ignored", v.Event+" changed nothing: "+refusalNotes[e.refusal]
		}
		if e.repeats > 0 {
			v.Count = int(e.repeats) + 1
		}
		events = append(events, v)
	}
	return events
}
