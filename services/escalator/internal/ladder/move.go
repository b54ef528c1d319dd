package ladder

import "slices"

// takeNames makes each policy to which the ticket has been moved lead to it.
//
// Commands that name such a policy may have arrived before the move did. They made a ticket of their own, which
// now becomes part of this one. But a ticket that was opened there before the move's date is another piece of work:
// if it is unresolved the move is refused, and otherwise it is replaced.
func (s *Set) takeNames(t *ticketState, change *Change) {
	for {
		i := slices.IndexFunc(t.entries, func(e entry) bool { return !e.note && e.effect == didMove && !t.hasName(e.policy) })
		if i < 0 {
			return
		}
		move := &t.entries[i]
		holder := s.find(move.policy, t.key)
		if holder == nil {
			t.aliases = append(t.aliases, move.policy)
			continue
		}
		if holder.state != resolved && s.load(holder).openedBefore(move.date) {
			move.blocked = true
		} else {
			s.absorb(t, s.remove(holder, change), *move, change)
		}
		t.replay(s.policy)
	}
}

// absorb adds another ticket's names and commands to t, whose status is then out of date.
func (s *Set) absorb(t, other *ticketState, move entry, change *Change) {
	t.aliases = append(t.aliases, other.names()...)
	t.seq, t.changeSeq = max(t.seq, other.seq), max(t.changeSeq, other.changeSeq)
	other.withdraw(true, change)

	replaced := other.openedBefore(move.date)
	for _, o := range other.outcomes() {
		if replaced && o.resolvedAt < move.date {
			s.archive.add(other.forReport(o), other.forgetAt.Add(ReportRetention-Retention), s.encode, change)
		}
	}
	for _, e := range other.entries {
		if e.note || replaced && e.date < move.date || t.has(&e) {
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
