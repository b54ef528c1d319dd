package ladder

import (
	"slices"

	"github.com/sluice/sluice/internal/record"
)

// notifyAgain makes each recipient's latest notice once more, for an alert that has come back. It has its first id, so the
// dispatcher sends it only if it was withdrawn. Otherwise a page that had not left by the resolve would never be sent.
func (s *Set) notifyAgain(t *ticketState, p *policy, change *Change) {
	reached := p.levels[:p.above(t.level)]
	if len(reached) == 0 || len(t.notified.list) == 0 {
		return
	}
	// It is dated as the last event was, so that the same people are on call, and their later steps keep their times.
	out := new(t.outgoing(t.identity().tag(), t.firedAt))
	out.Again, out.Event.DueAt, out.Event.Breach = true, record.TimeOf(t.firedAt), reached[len(reached)-1].breach
	w := s.beginNotices(t.link, &out.Event, nil)
	for i := range slices.Backward(reached) {
		w.writeLevel(&reached[i])
	}
	for _, r := range t.notified.list[:min(len(t.notified.list), maxNotices)] {
		ids := out.NoticeIDs(r)
		if len(ids) == 0 {
			continue
		}
		n := Notice{Route: r.Route, To: r.To} // for one whom the levels no longer name
		if i := slices.IndexFunc(w.notices, func(n Notice) bool { return n.Route == r.Route && n.To == r.To && n.Fault == "" }); i >= 0 {
			n = w.notices[i]
		}
		n.ID = ids[len(ids)-1]
		out.Notices = append(out.Notices, n)
		t.notified.markPending(&n)
	}
	change.Outgoing = append(change.Outgoing, out)
}
