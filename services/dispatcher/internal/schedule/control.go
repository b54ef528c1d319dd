package schedule

import (
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/ledger"
)

// Control carries out an operator's order, or a withdrawal.
func (s *Schedule) Control(now delayq.Instant, c *record.Control) wire.ControlResult {
	result := wire.ControlResult{Known: true}
	r := s.route(c.Route)
	s.wake(r)
	switch c.Action {
	case record.ControlPause, record.ControlResume:
		s.ledger.SetPaused(s.ledger.Route(r.name), c.Action == record.ControlPause)
		if c.Action == record.ControlPause {
			s.revoke(now, r, nil)
		}
	case record.ControlCancel:
		chosen := s.choose(r, c, ledger.Waiting)
		s.cancel(now, r, chosen)
		for _, m := range chosen {
			if m.State == ledger.Waiting {
				result.Underway++
			}
		}
		result.Affected = len(chosen) - result.Underway
	case record.ControlReplay:
		for _, m := range s.choose(r, c, ledger.Dead) {
			s.ledger.Replay(now, m)
			s.add(now, r, m)
			result.Affected++
		}
	case record.ControlDrop:
		for _, m := range s.choose(r, c, ledger.Dead) {
			s.ledger.End(now, unit(m), ledger.Dropped, m.Details().Attempts)
			result.Affected++
		}
	}
	return result
}

// choose returns, once each, the messages in a state that a control selects.
func (s *Schedule) choose(r *route, c *record.Control, state ledger.State) (chosen []*ledger.Message) {
	switch book := s.book(r); {
	case c.All:
		return s.ledger.In(book, state)
	case c.Tag != "":
		return book.Tagged(c.Tag, state)
	}
	seen := map[*ledger.Message]bool{}
	for _, ref := range c.Refs {
		if m := s.ledger.Find(ledger.KeyOf(r.name, ref.To, ref.ID)); m != nil && m.State == state && !seen[m] {
			chosen, seen[m] = append(chosen, m), true
		}
	}
	return chosen
}

// cancel ends messages at once where it can. The others are marked, and end when their request does.
func (s *Schedule) cancel(now delayq.Instant, r *route, chosen []*ledger.Message) {
	for _, m := range chosen {
		if m.Bundle == nil && place(m.Place) != sending {
			s.end(now, r, unit(m), ledger.Cancelled, m.Details().Attempts)
		} else {
			s.ledger.Unwant(m)
		}
	}
	for _, m := range chosen {
		if m.State == ledger.Waiting {
			s.review(now, r, unit(m))
		}
	}
}
