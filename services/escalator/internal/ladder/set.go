// Package ladder is the escalator's pure core: tickets, the commands that change them and the
// levels that they climb. It does no I/O and reads no clock. Its owner steps a [Set], stores each
// [Change], and only then sends what the change says.
//
// A ticket has two halves. Its status is computed from its commands alone, in the order of their dates, and is
// computed again when one arrives late (status.go, timeline.go). Its progress is the levels that have fired and who
// has been notified (levels.go, notices.go). That is driven by the status, and a late command never undoes it.
//
// An opening is one life of a ticket, from an open to a resolve. A key may have many, one after another.
package ladder

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// Options are a set's fixed settings.
type Options struct {
	// AckURL makes ack links.
	AckURL func(acklink.Claim) string
	// MaxUnopenedBytes bounds the commands that are kept for tickets which have not been opened. Past it they are dropped.
	MaxUnopenedBytes int
	// MaxArchiveBytes bounds the outcomes that outlive their tickets. Past it the oldest go.
	MaxArchiveBytes int
}

// Set holds the tickets of one shard. It is not safe for concurrent use.
type Set struct {
	options Options
	config  *config.Snapshot
	// now is the latest time that the set has been given. It decides only how urgent a timer is.
	now delayq.Instant

	groups    map[string]*policyGroup
	directory directory
	// reopened holds the tickets that remember the outcome of an earlier opening.
	reopened map[*ticket]struct{}
	timers   timers
	archive  archive

	totals        Totals
	unopenedBytes int

	// These are reused from one step to the next.
	working   ticketState
	written   [1]*Record // most changes write one record
	fired     Outgoing
	eventJSON []byte
	encoder   record.Encoder
	decoder   record.Decoder
}

// Totals counts tickets, in the order of [wire.TicketStates].
type Totals [len(wire.TicketStates)]int

// Totals counts the whole set, at no cost.
func (s *Set) Totals() Totals { return s.totals }

// policyGroup is the tickets of one policy.
type policyGroup struct {
	name string
	// policy is nil while the config lacks it. Ingest may learn of a new policy first, so its
	// tickets are kept, and start to escalate when it arrives.
	policy *policy
	// tickets counts those under the policy, opened or not.
	tickets int
	bytes   int // of their records
	lists   lists
	queues  [urgencies]timerQueue
}

// Change is the effect of one command or timer. Its parts must be stored together or not at all, and
// before the set is next used.
type Change struct {
	// Written replace their own earlier copies, and Released are no longer needed.
	Written, Released []*Record
	Outgoing          []*Outgoing

	// Dropped says that the command was for an unknown ticket, and is not kept.
	Dropped bool
	// Uncovered names a schedule in which a level found nobody on call.
	Uncovered string
}

// New returns an empty set. Call [Set.Configure] before anything else.
func New(o Options) *Set {
	return &Set{
		options: o, groups: map[string]*policyGroup{}, directory: newDirectory(), reopened: map[*ticket]struct{}{},
		archive: archive{maxBytes: o.MaxArchiveBytes},
	}
}

// Configure replaces the config, and moves the timers of the tickets whose policy or calendar
// changed. A policy that cannot be used keeps its earlier form, if it had one, and is reported.
func (s *Set) Configure(snapshot *config.Snapshot, now delayq.Instant) error {
	s.config, s.now = snapshot, now
	for name, g := range s.groups {
		if snapshot.Policy(name) == nil {
			s.setPolicy(g, nil)
		}
	}
	var errs []error
	for name, source := range snapshot.Policies() {
		g, cal := s.groupFor(name), snapshot.Calendar(source.Calendar)
		if g.policy != nil && g.policy.Policy == source && g.policy.calendar == cal {
			continue
		}
		p, err := compile(source, cal)
		if err != nil {
			errs = append(errs, fmt.Errorf("policy %s: %w", name, err))
			continue
		}
		s.setPolicy(g, p)
	}
	return errors.Join(errs...)
}

func (s *Set) setPolicy(g *policyGroup, p *policy) {
	if g.policy != p {
		g.policy = p
		for t := range g.unresolved { // oldest first, which is then the order of those that fall due together
			s.schedule(t, s.loadReusing(t))
		}
	}
	s.dropIfUnused(g)
}

// policy implements [policies].
func (s *Set) policy(name string) *policy {
	if name == "" { // that of a ticket which has not been opened
		return nil
	}
	if g := s.groups[name]; g != nil {
		return g.policy
	}
	return nil
}

func (s *Set) groupFor(name string) *policyGroup {
	g := s.groups[name]
	if g == nil {
		g = &policyGroup{name: strings.Clone(name), lists: lists{}}
		s.groups[g.name] = g
	}
	return g
}

func (s *Set) dropIfUnused(g *policyGroup) {
	if g.policy == nil && g.tickets == 0 {
		delete(s.groups, g.name)
	}
}

func (t *ticketState) currentPolicy() string { return cmp.Or(t.status.policy, t.firstPolicy) }

// save encodes a ticket's new state and indexes it. The ticket may be new.
func (s *Set) save(t *ticket, state *ticketState, change *Change) {
	for _, o := range state.trim(s.policy) {
		s.archive.add(state.forReport(o), s.now.Add(ReportRetention), s.encode, change)
	}
	state.dropUnusedLabels()
	s.index(t, state, s.encode(state.fields), change)
}

// index gives a ticket its record, and puts it in every index. Running and recovering both end here.
func (s *Set) index(t *ticket, state *ticketState, body string, change *Change) {
	g := s.groupFor(state.currentPolicy())
	next := ticket{Record: t.Record, group: g, level: state.level, openedAt: state.status.openedAt, state: unopened}
	if state.status.opened() {
		next.state = state.current(g.policy).state
	}
	// The key is taken from the new record, so that nothing keeps the old one in memory.
	d := s.decoder.Reset(bytesOf(body))
	next.Kind, next.Body, _, next.key = kindTicket, body, d.Text(), d.Text()

	changesList := t.group != g || t.listKey() != next.listKey() || t.openedAt != next.openedAt || t.state == unopened
	if t.group != nil && changesList {
		s.removeFromList(t)
	}
	if t.group == g {
		next.timer, next.urgency = t.timer, t.urgency
		g.bytes -= len(t.Body)
	} else {
		s.leaveGroup(t)
		g.tickets++
	}
	g.bytes += len(body)
	if t.group == nil {
		s.directory.add(t, state)
	}
	*t = next
	if changesList {
		s.addToList(t)
	}
	s.directory.update(state)
	if state.earlierOutcomes() != nil {
		s.reopened[t] = struct{}{}
	} else {
		delete(s.reopened, t)
	}
	s.schedule(t, state)
	if change.Written == nil {
		change.Written = s.written[:0]
	}
	change.Written = append(change.Written, &t.Record)
}

// remove takes a ticket out of every index, and returns its state.
func (s *Set) remove(t *ticket, change *Change) *ticketState {
	state := s.load(t)
	s.removeFromList(t)
	s.leaveGroup(t)
	s.directory.remove(t, state)
	delete(s.reopened, t)
	change.Released = append(change.Released, &t.Record)
	return state
}

// leaveGroup cancels a ticket's timer, and takes it out of its group's count. A new ticket has neither.
func (s *Set) leaveGroup(t *ticket) {
	if t.group != nil {
		s.timers.cancel(t)
		t.group.tickets--
		t.group.bytes -= len(t.Body)
		s.dropIfUnused(t.group)
	}
}

// forget removes a ticket whose time is up, and keeps its outcomes.
func (s *Set) forget(t *ticket, change *Change) {
	state := s.remove(t, change)
	outcomes := state.outcomes()
	if len(outcomes) == 0 {
		return // no record is needed: recovery finds from the ticket's own that it has expired
	}
	change.Written = append(change.Written, &Record{Kind: kindForgotten, Body: s.encode(func(c record.Codec) {
		c.Text(&state.firstPolicy)
		c.Text(&state.key)
	})})
	for _, o := range outcomes {
		s.archive.add(state.forReport(o), state.forgetAt.Add(ReportRetention-Retention), s.encode, change)
	}
}
