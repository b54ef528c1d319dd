package ladder

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// Apply carries out a valid command that names one ticket. It reads no clock, so a command does the same however
// late it is applied, and it fires nothing: that is left to [Set.Step].
func (s *Set) Apply(c *wire.Command) (change Change) {
	accepted := cmp.Or(record.Instant(c.AcceptedAt), record.Instant(c.At))
	s.now = max(s.now, accepted)

	t := s.directory.lookUp(protocol.TicketRequest{Policy: c.Policy, Key: c.Key, Link: c.Link})
	if (t == nil || t.state == unopened) && !c.Action.Opens() && (c.At.IsZero() || s.unopenedBytes >= s.options.MaxUnopenedBytes) {
		return Change{Dropped: true}
	}
	state := s.loadReusing(t)
	if t == nil {
		t, state.firstPolicy, state.key = new(ticket), c.Policy, c.Key
	}
	if state.source.Covers(c.Source) {
		return change
	} else if c.Source.Seq != 0 {
		state.source = c.Source
	}

	e, before := entryOf(c, accepted), state.current(s.policy(state.status.policy))
	added := rejected
	if c.Opening != 0 && c.Opening != state.opening {
		state.addNote(entry{kind: e.kind, at: e.at, result: result{refusal: otherOpening}})
	} else {
		added = state.add(e, s.policy)
	}
	switch added {
	case redundant:
		return change
	case appended, inserted:
		if c.Action.Opens() {
			state.updateTexts(digested{c.Summary, e.summary}, digested{textOf(c.Data), e.data})
		}
		s.addAliases(state, &change)
		s.applyTransition(t, state, transition{before, added == appended, accepted, c.Quiet}, &change)
	default:
	}
	s.save(t, state, &change)
	return change
}

func entryOf(c *wire.Command, accepted delayq.Instant) entry {
	at := cmp.Or(record.Instant(c.At), accepted)
	e := entry{kind: kindOfAction(c.Action), at: at, date: at, dated: !c.At.IsZero(), until: record.Instant(c.Until), by: c.By, policy: c.ToPolicy}
	if c.Action.Opens() {
		e.policy, e.summary, e.data = c.Policy, digestOf(c.Summary), digestOf(textOf(c.Data))
	}
	return e
}

// transition describes the command that has just changed a status.
type transition struct {
	before   status
	inOrder  bool // it went to the end of the timeline
	accepted delayq.Instant
	quiet    bool
}

func reopened(c *entry) bool { return c.effect == didReopen }

// applyTransition brings the ticket's progress and notices in line with its new status.
//
// Progress is reset only if the opening, or the count of levels, now starts later than before. If a late command makes
// it start earlier, it is still the same opening, and its fired levels and ack links stay valid.
func (s *Set) applyTransition(t *ticket, state *ticketState, tr transition, change *Change) {
	if !state.status.opened() {
		state.forgetAt = tr.accepted.Add(UnopenedRetention)
		return
	}
	p := s.policy(state.status.policy)
	before, after := &tr.before, state.current(p)
	// Dates alone cannot tell apart what happens at one instant.
	justDid := func(e entryKind) bool { return tr.inOrder && state.lastCommand(anyCommand).effect == e }
	switch {
	case !before.opened() || after.openedAt > before.openedAt || justDid(didOpen):
		state.withdraw(true, change)
		s.directory.dropLink(t, state)
		state.opening = max(state.opening+1, uint64(time.Duration(tr.accepted).Milliseconds()))
		state.progress, state.notified, state.quietUntil = progress{}, recipients{}, 0
	case after.state != resolved && (after.levelsFrom > before.levelsFrom || justDid(didTouch)) || after.policy != before.policy:
		state.withdraw(false, change)
		state.progress = progress{}
	case before.resolved() && after.state == open && p != nil && !tr.quiet && state.lastCommand(reopened).kind == didOpen:
		s.notifyAgain(state, p, change)
	}
	if tr.quiet && (after.openedAt != before.openedAt || justDid(didOpen)) {
		state.quietUntil = tr.accepted
	}
	if after.state != before.state && after.state != open {
		s.stopNotifying(state, p, &after, tr.accepted, change)
	}
	if after.state != resolved {
		state.forgetAt = 0
	} else if !before.resolved() || after.resolvedAt != before.resolvedAt {
		state.forgetAt = tr.accepted.Add(Retention)
	}
	s.emitChanges(state, tr.accepted, change)
}
