// Package ladder is the escalator's pure core: tickets, the commands that change them and the
// levels that they climb. It does no I/O and reads no clock. Its owner steps a [Book], stores each
// [Change], and only then sends what the change says.
package ladder

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// Book holds the tickets of one shard. It is not safe for concurrent use.
type Book struct {
	link   func(acklink.Claim) string
	groups map[string]*group
	// timers holds each ticket whose wakeAt is not Never, at that time.
	timers delayq.Heap[*Ticket]
	totals Totals
}

// Totals counts tickets, in the order of [wire.TicketStates].
type Totals [len(wire.TicketStates)]int

// Totals counts the whole book, at no cost.
func (b *Book) Totals() Totals { return b.totals }

// group is the tickets of one policy.
type group struct {
	name string
	// policy is nil while the config lacks it. Ingest may learn of a new policy first, so its
	// tickets are kept, and start to climb when it arrives.
	policy  *policy
	tickets map[string]*Ticket
	shelves shelves
}

// Change is the effect of one command or timer. Its parts must be stored together or not at all.
type Change struct {
	// Ticket is nil if nothing changed.
	Ticket *Ticket
	// Forgotten says that Ticket has left the book. That needs no record: its last one says when it goes.
	Forgotten bool
	// Outgoing is nil if there is nothing to send.
	Outgoing *Outgoing
}

// New returns an empty book with no policies. link makes ack links.
func New(link func(acklink.Claim) string) *Book {
	return &Book{link: link, groups: map[string]*group{}}
}

// Configure replaces the policies, and moves the timers of the tickets whose policy or calendar
// changed. A policy that cannot be used keeps its earlier form, if it had one, and is reported.
func (b *Book) Configure(snapshot *config.Snapshot) error {
	for name, g := range b.groups {
		if snapshot.Policy(name) == nil {
			b.setPolicy(g, nil)
		}
	}
	var errs []error
	for name, source := range snapshot.Policies() {
		g, cal := b.group(name), snapshot.Calendar(source.Calendar)
		if g.policy != nil && g.policy.Policy == source && g.policy.calendar == cal {
			continue
		}
		p, err := compile(source, cal)
		if err != nil {
			errs = append(errs, fmt.Errorf("policy %s: %w", name, err))
			continue
		}
		b.setPolicy(g, p)
	}
	return errors.Join(errs...)
}

func (b *Book) setPolicy(g *group, p *policy) {
	if g.policy != p {
		g.policy = p
		for _, t := range g.tickets {
			b.schedule(t)
		}
	}
	b.dropIfUnused(g)
}

func (b *Book) group(name string) *group {
	g := b.groups[name]
	if g == nil {
		g = &group{name: strings.Clone(name), tickets: map[string]*Ticket{}, shelves: shelves{}}
		b.groups[g.name] = g
	}
	return g
}

func (b *Book) dropIfUnused(g *group) {
	if g.policy == nil && len(g.tickets) == 0 {
		delete(b.groups, g.name)
	}
}

func (b *Book) find(policy, key string) *Ticket {
	if g := b.groups[policy]; g != nil {
		return g.tickets[key]
	}
	return nil
}

// put gives a ticket its new facts, or with t nil adds one. Running and recovering both end here.
func (b *Book) put(t *Ticket, f *facts) *Ticket {
	switch {
	case t == nil:
		t = &Ticket{facts: *f}
		t.group.tickets[t.key] = t
		b.shelve(t)
	case t.shelf() == f.shelf() && t.openedAt == f.openedAt:
		t.facts = *f
	default:
		b.unshelve(t)
		t.facts = *f
		b.shelve(t)
	}
	b.schedule(t)
	return t
}

func (b *Book) schedule(t *Ticket) {
	switch at := t.wakeAt(); {
	case at == b.timers.At(t.timer):
	case at == delayq.Never:
		b.timers.Remove(t.timer)
		t.timer = 0
	case t.timer == 0:
		t.timer = b.timers.Push(t, at)
	default:
		b.timers.Move(t.timer, at)
	}
}

// Restore reads what [Ticket.Encode] wrote, in place of whatever the book held of that ticket.
func (b *Book) Restore(d *record.Decoder) (*Ticket, error) {
	var f facts
	policy := d.Text()
	if f.decode(d); d.Err() != nil {
		return nil, d.Err()
	}
	f.group = b.group(policy)
	t := f.group.tickets[f.key]
	if t != nil {
		f.key = t.key // the map holds this copy
	}
	return b.put(t, &f), nil
}

// Lookup returns the ticket of which [Ticket.Encode] wrote this record, or nil if it is forgotten.
func (b *Book) Lookup(d *record.Decoder) *Ticket { return b.find(d.Text(), d.Text()) }

// Next is when [Book.Step] next has work, or Never.
func (b *Book) Next() delayq.Instant { return b.timers.Next() }

// Step serves the earliest timer, if it is due by horizon. The caller must have applied every
// command accepted before horizon. now, which dates a due event, is not before it.
func (b *Book) Step(horizon, now delayq.Instant) (Change, bool) {
	t, at, ok := b.timers.Peek()
	if !ok || at > horizon {
		return Change{}, false
	}
	if t.state == resolved {
		b.timers.Remove(t.timer)
		b.unshelve(t)
		delete(t.group.tickets, t.key)
		b.dropIfUnused(t.group)
		return Change{Ticket: t, Forgotten: true}, true
	}
	f := t.facts
	var out *Outgoing
	if !f.timeOut(horizon) {
		out = f.fire(horizon, now, b.link)
	}
	return Change{Ticket: b.put(t, &f), Outgoing: out}, true
}

// TopAt is when, if no more commands come, the last ticket still climbing reaches its last level;
// 0 if none is climbing. It looks at every ticket.
func (b *Book) TopAt() delayq.Instant {
	var last delayq.Instant
	for _, g := range b.groups {
		for _, t := range g.tickets {
			last = max(last, t.topAt())
		}
	}
	return last
}

// Ticket returns one ticket in full, or nil.
func (b *Book) Ticket(policy, key string) *wire.Ticket {
	if t := b.find(policy, key); t != nil {
		return t.view()
	}
	return nil
}
