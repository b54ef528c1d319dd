package ladder

import (
	"unique"

	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
)

// upgradeTicket converts a ticket of format 1. That kept no commands, so the result rejects any dated before its last
// change.
func upgradeTicket(old *format1.Ticket, p *policy) *ticketState {
	t := &ticketState{
		firstPolicy: old.Policy, key: old.Key, summary: old.Summary, data: old.Data, opening: old.Opening, seq: old.Seq,
		quietUntil: delayq.Instant(old.QuietTo), progress: progress{firedElapsed: old.Mark}, notified: recipients{pending: old.Unwithdrawn},
	}
	if old.Level.Name != "" {
		t.level = unique.Make(levelInfo{old.Level.Name, old.Level.After, old.Level.Priority})
	}
	for _, r := range old.Told {
		t.notified.list = append(t.notified.list, Recipient{Route: r.Route, To: r.To})
	}
	t.retainedFrom = delayq.Instant(old.ChangedAt)
	var runningSince delayq.Instant
	for _, e := range old.History {
		h := historyEntry{at: delayq.Instant(e.At), repeats: e.Repeats, kind: entryKind(e.Event), refusal: refusal(e.Refusal), level: e.Level.Name}
		t.past = append(t.past, h)
		switch {
		case h.refusal != notRefused:
		case h.kind == didOpen, h.kind == didResume, h.kind == didTimeOut:
			runningSince = h.at
		case h.kind == didAck, h.kind == didPause:
			runningSince = 0
		}
	}
	s := status{
		policy: old.Policy, state: state(old.State), openedAt: delayq.Instant(old.OpenedAt), levelsFrom: delayq.Instant(old.OpenedAt),
		spent: old.Spent, since: delayq.Instant(old.Since), until: delayq.Instant(old.Until), summary: digestOf(old.Summary), data: digestOf(old.Data),
	}
	if s.state == resolved {
		t.forgetAt, s.resolvedAt, s.until = s.until, s.since, 0
		// A resolve did not count the clock's last run, but the history says when that began.
		if runningSince != 0 {
			s.spent += p.openingHours().Between(record.TimeOf(runningSince), record.TimeOf(s.resolvedAt))
		}
		s.breached = p.breachedBy(s.spent)
		t.retainedFrom++ // a resolve is the last of its date, so a repeat of an open of that date must not undo it
	}
	t.base, t.status = s, s
	return t
}

func upgradeOutgoing(old format1.Outgoing) *Outgoing {
	o := &Outgoing{Event: old.Event, Tag: old.Tag, LateFrom: old.Owed, Withdraw: old.Withdraw, OnDue: old.OnDue}
	for _, n := range old.Notices {
		o.Notices = append(o.Notices, Notice{Route: n.Route, To: n.To, Text: n.Text, Fault: n.Fault})
	}
	return o
}
