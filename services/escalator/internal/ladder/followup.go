package ladder

import (
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// Once a ticket's recipients take maxRecipientBytes, at recipientOverhead each beyond their text, it remembers no more.
	maxRecipientBytes = 64 << 10
	recipientOverhead = 96
	// keptNotices is how many of a recipient's notices are remembered: the first ones, and the latest.
	keptNotices = 4
	// breachSuffix ends the tag of a breach level's notices, which an ack that mutes does not withdraw.
	breachSuffix = "-breach"
)

// Recipient is an address to which notices were sent.
type Recipient struct {
	Route, To string
	// Notices has the ends of some of their ids, if the policy follows up or has reopen_within. See [Outgoing.NoticeIDs].
	Notices []string
	// Earlier says that it has had no new notice since the ticket was last resolved, so that it gets no follow-up.
	Earlier bool
}

func (r *Recipient) fields(c record.Codec) {
	c.Text(&r.Route)
	c.Text(&r.To)
	record.List(c, &r.Notices, textField)
	c.OptionalBool(1, &r.Earlier)
	c.End()
}

// recipients is who has been sent notices in this opening.
type recipients struct {
	list []Recipient
	// pending says that ordinary notices have been sent since the last withdrawal, and so may still be queued.
	// breachPending says the same of breach notices.
	pending, breachPending bool
}

// add remembers the recipients of a due event's notices. If ids is set it also keeps the notices' ids, which a
// follow-up needs.
func (rs *recipients) add(out *Outgoing, ids bool) {
	size := 0
	for _, r := range rs.list {
		size += recipientOverhead + len(r.Route) + len(r.To)
	}
	for i, n := range out.Notices {
		if n.Fault != "" {
			continue
		}
		rs.markPending(&n)
		at := slices.IndexFunc(rs.list, func(r Recipient) bool { return r.Route == n.Route && r.To == n.To })
		if at < 0 && size < maxRecipientBytes {
			at, rs.list = len(rs.list), append(rs.list, Recipient{Route: n.Route, To: n.To})
			size += recipientOverhead + len(n.Route) + len(n.To)
		}
		if at < 0 {
			continue
		}
		r := &rs.list[at]
		if r.Earlier {
			r.Earlier, r.Notices = false, nil
		}
		if ids {
			r.Notices = append(r.Notices[:min(len(r.Notices), keptNotices-1)], out.noticeID(i)[len(out.Tag)-len(tagPrefix):])
		}
	}
}

func (rs *recipients) markPending(n *Notice) {
	rs.pending, rs.breachPending = rs.pending || !n.Breach, rs.breachPending || n.Breach
}

// current returns a copy of those that are not Earlier.
func (rs *recipients) current() []Recipient {
	return slices.DeleteFunc(slices.Clone(rs.list), func(r Recipient) bool { return r.Earlier })
}

// resolve forgets the recipients, unless the ticket may come back and need them.
func (rs *recipients) resolve(mayReturn bool) {
	if !mayReturn {
		*rs = recipients{}
	}
	for i := range rs.list {
		rs.list[i].Earlier = true
	}
}

func (rs *recipients) routes() (routes []string) {
	for _, r := range rs.list {
		routes = append(routes, r.Route)
	}
	slices.Sort(routes)
	return slices.Compact(routes)
}

// withdraw cancels the notices that are still queued. A breach level's are cancelled only if breach is set.
func (t *ticketState) withdraw(breach bool, change *Change) {
	if breach && t.notified.breachPending {
		change.Outgoing = append(change.Outgoing, &Outgoing{Tag: t.identity().tag() + breachSuffix, Withdraw: t.notified.routes()})
		t.notified.breachPending = false
	}
	if t.notified.pending {
		change.Outgoing = append(change.Outgoing, &Outgoing{Tag: t.identity().tag(), Withdraw: t.notified.routes()})
		t.notified.pending = false
	}
}

// stopNotifying says what to send when a ticket has been acked, paused or resolved.
func (s *Set) stopNotifying(t *ticketState, p *policy, current *status, now delayq.Instant, change *Change) {
	var followUps []Recipient
	if p != nil && p.FollowUp && current.state != paused {
		followUps = t.notified.current()
	}
	followUp := len(followUps) > 0
	// A follow-up waits for a withdrawal of its own, as only after that is it certain who was notified.
	t.notified.pending = t.notified.pending && !followUp
	t.withdraw(!current.muted, change)
	if followUp {
		out := new(t.outgoing(t.identity().tag(), now))
		out.Withdraw, out.FollowUps = t.notified.routes(), followUps
		e := &out.Event
		e.FollowUp, e.DueAt = wire.TicketStates[current.state], e.At
		e.ID += "-" + string(e.FollowUp) + "-" + strconv.FormatInt(int64(now), 36)
		label := string(e.FollowUp)
		if e.By = t.lastCommand(func(c *entry) bool { return c.effect == didAck || c.effect == didResolve }).by; e.By != "" {
			label += " by " + e.By
		}
		e.Text = headline(e, label)
		change.Outgoing = append(change.Outgoing, out)
	}
	if current.state == resolved {
		t.notified.resolve(p != nil && p.ReopenWithin > 0)
	}
}

// NoticeIDs returns the ids of the notices that a recipient was sent. If there are none, they are not known.
func (o *Outgoing) NoticeIDs(r Recipient) (ids []string) {
	for _, end := range r.Notices {
		ids = append(ids, o.Tag[len(tagPrefix):]+end)
	}
	return ids
}

// FollowUp returns the follow-up notices for those of FollowUps who were notified.
func (o *Outgoing) FollowUp(notified []bool) *Outgoing {
	out := &Outgoing{Event: o.Event, Tag: o.Tag}
	for i, r := range o.FollowUps {
		if notified[i] {
			out.Notices = append(out.Notices, Notice{Route: r.Route, To: r.To})
		}
	}
	return out
}
