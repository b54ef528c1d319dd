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
	// Notices has the ends of some of their ids, if the policy follows up. See [Outgoing.NoticeIDs].
	Notices []string
}

func (r *Recipient) fields(c record.Codec) {
	c.Text(&r.Route)
	c.Text(&r.To)
	record.List(c, &r.Notices, textField)
	c.End()
}

// recipients is who has been sent notices in this opening.
type recipients struct {
	list []Recipient
	// mayWait and breachMayWait say that notices with each of the two tags were sent since it was last withdrawn.
	mayWait, breachMayWait bool
}

// add remembers the recipients of an event's notices, and with ids what a follow-up needs too.
func (rs *recipients) add(out *Outgoing, ids bool) {
	size := 0
	for _, r := range rs.list {
		size += recipientOverhead + len(r.Route) + len(r.To)
	}
	for i, n := range out.Notices {
		if n.Fault != "" {
			continue
		}
		rs.mayWait, rs.breachMayWait = rs.mayWait || !n.Breach, rs.breachMayWait || n.Breach
		at := slices.IndexFunc(rs.list, func(r Recipient) bool { return r.Route == n.Route && r.To == n.To })
		if at < 0 && size < maxRecipientBytes {
			at, rs.list = len(rs.list), append(rs.list, Recipient{Route: n.Route, To: n.To})
			size += recipientOverhead + len(n.Route) + len(n.To)
		}
		if at >= 0 && ids {
			r := &rs.list[at]
			r.Notices = append(r.Notices[:min(len(r.Notices), keptNotices-1)], out.noticeID(i)[len(out.Tag)-len(tagPrefix):])
		}
	}
}

func (rs *recipients) routes() (routes []string) {
	for _, r := range rs.list {
		routes = append(routes, r.Route)
	}
	slices.Sort(routes)
	return slices.Compact(routes)
}

// withdraw takes back the notices that have not left: with breach all, and otherwise all but a breach level's.
func (t *ticketState) withdraw(breach bool, change *Change) {
	if breach && t.told.breachMayWait {
		change.Outgoing = append(change.Outgoing, &Outgoing{Tag: t.identity().tag() + breachSuffix, Withdraw: t.told.routes()})
		t.told.breachMayWait = false
	}
	if t.told.mayWait {
		change.Outgoing = append(change.Outgoing, &Outgoing{Tag: t.identity().tag(), Withdraw: t.told.routes()})
		t.told.mayWait = false
	}
}

// stopNotifying says what to send when a ticket has been acked, paused or resolved.
func (s *Set) stopNotifying(t *ticketState, p *policy, current *status, now delayq.Instant, change *Change) {
	followUp := p != nil && p.FollowUp && current.state != paused && len(t.told.list) > 0
	// A follow-up waits for a withdrawal of its own, as only then is it certain who was told.
	t.told.mayWait = t.told.mayWait && !followUp
	t.withdraw(!current.muted, change)
	if followUp {
		out := new(t.outgoing(t.identity().tag(), now))
		out.Withdraw, out.FollowUps = t.told.routes(), t.told.list
		e := &out.Event
		e.FollowUp, e.DueAt = wire.TicketStates[current.state], e.At
		e.ID += "-" + string(e.FollowUp) + "-" + strconv.FormatInt(int64(now), 36)
		news := string(e.FollowUp)
		if e.By = t.lastCommand(func(c *entry) bool { return c.effect == didAck || c.effect == didResolve }).by; e.By != "" {
			news += " by " + e.By
		}
		e.Text = headline(e, news)
		change.Outgoing = append(change.Outgoing, out)
	}
	if current.state == resolved {
		t.told = recipients{}
	}
}

// NoticeIDs returns the ids of the notices that one of FollowUps was sent. If there are none, they are not known.
func (o *Outgoing) NoticeIDs(r Recipient) (ids []string) {
	for _, end := range r.Notices {
		ids = append(ids, o.Tag[len(tagPrefix):]+end)
	}
	return ids
}

// FollowUp returns the follow-up notices for those of FollowUps who were told.
func (o *Outgoing) FollowUp(told []bool) *Outgoing {
	out := &Outgoing{Event: o.Event, Tag: o.Tag}
	for i, r := range o.FollowUps {
		if told[i] {
			out.Notices = append(out.Notices, Notice{Route: r.Route, To: r.To})
		}
	}
	return out
}
