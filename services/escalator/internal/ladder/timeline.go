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

// digested is a summary or data with its digest, so that a long one is hashed once.
type digested struct {
	text   string
	digest digest
}

func withDigest(text string) digested { return digested{text, digestOf(text)} }

// entry is one thing on a timeline: a command, or else a note for the history.
type entry struct {
	kind entryKind
	// note is set for a level that fired, and for a command that was rejected. Neither affects the status.
	note bool
	// at is when it happened, and date is its place in the order. They differ only for an undated command that
	// arrived after one dated in the future: it goes after that one.
	at, date delayq.Instant
	dated    bool

	until delayq.Instant
	by    string
	// policy is the one that an open or touch names, or to which a move leads.
	policy        string
	summary, data digest
	blocked       bool // a move whose target policy has another ticket with this key

	level   string
	repeats uint32 // of the same note, in a row

	result
	emitted bool // it has been sent to on_change
}

// result is what a command did, when the status was last worked out.
type result struct {
	effect     entryKind
	refusal    refusal
	timedOutAt delayq.Instant // when an ack or pause ran out, between the command before and this one
	ended      outcome        // of the opening that this one replaced
	// policyBefore is not stored. It is known in the step in which a command first takes effect.
	policyBefore string
}

// compare orders two dated commands. It is 0 only for repeats of one command.
func (e *entry) compare(o *entry) int {
	return cmp.Or(cmp.Compare(e.date, o.date), cmp.Compare(orderWithinDate[e.kind], orderWithinDate[o.kind]),
		cmp.Compare(e.until, o.until), cmp.Compare(e.policy, o.policy), cmp.Compare(e.by, o.by),
		cmp.Compare(e.summary, o.summary), cmp.Compare(e.data, o.data))
}

// timeline is a ticket's commands in the order in which they count, and the status to which they lead.
type timeline struct {
	// base is the status after the commands that are no longer remembered, and past is their history.
	// They were all dated before retainedFrom.
	base         status
	past         []historyEntry
	retainedFrom delayq.Instant

	entries []entry
	status  status
}

// addResult is what [timeline.add] did with a command.
type addResult uint8

const (
	redundant addResult = iota // it is a repeat, or has no date and changes nothing
	rejected                   // it is too old, or for another opening, and the history has a note of it
	appended
	inserted
)

// add inserts a command in order, and brings the status up to date.
func (l *timeline) add(c entry, find policies) addResult {
	index, isLast := l.insertionIndex(&c)
	switch {
	case l.has(&c):
		return redundant
	case c.dated && c.date < l.retainedFrom && !l.resolvesBaseOpening(&c):
		l.addNote(entry{kind: c.kind, at: c.at, by: c.by, result: result{refusal: tooOld}})
		return rejected
	case !isLast:
		l.entries = slices.Insert(l.entries, index, c)
		l.replay(find)
		return inserted
	}
	next := l.status
	next.apply(&c, find)
	if !c.dated && c.effect == didNothing && c.refusal == notRefused {
		return redundant
	}
	l.entries, l.status = slices.Insert(l.entries, index, c), next
	return appended
}

// has reports whether a command is a repeat of a dated one.
func (l *timeline) has(c *entry) bool {
	return c.dated && slices.ContainsFunc(l.entries, func(e entry) bool { return e.dated && e.compare(c) == 0 })
}

// insertionIndex finds where a command belongs. An undated one goes last, whatever the replicas' clocks say, and its
// date is raised to match. A dated one goes after the undated ones of the same instant.
func (l *timeline) insertionIndex(c *entry) (index int, isLast bool) {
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

// resolvesBaseOpening reports whether a command resolves the opening that is unresolved in the base. Such a command
// counts however late it is, or the ticket would stay open for good.
func (l *timeline) resolvesBaseOpening(c *entry) bool {
	return c.kind == didResolve && l.base.state != resolved && c.date >= l.base.openedAt && c.date > l.base.resolvedAt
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

// addNote puts a note at the end. A run of equal notes becomes one, so that a repeating level does not push commands
// out.
func (l *timeline) addNote(e entry) {
	e.note, e.date = true, e.at
	if n := len(l.entries) - 1; n >= 0 && l.entries[n].note && l.entries[n].inHistory().sameAs(e.inHistory()) {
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
		l.past = oldest.appendHistory(l.past)
		if oldest.note {
			continue
		}
		if oldest.ended != (outcome{}) {
			final = append(final, oldest.ended)
		}
		l.base.apply(&oldest, find)
		l.retainedFrom, commands = max(l.retainedFrom, oldest.date+1), commands-1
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
	return &entry{result: result{effect: didNothing}}
}

func anyCommand(*entry) bool { return true }
