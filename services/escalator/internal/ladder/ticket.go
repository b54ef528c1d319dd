package ladder

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unique"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// Retention is how long a resolved ticket is kept.
const Retention = 30 * 24 * time.Hour

// state indexes wire.TicketStates. Its numbers are stored.
type state uint8

const (
	open state = iota
	acked
	paused
	resolved
)

// Ticket is one ticket of a [Book]. A shard holds a million, so every field counts.
type Ticket struct {
	facts
	timer delayq.Handle
	// Stored is for the book's owner: where the ticket's latest record lies.
	Stored Place
}

// Place is the commit that holds a record, and the record's size.
type Place struct {
	Seq  uint64
	Size int
}

// facts is all that a ticket's record holds. Changes are worked out on a copy and then given to
// Book.put, as recovered records are. Copies share history and told, so neither is changed in place.
type facts struct {
	group              *group
	key, summary, data string

	opening  uint64 // when the open was accepted, in Unix milliseconds, or else one more than the last
	seq      uint64
	openedAt delayq.Instant
	// changedAt is the latest date of a command that changed anything.
	changedAt delayq.Instant
	// quietTo is when a quiet open was accepted: what fell due by then makes no notices.
	quietTo delayq.Instant

	// The policy's clock read spent at since, and has run from then on if the state is open.
	spent time.Duration
	since delayq.Instant
	// until is when a stopped clock starts again, or a resolved ticket is forgotten; 0 for never.
	until delayq.Instant

	level level
	// mark is the reading of the clock that the last due event accounts for. Repeats come after it.
	mark time.Duration

	history []entry
	// told lists those notified in this opening, and unwithdrawn says that one was since the last withdrawal.
	told        []recipient
	unwithdrawn bool
	state       state
}

func instant(t time.Time) delayq.Instant { return delayq.Instant(record.Nanos(t)) }

// timeOf gives the zero time for both 0 and Never.
func timeOf(i delayq.Instant) time.Time {
	if i == delayq.Never {
		return time.Time{}
	}
	return record.FromNanos(int64(i))
}

// Encode appends the fields of the ticket's record, which [Book.Restore] reads.
func (t *Ticket) Encode(e *record.Encoder) {
	e.Text(t.group.name)
	e.Text(t.key)
	e.Text(t.summary)
	e.Text(t.data)
	e.Uint(uint64(t.state))
	e.Uint(t.opening)
	e.Uint(t.seq)
	for _, i := range [...]delayq.Instant{t.openedAt, t.changedAt, t.quietTo, t.since, t.until} {
		e.Int(int64(i))
	}
	e.Int(int64(t.spent))
	e.Int(int64(t.mark))
	encodeLevel(e, t.level)
	encodeHistory(e, t.history)
	e.Bool(t.unwithdrawn)
	e.Count(len(t.told))
	for _, r := range t.told {
		e.Text(r.route)
		e.Text(r.to)
	}
}

// decode reads all but the policy's name, into storage of its own.
func (f *facts) decode(d *record.Decoder) {
	f.key, f.summary, f.data = ownText(d), ownText(d), ownText(d)
	f.state = state(enum(d, len(wire.TicketStates)))
	f.opening, f.seq = d.Uint(), d.Uint()
	for _, i := range [...]*delayq.Instant{&f.openedAt, &f.changedAt, &f.quietTo, &f.since, &f.until} {
		*i = delayq.Instant(d.Int())
	}
	f.spent, f.mark = time.Duration(d.Int()), time.Duration(d.Int())
	f.level = decodeLevel(d)
	f.history = decodeHistory(d)
	f.unwithdrawn = d.Bool()
	for n := d.Count(); n > 0 && d.Err() == nil; n-- {
		f.told = append(f.told, recipient{route: ownText(d), to: ownText(d)})
	}
}

func ownText(d *record.Decoder) string { return strings.Clone(d.Text()) }

// enum reads a number below n.
func enum(d *record.Decoder, n int) uint8 {
	v := d.Uint()
	if v >= uint64(n) {
		d.Fail(fmt.Errorf("%d where a number below %d belongs", v, n))
		return 0
	}
	return uint8(v)
}

func encodeLevel(e *record.Encoder, l level) {
	r := rungOf(l)
	e.Text(r.name)
	if r.name != "" {
		e.Int(int64(r.after))
		e.Uint(uint64(r.priority))
	}
}

func decodeLevel(d *record.Decoder) level {
	name := d.Text()
	if name == "" {
		return level{}
	}
	return unique.Make(rung{name, time.Duration(d.Int()), int(enum(d, wire.PriorityLow+1))})
}

func (f *facts) rank() wire.TicketRank {
	return wire.TicketRank{Resolved: f.state == resolved, Priority: rungOf(f.level).priority,
		OpenedAt: timeOf(f.openedAt), Key: f.key, Policy: f.group.name}
}

// brief is the ticket as a list shows it.
func (f *facts) brief() wire.Ticket {
	reached := rungOf(f.level)
	v := wire.Ticket{Policy: f.group.name, Key: f.key, State: wire.TicketStates[f.state], Level: reached.name,
		Priority: reached.priority, Seq: f.seq, OpenedAt: timeOf(f.openedAt), Opening: f.opening, Summary: f.summary}
	switch f.state {
	case open:
		if i, due := f.nextLevel(); due != delayq.Never {
			v.NextLevel, v.NextDueAt = f.group.policy.levels[i].Value().name, timeOf(due)
		}
	case resolved:
		v.ResolvedAt = timeOf(f.since)
	default:
		v.Until = timeOf(f.until)
	}
	return v
}

func (f *facts) view() *wire.Ticket {
	v := f.brief()
	if f.data != "" {
		v.Data = json.RawMessage(f.data)
	}
	for _, e := range f.history {
		v.History = append(v.History, e.view())
	}
	return &v
}
