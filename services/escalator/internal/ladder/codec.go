package ladder

import (
	"unique"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// This file has the layout of a ticket's record. Most tickets have had one command, so a field that usually
// equals another is stored as the difference, or left out.

// headFields is the start of the record, which is all that a report needs of most tickets.
func (t *ticketState) headFields(c record.Codec) {
	c.Text(&t.firstPolicy)
	c.Text(&t.key)
	t.status.fields(c)
	record.Number(c, &t.forgetAt)
	c.Text(&t.data)
}

func (t *ticketState) fields(c record.Codec) {
	t.headFields(c)
	c.Text(&t.summary)
	record.Number(c, &t.opening)
	t.base.fields(c)
	origin := t.status.openedAt
	record.List(c, &t.aliases, textField)
	record.List(c, &t.entries, func(e *entry, c record.Codec) { e.fields(c, origin, t.firstPolicy) })
	record.List(c, &t.past, func(e *historyEntry, c record.Codec) { e.fields(c, origin) })
	record.List(c, &t.oldLabels, func(l *labels, c record.Codec) {
		record.Number(c, &l.data)
		c.Text(&l.json)
	})
	record.List(c, &t.notified.list, (*Recipient).fields)

	optionalInstant(c, 1, &t.retainedFrom, origin)
	r := levelInfoOf(t.level)
	c.OptionalText(2, &r.name)
	record.OptionalNumber(c, 3, &r.after)
	record.OptionalNumber(c, 4, &r.priority)
	c.Check(r.priority >= 0 && r.priority <= wire.PriorityLow, "an unknown priority")
	if r != levelInfoOf(t.level) {
		t.level = unique.Make(r)
	}
	record.OptionalNumber(c, 5, &t.firedElapsed)
	optionalInstant(c, 6, &t.firedAt, origin)
	c.OptionalBool(7, &t.uncovered)
	record.OptionalNumber(c, 8, &t.link)
	record.OptionalNumber(c, 9, &t.seq)
	record.OptionalNumber(c, 10, &t.changeSeq)
	optionalInstant(c, 11, &t.quietUntil, origin)
	optionalInstant(c, 12, &t.timeoutsAppliedTo, origin)
	c.OptionalBool(13, &t.notified.pending)
	c.OptionalBool(14, &t.notified.breachPending)
	record.OptionalNumber(c, 15, &t.source.Stream)
	record.OptionalNumber(c, 16, &t.source.Seq)
	record.OptionalNumber(c, 17, &t.source.Stored)
}

func (s *status) fields(c record.Codec) {
	c.Text(&s.policy)
	if s.policy == "" {
		return
	}
	enum(c, &s.state, unopened)
	record.Number(c, &s.openedAt)
	instantFrom(c, &s.levelsFrom, s.openedAt)
	instantFrom(c, &s.since, s.openedAt)
	record.OptionalNumber(c, 1, &s.spent)
	c.OptionalBool(2, &s.muted)
	c.OptionalBool(3, &s.breached)
	optionalInstant(c, 4, &s.until, s.openedAt)
	optionalInstant(c, 5, &s.ackEndedAt, s.openedAt)
	optionalInstant(c, 6, &s.resolvedAt, s.openedAt)
	record.OptionalNumber(c, 7, &s.summary)
	record.OptionalNumber(c, 8, &s.data)
	c.End()
}

func (e *entry) fields(c record.Codec, origin delayq.Instant, firstPolicy string) {
	enum(c, &e.kind, didNothing)
	enum(c, &e.effect, didNothing+1)
	enum(c, &e.refusal, refusal(len(refusalNotes)))
	instantFrom(c, &e.at, origin)
	instantFrom(c, &e.date, e.at)
	c.OptionalBool(1, &e.note)
	c.OptionalBool(2, &e.dated)
	c.OptionalBool(3, &e.emitted)
	optionalInstant(c, 4, &e.until, e.at)
	c.OptionalText(5, &e.by)
	if e.namesPolicy() {
		if c.Optional(6, e.policy != firstPolicy) {
			c.Text(&e.policy)
		} else {
			e.policy = firstPolicy
		}
	}
	record.OptionalNumber(c, 7, &e.summary)
	record.OptionalNumber(c, 8, &e.data)
	c.OptionalBool(9, &e.blocked)
	c.OptionalText(10, &e.level)
	record.OptionalNumber(c, 11, &e.repeats)
	optionalInstant(c, 12, &e.timedOutAt, e.at)
	c.OptionalText(13, &e.ended.policy)
	optionalInstant(c, 14, &e.ended.resolvedAt, e.at)
	record.OptionalNumber(c, 15, &e.ended.elapsed)
	c.OptionalBool(16, &e.ended.breached)
	record.OptionalNumber(c, 17, &e.ended.data)
	c.End()
}

func (e *entry) namesPolicy() bool {
	return !e.note && (e.kind == didOpen || e.kind == didTouch || e.kind == didMove)
}

func (e *historyEntry) fields(c record.Codec, origin delayq.Instant) {
	enum(c, &e.kind, didNothing)
	enum(c, &e.refusal, refusal(len(refusalNotes)))
	instantFrom(c, &e.at, origin)
	record.OptionalNumber(c, 1, &e.repeats)
	c.OptionalText(2, &e.level)
	c.OptionalText(3, &e.toPolicy)
	c.OptionalText(4, &e.by)
	c.End()
}

func textField(s *string, c record.Codec) { c.Text(s) }

// enum is a number below limit.
func enum[T ~uint8](c record.Codec, v *T, limit T) {
	record.Number(c, v)
	c.Check(*v < limit, "a number is out of its range")
}

// instantFrom is an instant, stored as its distance from another.
func instantFrom(c record.Codec, v *delayq.Instant, origin delayq.Instant) {
	distance := *v - origin
	record.Number(c, &distance)
	*v = origin + distance
}

// optionalInstant is an [instantFrom] that is left out when it is 0.
func optionalInstant(c record.Codec, tag uint8, v *delayq.Instant, origin delayq.Instant) {
	if c.Optional(tag, *v != 0) {
		instantFrom(c, v, origin)
	}
}
