package ladder

import (
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// ChangeNotice tells an on_change route of one command. Its [Outgoing]'s event has the ticket's names and texts.
type ChangeNotice struct {
	Route          string
	Seq            uint64
	Action         wire.Action
	At             time.Time
	By, FromPolicy string

	State    wire.TicketState
	Until    time.Time
	Elapsed  time.Duration
	Breached bool
}

func (n *ChangeNotice) fields(c record.Codec) {
	c.Text(&n.Route)
	record.Number(c, &n.Seq)
	c.Text((*string)(&n.Action))
	c.Time(&n.At)
	c.Text((*string)(&n.State))
	c.OptionalText(1, &n.By)
	c.OptionalText(2, &n.FromPolicy)
	c.OptionalTime(3, &n.Until)
	record.OptionalNumber(c, 4, &n.Elapsed)
	c.OptionalBool(5, &n.Breached)
	c.End()
}

// emitChanges sends to on_change each command that has taken effect for the first time. A late open can make several
// take effect at once.
func (s *Set) emitChanges(t *ticketState, now delayq.Instant, change *Change) {
	var notices []ChangeNotice
	for i := range t.entries {
		e := &t.entries[i]
		if e.note || e.emitted || e.effect == didNothing || e.effect == didUpdate || e.effect == didTouch {
			continue
		}
		e.emitted = true
		routes := s.changeRoutes(e)
		if routes == [2]string{} {
			continue
		}
		n := ChangeNotice{Seq: t.changeSeq + 1, Action: wire.Action(kindNames[e.effect]), At: record.TimeOf(e.at), By: e.by}
		if e.effect == didMove {
			n.FromPolicy = e.policyBefore
		}
		for _, n.Route = range routes {
			if n.Route != "" {
				notices, t.changeSeq = append(notices, n), n.Seq
			}
		}
	}
	if notices == nil {
		return
	}
	v, p := s.listView(t, now), s.policy(t.status.policy)
	for i := range notices {
		n := &notices[i]
		n.State, n.Until, n.Elapsed, n.Breached = v.State, v.Until, new(t.current(p)).elapsedAt(p, now), v.Breached
	}
	out := new(t.outgoing(t.identity().tag(), now))
	out.Event.ID, out.Changes = "", notices
	change.Outgoing = append(change.Outgoing, out)
}

// changeRoutes returns the on_change routes that are told of a command, with "" for none. A move goes to those of both its policies.
func (s *Set) changeRoutes(e *entry) [2]string {
	if e.effect == didOpen {
		return [2]string{s.onChange(e.policy)}
	}
	routes := [2]string{s.onChange(e.policyBefore)}
	if e.effect == didMove && s.onChange(e.policy) != routes[0] {
		routes[1] = s.onChange(e.policy)
	}
	return routes
}

func (s *Set) onChange(policy string) string {
	if p := s.policy(policy); p != nil {
		return p.OnChange
	}
	return ""
}

func (o *Outgoing) changeEvent(n *ChangeNotice) *wire.ChangeEvent {
	e := &o.Event
	return &wire.ChangeEvent{
		ID: o.Tag[len(tagPrefix):] + "-change-" + strconv.FormatUint(n.Seq, 10), Seq: n.Seq, Action: n.Action, At: n.At, By: n.By, FromPolicy: n.FromPolicy,
		Policy: e.Policy, Key: e.Key, State: n.State, OpenedAt: e.OpenedAt, Until: n.Until, ElapsedSeconds: seconds(n.Elapsed), Breached: n.Breached,
		Summary: e.Summary, Data: e.Data,
	}
}
