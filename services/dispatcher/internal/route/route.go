// Package route is one route of the dispatcher: its messages, its recipients, its connectors and its jobs. It
// decides what goes next, through which connector and when, and what an answer leads to. It does no I/O and reads no clock.
//
// What must outlive an owner changes only through events (state.go). Everything else, such as the queue and the
// timers, is rebuilt from that and the config. After any call the shard calls [Route.Step], which alone says when
// the route must next be stepped.
//
// A [Route] is made of these parts, each in the file of its name:
//
//	state      what is stored: the index of messages, and the facts
//	reports    what history and on_end are told
//	backlog    where each message waits: in the queue, or for a timer
//	flights    the attempts under way, and their slots
//	pool       the connectors, their limits and their health
//	jobs       cancels, replays and the like, in steps
//	bundling   which messages share a request
//	turns      which recipient may go next
//	scheduler  which connector takes that turn, and when
//	answers    what an answer means for the messages, the recipient and the connector
package route

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/dedupe"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/series"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// Env is what the routes of a shard share. None of its functions may block.
type Env struct {
	Tx     *Tx
	IDs    *dedupe.Index
	Budget *Budget
	Random *rand.Rand
	// Notices must not be nil.
	Notices NoticeUsage
	Shared  SharedBodies
	// AnswerRoom is the bytes that are left of the shard's share for long answers and reasons.
	AnswerRoom int64
	// InheritedAt is the steady time at which the shard was taken from an earlier owner, or 0. It is set before any route starts.
	InheritedAt delayq.Instant

	// Route returns the shard's route of that name, and has it stepped. Limit returns a named limit of the config.
	Route func(name string) *Route
	Limit func(name string) *config.Limit
	// ShardOf returns the shard of any route.
	ShardOf func(route string) int
	// Connect makes a connector, which the route closes when it has no more use for it.
	Connect func(route string, r *config.Route, c *config.Connector) connector.Connector
	// Launch has an attempt made. The caller reports back with [Route.Finish].
	Launch func(*Attempt)
	// Done takes the result of the control with that token.
	Done func(token string, result protocol.ControlResult)

	// The storage of these is used again.
	admitted event.Admitted
	report   event.Report
}

// Route is one route. It is made of parts, each of which uses only those above it.
type Route struct {
	tx       *Tx
	settings settings
	index    index
	queue    *queue.Queue[recipientState]

	state     state
	reports   reports
	backlog   backlog
	flights   flights
	pool      pool
	jobs      jobs
	bundling  bundling
	turns     turns
	scheduler scheduler
	outage    outage
	answers   answers

	waitingLastHour series.Peak
	removedAt       delayq.Instant // when a route that the config lacks was found empty
	awakeUntil      delayq.Instant // before which it does not sleep
}

// New returns a route that is ready for [Route.Apply], and then for [Route.Start].
func New(name string, env *Env) *Route {
	r := &Route{tx: env.Tx}
	tx, x, settings, st := env.Tx, &r.index, &r.settings, &r.state
	q := queue.New[recipientState](func(id slab.ID) *queue.Entry { return &x.at(id).Entry })
	r.queue, q.Forget = q, st.backoffs.forget
	r.state = state{name: strings.Clone(name), env: env, tx: tx, index: x, queue: q, totals: new(event.Totals), facts: facts{space: &tx.journal.Own}}
	r.reports = reports{tx: tx, index: x, state: st}
	r.backlog = backlog{tx: tx, settings: settings, index: x, queue: q, state: st, reports: &r.reports}
	r.flights = flights{tx: tx, settings: settings, index: x, queue: q, state: st, backlog: &r.backlog}
	r.pool = pool{tx: tx, settings: settings, state: st, flights: &r.flights}
	r.jobs = jobs{tx: tx, settings: settings, index: x, state: st, backlog: &r.backlog, flights: &r.flights, pool: &r.pool}
	r.bundling = bundling{tx: tx, settings: settings, index: x, queue: q, state: st, backlog: &r.backlog, jobs: &r.jobs}
	r.turns = turns{
		tx: tx, settings: settings, index: x, queue: q, state: st, backlog: &r.backlog, flights: &r.flights, pool: &r.pool, bundling: &r.bundling,
	}
	r.scheduler = scheduler{
		tx: tx, settings: settings, index: x, queue: q, state: st, backlog: &r.backlog, flights: &r.flights, pool: &r.pool,
		jobs: &r.jobs, bundling: &r.bundling, turns: &r.turns,
	}
	r.answers = answers{
		tx: tx, settings: settings, index: x, queue: q, state: st, reports: &r.reports, backlog: &r.backlog, flights: &r.flights, pool: &r.pool,
		jobs: &r.jobs, turns: &r.turns, outage: &r.outage,
	}
	return r
}

// Name is the route's name.
func (r *Route) Name() string { return r.state.name }

// Apply replays an event of the journal, which lies in that commit and takes size bytes. It keeps a fact, whose strings must pin no pack.
func (r *Route) Apply(commit uint64, e event.Event, size int) { r.state.apply(commit, e, size) }

// Start ends recovery, under a config that is nil if it lacks the route.
func (r *Route) Start(cfg *config.Route) {
	r.state.start()
	r.reports.start()
	r.pool.limits = pacer.NewLimits(spending{&r.state}, r.state.env.InheritedAt)
	r.outage = newOutage(r.state.totals.Failing)
	r.configure(cfg)
	r.jobs.resume()
	for _, hold := range factsOf[*event.Hold](&r.state.facts) {
		r.turns.holdUntil(r.queue.Intern(hold.To), hold.Until)
	}
	r.backlog.placeFrom(r.index.arrivals.Front())
	r.bundling.waited = r.index.serial
}

// Configure applies an edit; nil removes the route from the config.
func (r *Route) Configure(cfg *config.Route) {
	before := r.settings.rules
	r.flights.revokeAll()
	r.configure(cfg)
	if r.settings.rules != before {
		r.jobs.begin(event.Job{Action: event.Requeue}, "")
	}
}

func (r *Route) configure(cfg *config.Route) {
	s := &r.settings
	s.cfg, s.window, r.removedAt = cfg, window{}, 0
	r.pool.configure()
	if cfg == nil {
		return // the rules stand for the backlog
	}
	r.reports.configure(cfg)
	s.delays, s.rules = cfg.RetryDelays(), rulesOf(cfg, &r.pool.Pool)
	r.queue.Ordered = cfg.Ordered
	r.answers.delivered.expect(r.pool.allowance(r.queue.Waiting()))
}

// SetCalendars gives the route's window its calendar, and reports whether that has changed.
func (r *Route) SetCalendars(named func(string) *calendar.Calendar) (changed bool) {
	s := &r.settings
	if s.cfg == nil || s.cfg.Window == nil || named(s.cfg.Window.Calendar) == s.window.calendar {
		return false
	}
	r.flights.revokeAll()
	s.window = window{calendar: named(s.cfg.Window.Calendar), exempt: s.cfg.Window.ExceptPriority}
	return true
}

// Wrote stamps an attempt in its limits, as written at that instant.
func (r *Route) Wrote(a *Attempt, at delayq.Instant) { r.flights.wrote(a, at) }

// Finish takes the result of a launched attempt.
func (r *Route) Finish(a *Attempt, res Result) {
	r.flights.finished(a, &res)
	for i := 0; i < len(a.members) && !a.completed && len(r.jobs.pending) > 0; i++ {
		r.jobs.apply(a.members[i]) // which may revoke one that was never written
	}
	if !a.completed {
		r.answers.take(a, res)
	}
	r.flights.release(a)
}

// RevokeAll revokes the attempts that have not passed their gates.
func (r *Route) RevokeAll() { r.flights.revokeAll() }

// Due says when a route must next be stepped, if nothing else happens to it: at a steady time, or once a commit is on
// disk, whichever is first. Each may be Never.
type Due struct{ At, Commit delayq.Instant }

// Step does a bounded part of what is due. With send false it stages nothing.
func (r *Route) Step(send bool) Due {
	now := r.tx.Now
	r.flights.step(r.turns.severalRecipients)
	r.fireTimers()
	r.queue.Advance(now, stepTimers)
	at := r.pool.watchHealth()

	if r.tx.journal.HasRoom() {
		r.jobs.run(stepJob)
	}
	if send { // a replay that was ordered while the shard had no owner comes first
		at = min(at, r.jobs.dropOldDead())
	}
	send = send && r.settings.cfg != nil && !r.state.totals.Paused && !r.jobs.requeueing()
	at = min(at, r.watchOutage(send), r.scheduler.send(send), r.pool.keptLimit.step(), r.retire())
	r.pool.watchQuotas()
	r.waitingLastHour.Set(r.state.age(), r.index.waiting())

	at = min(at, r.pool.limits.Forget(now, delayq.Rate(r.settings.rules.destinationRate), stepTimers), r.state.facts.expire(now, stepTimers))
	if sleepsAt := r.sleepsAt(); sleepsAt > now {
		at = min(at, sleepsAt)
	}
	due := Due{min(at, r.tx.steady(r.backlog.timers.Next()), r.queue.NextAdvance(), r.flights.timers.Next()), r.flights.awaitedCommit()}
	switch {
	case len(r.jobs.pending) == 0:
	case r.tx.journal.HasRoom():
		due.At = now
	default:
		due.Commit = min(due.Commit, delayq.Instant(r.tx.journal.Committed()+1))
	}
	return due
}

// retire forgets the counts and connectors of a route that the config lacks, once it is empty. It returns when to look again.
func (r *Route) retire() delayq.Instant {
	if r.Listed() || r.flights.count > 0 || r.pool.keptLimit.inUse() {
		r.removedAt = 0
		return delayq.Never
	}
	r.removedAt = cmp.Or(r.removedAt, r.tx.Now)
	if r.tx.Now < r.removedAt.Add(removedLinger) {
		return r.removedAt.Add(removedLinger)
	}
	if r.state.hasTotals() {
		r.state.emit(&event.Totals{Removed: true})
	}
	r.reports.retire()
	for _, h := range factsOf[*event.Health](&r.state.facts) {
		if h.Connector != "" { // a limit's hold runs out by itself
			r.state.emit(&event.Health{Connector: h.Connector})
		}
	}
	return delayq.Never
}

// Listed reports whether the route is in the config, or holds messages.
func (r *Route) Listed() bool { return r.settings.cfg != nil || r.index.messages.Len() > 0 }

// Gone reports whether nothing is left of the route but its remembered ids.
func (r *Route) Gone() bool {
	return r.removedAt != 0 && r.tx.Now >= r.removedAt.Add(removedLinger) && r.state.facts.byName == nil
}

// Close closes the route's connectors, and gives back its part of the budget.
func (r *Route) Close() {
	r.pool.closeTransports()
	r.state.env.Budget.add(-r.flights.weight)
}

// fireTimers follows messages' expiry, their send_at, and the end of their delays.
func (r *Route) fireTimers() {
	for range stepTimers {
		id, ok := r.backlog.timers.Pop(r.tx.Wall)
		if !ok {
			return
		}
		m, members := r.index.at(id), r.index.travelsWith(id)
		m.timer = 0
		switch {
		case r.flights.endUnwanted(members), m.phase == scheduled && r.jobs.apply(id): // a new serial would take it past them
		case m.phase == scheduled && r.index.extra(id).SendAt <= r.tx.Wall:
			if r.settings.rules.ordered {
				r.state.update(id, func(state *event.Message) { state.Serial, state.Joined = r.index.serial+1, true })
			}
			r.backlog.enqueue(members, queue.Back)
		case m.phase == scheduled, m.phase == delayed && id == members[0]:
			r.backlog.place(members, queue.Front)
		}
	}
}

// Outstanding is the number of requests that may yet be written, or await their answers.
func (r *Route) Outstanding() int { return len(r.flights.outstanding) }

// Launched is the number of requests that are with a sender.
func (r *Route) Launched() int { return r.flights.launched }

// LastReply is how long the route's last request waited for its answer.
func (r *Route) LastReply() time.Duration { return r.flights.lastReply }
