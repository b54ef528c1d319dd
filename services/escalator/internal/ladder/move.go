package ladder

import (
	"slices"

	"github.com/sluice/sluice/pkg/delayq"
)

// takeNames makes each policy to which the ticket has been moved lead to it.
//
// That policy may have a ticket with this key already, which then becomes part of this one: its commands overtook
// the move, or it had ended before this opening began. If the two were unresolved side by side, they are different
// pieces of work, and the move is refused. An earlier move that arrives later can still join them.
func (s *Set) takeNames(t *ticketState, change *Change) {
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
			s.absorb(t, s.remove(holder, change), openedAt, change)
		}
		t.replay(s.policy)
	}
}

// absorb adds another ticket's names and commands to t, whose status is then out of date. openedAt is the start
// of t's opening in which the two meet.
func (s *Set) absorb(t, other *ticketState, openedAt delayq.Instant, change *Change) {
	t.aliases = append(t.aliases, other.names()...)
	t.seq, t.changeSeq = max(t.seq, other.seq), max(t.changeSeq, other.changeSeq)
	other.withdraw(true, change)

	// Once either has forgotten commands, the other's earlier openings cannot be played again, and only their outcomes stay.
	var from delayq.Instant
	if t.remembersFrom != 0 || other.remembersFrom != 0 {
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
		// By its date, even if it had none: it does not follow all that t has had.
		byDate := e
		byDate.dated = true
		index, _ := t.place(&byDate)
		t.entries = slices.Insert(t.entries, index, e)
	}
	for i := range t.entries {
		t.entries[i].blocked = t.entries[i].blocked && !t.hasName(t.entries[i].policy)
	}
	t.oldLabels = append(t.oldLabels, other.oldLabels...)
	t.offerTexts(other.summary, other.data)
}
