package ladder

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice/sluice/pkg/delayq"
)

// A ticket remembers its last MaxCommands commands, so that one which arrives late can take its place among them.
// With the levels that fired between them, its timeline has maxEntries at most.
const (
	MaxCommands = 32
	maxEntries  = 2 * MaxCommands
)

// digest stands for a summary or for data. It is 0 for none.
type digest uint64

func digestOf(text string) digest {
	if text == "" {
		return 0
	}
	return digest(xxhash.Sum64String(text) | 1)
}

// entry is one thing on a timeline: a command, or else a note for the history.
type entry struct {
	event event
	// note is set for a level that fired, and for a command that was turned away. Neither affects the status.
	note bool
	// at is when it happened, and date orders it. They differ for a command that had no date and came after
	// one that is dated ahead.
	at, date delayq.Instant
	dated    bool

	until delayq.Instant
	by    string
	// policy is the one that an open or touch names, or to which a move leads.
	policy        string
	summary, data digest
	blocked       bool // a move, which found another ticket in its way

	level   string
	repeats uint32 // of the same note, in a row

	result
	announced bool // on_change has been told of it
}

// result is what a command did, when the status was last worked out.
type result struct {
	effect     event
	refusal    refusal
	timedOutAt delayq.Instant // when an ack or pause ran out, between the command before and this one
	ended      outcome        // of the opening that this one replaced
	// policyBefore is not stored. It is known in the step in which a command first takes effect.
	policyBefore string
}

// compare orders two dated commands. It is 0 only for repeats of one command.
func (e *entry) compare(o *entry) int {
	return cmp.Or(cmp.Compare(e.date, o.date), cmp.Compare(orderWithinDate[e.event], orderWithinDate[o.event]),
		cmp.Compare(e.until, o.until), cmp.Compare(e.policy, o.policy), cmp.Compare(e.by, o.by),
		cmp.Compare(e.summary, o.summary), cmp.Compare(e.data, o.data))
}

// timeline is a ticket's commands in the order in which they count, and the status to which they lead.
type timeline struct {
	// base is the status after the commands that are no longer remembered, and past is their history.
	// They were all dated before remembersFrom.
	base          status
	past          []historyEntry
	remembersFrom delayq.Instant

	entries []entry
	status  status
}

// placement is what became of a command that was offered to a timeline.
type placement uint8

const (
	needless placement = iota // it is a repeat, or has no date and changes nothing
	noted                     // it is too old to be placed, and the history says so
	placedLast
	placedEarlier
)

// add gives a command its place, and brings the status up to date.
func (l *timeline) add(c entry, find policies) placement {
	index, isLast := l.place(&c)
	switch {
	case l.has(&c):
		return needless
	case c.dated && c.date < l.remembersFrom && !l.endsForgottenOpening(&c):
		l.addNote(entry{event: c.event, at: c.at, by: c.by, result: result{refusal: tooOld}})
		return noted
	case !isLast:
		l.entries = slices.Insert(l.entries, index, c)
		l.replay(find)
		return placedEarlier
	}
	next := l.status
	if next.apply(&c, find); !c.dated && c.effect == noEvent && c.refusal == notRefused {
		return needless
	}
	l.entries, l.status = slices.Insert(l.entries, index, c), next
	return placedLast
}

// has reports whether a command is a repeat of a dated one.
func (l *timeline) has(c *entry) bool {
	return c.dated && slices.ContainsFunc(l.entries, func(e entry) bool { return e.dated && e.compare(c) == 0 })
}

// place finds where a command belongs. One with no date follows all that has arrived, whatever the replicas'
// clocks say. A dated one follows those that had no date and happened at the same instant.
func (l *timeline) place(c *entry) (index int, isLast bool) {
	index, isLast = len(l.entries), true
	for i := len(l.entries) - 1; i >= 0; i-- {
		other := &l.entries[i]
		switch {
		case other.note:
			if c.dated && other.at > c.date {
				index = i
			}
			continue
		case !c.dated:
			c.date = max(c.date, other.date)
		case other.date > c.date || other.dated && other.compare(c) > 0:
			index, isLast = i, false
			continue
		}
		break
	}
	return index, isLast
}

// endsForgottenOpening reports whether a command is a resolve that must count however late it is, or the ticket
// would stay open for good.
func (l *timeline) endsForgottenOpening(c *entry) bool {
	return c.event == didResolve && l.base.state != resolved && c.date >= l.base.openedAt && c.date > l.base.resolvedAt
}

// replay works the status out again, from the base.
func (l *timeline) replay(find policies) {
	l.status = l.base
	for i := range l.entries {
		if e := &l.entries[i]; !e.note {
			l.status.apply(e, find)
		}
	}
}

// addNote puts a note at the end. A run of like notes becomes one, so that a repeating level pushes nothing out.
func (l *timeline) addNote(e entry) {
	e.note, e.date = true, e.at
	if n := len(l.entries) - 1; n >= 0 && l.entries[n].note && l.entries[n].inHistory().like(e.inHistory()) {
		e.repeats = addRepeats(l.entries[n].repeats, 0)
		l.entries = l.entries[:n]
	}
	l.entries = append(l.entries, e)
}

// trim moves the oldest entries into the base until the rest are within bounds, and returns the outcomes that
// can thus no longer change.
func (l *timeline) trim(find policies) (final []outcome) {
	commands := 0
	for i := range l.entries {
		if !l.entries[i].note {
			commands++
		}
	}
	for ; commands > MaxCommands || len(l.entries) > maxEntries; l.entries = l.entries[1:] {
		oldest := l.entries[0]
		if l.past = oldest.appendHistory(l.past); oldest.note {
			continue
		}
		if oldest.ended != (outcome{}) {
			final = append(final, oldest.ended)
		}
		l.base.apply(&oldest, find)
		l.remembersFrom, commands = max(l.remembersFrom, oldest.date+1), commands-1
	}
	return final
}

// earlierOutcomes returns how each remembered opening before the present one ended.
func (l *timeline) earlierOutcomes() (all []outcome) {
	for i := range l.entries {
		if ended := l.entries[i].ended; ended != (outcome{}) {
			all = append(all, ended)
		}
	}
	return all
}

// outcomes also has that of the present opening, if it has ended.
func (l *timeline) outcomes() []outcome {
	if l.status.resolved() {
		return append(l.earlierOutcomes(), l.status.outcome())
	}
	return l.earlierOutcomes()
}

// statusBefore is the status after the commands that are dated before a time, or else the base.
func (l *timeline) statusBefore(date delayq.Instant, find policies) status {
	s := l.base
	for _, e := range l.entries {
		if !e.note && e.date < date {
			s.apply(&e, find)
		}
	}
	return s
}

// latestTexts returns the last summary and the last data that any command gave.
func (l *timeline) latestTexts() (summary, data digest) {
	summary, data = l.base.summary, l.base.data
	for i := range l.entries {
		summary, data = cmp.Or(l.entries[i].summary, summary), cmp.Or(l.entries[i].data, data)
	}
	return summary, data
}

// lastCommand returns the last command that matches, or one that had no effect if there is none.
func (l *timeline) lastCommand(matches func(*entry) bool) *entry {
	for i := len(l.entries) - 1; i >= 0; i-- {
		if e := &l.entries[i]; !e.note && matches(e) {
			return e
		}
	}
	return &entry{result: result{effect: noEvent}}
}

func anyCommand(*entry) bool { return true }
