package ladder

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// With the limits on a command, these keep a notice within wire.MaxPayload however its text is
// escaped, and the records of one Change within record.MaxRecords.
const (
	// A notice whose text is over maxText, or takes its event's texts over maxTexts, is a dead letter.
	maxText  = 32 << 10
	maxTexts = 192 << 10
	maxFault = 300
)

// An event's one line of text has headlineSummary characters of the summary. Beside a summary it leaves out a key
// of over headlineKey, which is probably a monitoring tool's hash and would cost a second text message.
const (
	headlineSummary = 200
	headlineKey     = 24
)

// fire raises a ticket that is due, and says what to send.
func (s *Set) fire(t *ticketState, p *policy, horizon delayq.Instant, change *Change) {
	c := ladderPosition{p, t.current(p), &t.progress}
	reached, repeat := c.escalate(horizon, s.now)
	top, id := reached[len(reached)-1], t.identity()
	t.seq++
	t.link = id.link(t.key)
	t.addNote(entry{kind: didReach, at: s.now, level: top.name})

	out, notices := &s.fired, s.fired.Notices[:0]
	*out = t.outgoing(id.tag(), s.now)
	out.OnDue, out.Repeat, out.LateFrom = p.OnDue, repeat, record.TimeOf(max(top.due, record.Instant(time.UnixMilli(int64(t.opening)))))
	e := &out.Event
	e.DueAt = record.TimeOf(top.due)
	for _, l := range reached {
		e.Breach = e.Breach || l.breach
		if l != top {
			e.Skipped = append(e.Skipped, l.name)
		}
	}

	w := s.beginNotices(t.link, e, notices)
	for _, l := range slices.Backward(reached) {
		if l.due <= t.quietUntil || c.status.muted && !l.breach {
			continue
		}
		if uncovered := w.writeLevel(l.policyLevel); uncovered != "" {
			change.Uncovered, t.uncovered = uncovered, t.uncovered || l == top
		}
	}
	out.Notices = w.notices
	t.notified.add(out, p.FollowUp || p.ReopenWithin > 0)
	change.Outgoing = append(change.Outgoing, out)
}

// beginNotices gives an event its link and text, and returns the writer of its notices, which are appended to notices.
func (s *Set) beginNotices(link wire.TicketLink, e *wire.DueEvent, notices []Notice) noticeWriter {
	e.AckURL = s.options.AckURL(acklink.Claim{Ticket: link})
	e.Text = strings.TrimSpace(headline(e, e.Level) + " " + e.AckURL)
	return noticeWriter{config: s.config, event: e, json: &s.eventJSON, notices: notices, room: maxTexts, ackURL: func(person string) string {
		return s.options.AckURL(acklink.Claim{Ticket: link, Person: acklink.PersonID(person)})
	}}
}

// outgoing starts an event about the ticket as it stands.
func (t *ticketState) outgoing(tag string, now delayq.Instant) Outgoing {
	reached := levelInfoOf(t.level)
	summary, data := t.texts()
	return Outgoing{Tag: tag, Event: wire.DueEvent{
		ID: tag[len(tagPrefix):] + "-" + strconv.FormatUint(t.seq, 10), Seq: t.seq,
		Policy: t.status.policy, Key: t.key, Level: reached.name, Priority: reached.priority, Skipped: []string{},
		OpenedAt: record.TimeOf(t.status.openedAt), At: record.TimeOf(now),
		Summary: summary, Data: json.RawMessage(bytesOf(cmp.Or(data, "{}"))),
	}}
}

// headline is one line, whatever the key and summary hold. The summary comes first, as a phone shows no more.
func headline(e *wire.DueEvent, label string) string {
	line := "[" + label + "] " + e.Policy
	if e.Summary == "" || utf8.RuneCountInString(e.Key) <= headlineKey {
		line += " " + e.Key
	}
	if e.Summary != "" {
		line = display.Truncate(e.Summary, headlineSummary) + " " + line
	}
	return strings.Join(strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || display.IsControl(r) }), " ")
}

// noticeWriter makes the notices of one due event.
type noticeWriter struct {
	config *config.Snapshot
	event  *wire.DueEvent
	ackURL func(person string) string

	notices []Notice
	room    int // for their texts
	// json is the event as the notices of the person jsonFor have it. It is made only if a template needs it.
	json    *[]byte
	hasJSON bool
	jsonFor string
}

// writeLevel adds a level's notices, and returns one of its schedules that has nobody on call, if there is one.
func (w *noticeWriter) writeLevel(l *policyLevel) (uncovered string) {
	ofHigherLevels := len(w.notices)
	for i, n := range l.notify {
		notice, steps := Notice{Person: n.Person, Breach: l.breach}, config.Person{{Route: n.Route}}
		if l.priority < w.event.Priority {
			notice.Priority = l.priority
		}
		if n.Schedule != "" {
			notice.Person = w.config.OnCall(n.Schedule).At(w.event.At).Person
		}
		if n.Route == "" {
			steps = w.config.Person(notice.Person)
		}
		if notice.Person != "" {
			notice.AckURL = w.ackURL(notice.Person)
		}
		wanted, err := w.fill(&notice, n, len(steps))
		if err != nil {
			notice.Fault = wire.Clip(fmt.Sprintf("notice %d of level %s: %v", i+1, l.name, err), maxFault)
		} else if !wanted {
			continue
		}
		if len(steps) == 0 {
			uncovered = cmp.Or(n.Schedule, uncovered)
		}
		for _, step := range steps {
			each := notice
			each.Route, each.To, each.After = step.Route, cmp.Or(step.To, notice.To), step.After.Std()
			w.add(each, ofHigherLevels)
		}
	}
	return uncovered
}

// add appends a notice, unless a higher level notifies the same recipient no later, or its own level has an equal one.
// The first ofHigherLevels notices are those of higher levels.
func (w *noticeWriter) add(n Notice, ofHigherLevels int) {
	for i := range w.notices {
		other := &w.notices[i]
		sameRecipient := other.Route == n.Route && other.To == n.To && other.Fault == "" && n.Fault == ""
		if sameRecipient && (i < ofHigherLevels && other.After <= n.After || n.Person != "" && *other == n) {
			other.Breach = other.Breach || n.Breach
			if n.Priority != 0 && n.Priority < cmp.Or(other.Priority, w.event.Priority) {
				other.Priority = n.Priority
			}
			return
		}
	}
	w.notices, w.room = append(w.notices, n), w.room-len(n.Text)
}

// fill renders a notice's recipient and text, and reports whether its `when` holds. The text must fit copies times.
func (w *noticeWriter) fill(notice *Notice, n notifier, copies int) (wanted bool, err error) {
	if n.when != nil {
		when, err := w.render(n.when, notice)
		if err != nil {
			return false, fmt.Errorf("when: %w", err)
		} else if strings.TrimSpace(when) != "true" {
			return false, nil
		}
	}
	if n.to != nil {
		to, err := w.render(n.to, notice)
		if err != nil {
			return false, fmt.Errorf("to: %w", err)
		}
		if err := wire.CheckText("to", to); err != nil {
			return false, err
		}
		notice.To = to
	}
	if n.text != nil {
		text, err := w.render(n.text, notice)
		if err != nil {
			return false, fmt.Errorf("text: %w", err)
		}
		if room := min(w.room/max(copies, 1), maxText); len(text) > room {
			return false, fmt.Errorf("text: is %d bytes, and there is room for %d", len(text), room)
		}
		notice.Text = text
	}
	return true, nil
}

func (w *noticeWriter) render(t *render.Template, n *Notice) (string, error) {
	if !w.hasJSON || w.jsonFor != n.Person {
		event := n.personalize(*w.event)
		*w.json = AppendEvent((*w.json)[:0], &event)
		w.hasJSON, w.jsonFor = true, n.Person
	}
	return t.Render(render.Object(*w.json))
}
