package ladder

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// With the limits on a command, these keep a notice within wire.MaxPayload however its text is
// escaped, and the records of one Change within record.MaxRecords.
const (
	// A notice whose text is over maxText, or takes its level's texts over maxTexts, is a dead letter.
	maxText  = 32 << 10
	maxTexts = 192 << 10
	maxFault = 300
	// Once a ticket's recipients take maxTold, at recipientBytes each beyond their text, it remembers no more.
	maxTold        = 128 << 10
	recipientBytes = 32
)

// headlineSummary is how many characters of the summary go into an event's one line of text.
const headlineSummary = 200

type recipient struct{ route, to string }

// fire raises a ticket that is due, and says what to send.
func (f *facts) fire(horizon, now delayq.Instant, link func(acklink.Claim) string) *Outgoing {
	p := f.group.policy
	index, due, skipped := f.climb(horizon)
	f.seq++
	f.note(entry{at: now, event: didReach, level: f.level})

	out := f.outgoing(now)
	e := &out.Event
	e.Skipped, e.DueAt = append(e.Skipped, skipped...), timeOf(due)
	e.AckURL = link(acklink.Claim{Policy: e.Policy, Key: e.Key, Opening: f.opening})
	e.Text = strings.TrimSpace(f.headline(e.Level) + " " + e.AckURL)
	if due > f.quietTo {
		out.Notices = notices(p.notify[index], e)
		f.remember(out.Notices)
	}
	out.OnDue = p.OnDue
	out.Owed = timeOf(max(due, instant(time.UnixMilli(int64(f.opening)))))
	return out
}

// standDown says what to send when a ticket has been acked, paused or resolved: nil if nothing.
func (f *facts) standDown(now delayq.Instant) *Outgoing {
	p := f.group.policy
	followUp := p != nil && p.FollowUp && f.state != paused && len(f.told) > 0
	told, withdraw := f.told, f.unwithdrawn
	if f.unwithdrawn = false; f.state == resolved {
		f.told = nil
	}
	if !withdraw && !followUp {
		return nil
	}

	out := &Outgoing{Tag: f.tag()}
	if followUp {
		out = f.outgoing(now)
		e := &out.Event
		e.FollowUp, e.DueAt = wire.TicketStates[f.state], e.At
		e.ID += "-" + string(e.FollowUp) + "-" + strconv.FormatInt(int64(now), 36)
		e.Text = f.headline(string(e.FollowUp))
	}
	for _, r := range told {
		if withdraw {
			out.Withdraw = append(out.Withdraw, r.route)
		}
		if followUp {
			out.Notices = append(out.Notices, Notice{Route: r.route, To: r.to})
		}
	}
	slices.Sort(out.Withdraw)
	out.Withdraw = slices.Compact(out.Withdraw)
	return out
}

const tagPrefix = "ticket-"

// tag is unique to this opening of this ticket, and holds none of the user's text.
func (f *facts) tag() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %s", f.group.name, f.opening, f.key))
	return fmt.Sprintf("%s%x", tagPrefix, sum[:12])
}

// outgoing starts an event about the ticket as it stands.
func (f *facts) outgoing(now delayq.Instant) *Outgoing {
	tag, reached := f.tag(), rungOf(f.level)
	return &Outgoing{Tag: tag, Event: wire.DueEvent{
		ID: tag[len(tagPrefix):] + "-" + strconv.FormatUint(f.seq, 10), Seq: f.seq,
		Policy: f.group.name, Key: f.key, Level: reached.name, Priority: reached.priority, Skipped: []string{},
		OpenedAt: timeOf(f.openedAt), At: timeOf(now),
		Summary: f.summary, Data: json.RawMessage(cmp.Or(f.data, "{}")),
	}}
}

// headline is one line, whatever the key and summary hold.
func (f *facts) headline(news string) string {
	line := fmt.Sprintf("[%s] %s %s", news, f.group.name, f.key)
	if f.summary != "" {
		start := fmt.Sprintf("%.*s", headlineSummary, f.summary)
		if line += ": " + start; len(start) < len(f.summary) {
			line += "..."
		}
	}
	return strings.Join(strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}

func notices(notify []notifier, e *wire.DueEvent) []Notice {
	if len(notify) == 0 {
		return nil
	}
	data := render.Object(EventJSON(e))
	made, room := make([]Notice, len(notify)), maxTexts
	for i, n := range notify {
		notice := &made[i]
		notice.Route = n.route
		if err := n.fill(notice, data, min(room, maxText)); err != nil {
			notice.Fault = wire.Clip(fmt.Sprintf("notice %d of level %s: %v", i+1, e.Level, err), maxFault)
		}
		room -= len(notice.Text)
	}
	return made
}

// fill sets what it can of a notice's recipient and text.
func (n notifier) fill(notice *Notice, data render.Data, room int) error {
	if n.to != nil {
		to, err := n.to.Render(data)
		if err != nil {
			return fmt.Errorf("to: %w", err)
		}
		if err := wire.CheckText("to", to); err != nil {
			return err
		}
		notice.To = to
	}
	if n.text != nil {
		text, err := n.text.Render(data)
		if err != nil {
			return fmt.Errorf("text: %w", err)
		}
		if len(text) > room {
			return fmt.Errorf("text: is %d bytes, and there is room for %d", len(text), room)
		}
		notice.Text = text
	}
	return nil
}

func (f *facts) remember(sent []Notice) {
	size := 0
	for _, r := range f.told {
		size += r.size()
	}
	f.told = slices.Clip(f.told)
	for _, n := range sent {
		if n.Fault != "" {
			continue
		}
		f.unwithdrawn = true
		if r := (recipient{n.Route, n.To}); size < maxTold && !slices.Contains(f.told, r) {
			f.told, size = append(f.told, r), size+r.size()
		}
	}
}

func (r recipient) size() int { return recipientBytes + len(r.route) + len(r.to) }
