package ladder

import (
	"slices"

	"github.com/sluice/sluice/pkg/delayq"
)

// addAliases makes the ticket findable under each policy to which it has been moved.
//
// That policy may already have a ticket with this key. If that one was unresolved while this one was too, they are
// different pieces of work, and the move is refused. Otherwise it is merged into this one: either its commands arrived
// before the move did, or it had been resolved before this opening began. A move with an earlier date can still merge
// the two later.
func (s *Set) addAliases(t *ticketState, change *Change) {
	for {
		i := slices.IndexFunc(t.entries, func(e entry) bool { return !e.note && e.effect == didMove && !t.hasName(e.policy) })
		if i < 0 {
			return
		}
		move := &t.entries[i]
		holder := s.directory.find(move.policy, t.key)
		if holder == nil {
			t.aliases = append(t.aliases, move.policy)
			continue
		}
		openedAt := t.statusBefore(move.date+1, s.policy).openedAt
		if other := s.load(holder).statusBefore(move.date, s.policy); other.opened() && (other.state != resolved || other.resolvedAt >= openedAt) {
			move.blocked = true
		} else {
			s.mergeTicket(t, s.remove(holder, change), openedAt, change)
		}
		t.replay(s.policy)
	}
}

// mergeTicket adds another ticket's names and commands to t, whose status is then out of date. openedAt is the start
// of t's opening in which the two meet.
func (s *Set) mergeTicket(t, other *ticketState, openedAt delayq.Instant, change *Change) {
	t.aliases = append(t.aliases, other.names()...)
	t.seq, t.changeSeq = max(t.seq, other.seq), max(t.changeSeq, other.changeSeq)
	other.withdraw(true, change)

	// If either timeline has been trimmed, the other ticket's earlier openings cannot be replayed, so only their outcomes are kept.
	var from delayq.Instant
	if t.retainedFrom != 0 || other.retainedFrom != 0 {
		from = openedAt
	}
	for _, o := range other.outcomes() {
		if o.resolvedAt < from {
			s.archive.add(other.forReport(o), s.now.Add(ReportRetention), s.encode, change)
		}
	}
	for _, e := range other.entries {
		if e.note || e.date < from || t.has(&e) {
			continue
		}
		// An undated command is placed by when it was accepted too, rather than after all of t's.
		byDate := e
		byDate.dated = true
		index, _ := t.insertionIndex(&byDate)
		t.entries = slices.Insert(t.entries, index, e)
	}
	for i := range t.entries {
		t.entries[i].blocked = t.entries[i].blocked && !t.hasName(t.entries[i].policy)
	}
	t.oldLabels = append(t.oldLabels, other.oldLabels...)
	t.updateTexts(withDigest(other.summary), withDigest(other.data))
}
