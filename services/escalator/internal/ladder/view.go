package ladder

import (
	"encoding/json"
	"time"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// Ticket returns one ticket in full, as it stands at now, or nil.
func (s *Set) Ticket(name protocol.TicketRequest, now delayq.Instant) *wire.Ticket {
	t := s.directory.lookUp(name)
	if t == nil || t.state == unopened {
		return nil
	}
	state := s.load(t)
	v := s.listView(state, now)
	if _, data := state.texts(); data != "" {
		v.Data = json.RawMessage(data)
	}
	v.History = state.history()
	return &v
}

// Opened reports whether there is such a ticket, in whatever state.
func (s *Set) Opened(policy, key string) bool {
	t := s.directory.find(policy, key)
	return t != nil && t.state != unopened
}

// listView is an opened ticket as a list shows it.
func (s *Set) listView(t *ticketState, now delayq.Instant) wire.Ticket {
	p, reached := s.policy(t.status.policy), levelInfoOf(t.level)
	c := ladderPosition{p, t.current(p), &t.progress}
	elapsed := c.status.elapsedAt(p, now)
	v := wire.Ticket{
		Policy: c.status.policy, Key: t.key, State: wire.TicketStates[c.status.state], Level: reached.name, Priority: reached.priority,
		Seq: t.seq, OpenedAt: record.TimeOf(c.status.openedAt), Opening: t.opening, Until: record.TimeOf(c.status.until),
		ElapsedSeconds: seconds(elapsed), Breached: c.status.breached || c.status.state != resolved && p.breachedBy(elapsed),
	}
	v.Summary, _ = t.texts()
	if i, due := c.next(); due != delayq.Never {
		v.NextLevel, v.NextDueAt = p.levels[i].name, record.TimeOf(due)
	}
	if c.status.state == resolved {
		v.ResolvedAt = record.TimeOf(c.status.resolvedAt)
	}
	switch {
	case p == nil || p.breach == nil:
	case v.Breached:
		v.RemainingSeconds = new(0.0)
	default:
		v.RemainingSeconds = new(seconds(max(p.breach.after-elapsed, 0)))
		if c.status.running() {
			v.BreachAt = record.TimeOf(c.dueAt(p.breach.after))
		}
	}
	return v
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }
