// Package route is one route of the dispatcher: its messages, its recipients, its connectors and its jobs. It
// decides what goes next, through which connector and when, and what an answer leads to. It does no I/O and reads no clock.
//
// What must outlive an owner changes only through events (state.go). Everything else, such as the queue and the
// timers, is rebuilt from that and the config. After any call the shard calls [Route.Step], which alone says when
// the route must next be stepped.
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

// Route is one route.
type Route struct {
	name string
	env  *Env
	tx   *Tx

	// These are stored.
	index  index
	facts  facts
	totals *event.Totals
	usage  usage

	cfg    *config.Route // nil while the config lacks the route: its messages wait
	rules  rules
	delays []time.Duration
	window window

	queue    *queue.Queue[recipientState]
	timers   delayq.Heap[slab.ID] // of messages, by the wall clock
	pool     pool
	limits   *pacer.Limits
	rate     *pacer.Limit // over all connectors, or nil
	turns    turns
	bundling bundling
	flights  flights
	jobs     jobs
	outage   outage
	hosted   *sharedLimit // if the route is only there to keep that

	delivered gauge
	lastHour  lastHour
	removedAt delayq.Instant // when a route that the config lacks was found empty

	droppedDeadAt delayq.Instant // when keep_dead was last applied, by the wall clock
}

// rules are the settings on which a waiting message's place depends.
type rules struct {
	ordered bool
	// These are the most that any connector's quotas allow, for priority 1 and for the rest; 0 for no bound.
	maxUrgentCost, maxCost int64
	ttl                    time.Duration
	// These decide how long a recipient is passed over.
	wait                  time.Duration
	maxMessages, maxBytes int
	destinationRate       config.Rate
}

// New returns a route that is ready for [Route.Apply], and then for [Route.Start].
func New(name string, env *Env) *Route {
	r := &Route{name: strings.Clone(name), env: env, tx: env.Tx, totals: new(event.Totals)}
	r.facts.space = &env.Tx.journal.Own
	r.queue = queue.New[recipientState](func(id slab.ID) *queue.Entry { return &r.index.at(id).Entry })
	return r
}

// Name is the route's name.
func (r *Route) Name() string { return r.name }

// Start ends recovery, under a config that is nil if it lacks the route.
func (r *Route) Start(cfg *config.Route) {
	if factOf[*event.Totals](&r.facts, r.totals.Name()) == nil {
		r.totals = new(event.Totals) // only events that have since been superseded were counted
	}
	r.limits = pacer.NewLimits(spending{r}, r.env.InheritedAt)
	r.outage, r.lastHour.started = newOutage(r.totals.Failing), r.tx.Now
	r.index.sort()
	r.configure(cfg)
	r.resumeJobs()
	for _, hold := range factsOf[*event.Hold](&r.facts) {
		r.holdUntil(r.queue.Intern(hold.To), hold.Until)
	}
	r.placeFrom(r.index.arrivals.Front())
	r.bundling.waited = r.index.serial
}

// Configure applies an edit; nil removes the route from the config.
func (r *Route) Configure(cfg *config.Route) {
	before := r.rules
	r.Revoke()
	if r.configure(cfg); r.rules != before {
		r.beginJob(event.Job{Action: event.Requeue}, "")
	}
}

func (r *Route) configure(cfg *config.Route) {
	r.cfg, r.window, r.removedAt = cfg, window{}, 0
	if r.configurePool(); cfg == nil {
		return // the rules stand for the backlog
	}
	r.configureReporting()
	r.delays = cfg.RetryDelays()
	r.rules = rules{ordered: cfg.Ordered, ttl: cfg.TTL.Std(), wait: cfg.BundleWait(), destinationRate: cfg.DestinationRate}
	r.rules.maxUrgentCost, r.rules.maxCost = r.pool.MaxCost(true), r.pool.MaxCost(false)
	r.rules.maxMessages, r.rules.maxBytes = cfg.BundleLimits()
	r.queue.Ordered = cfg.Ordered
	r.rate = r.limits.Get(r.tx.Now, event.Limit{Scope: event.RouteRate}, delayq.Rate(cfg.Rate))
	r.delivered.expect(r.allowance())
}

// SetCalendars gives the route's window its calendar, and reports whether that has changed.
func (r *Route) SetCalendars(named func(string) *calendar.Calendar) (changed bool) {
	if r.cfg == nil || r.cfg.Window == nil || named(r.cfg.Window.Calendar) == r.window.calendar {
		return false
	}
	r.Revoke()
	r.window = window{calendar: named(r.cfg.Window.Calendar), exempt: r.cfg.Window.ExceptPriority}
	return true
}

// Wake says when a route must next be stepped, if nothing else happens to it: at a steady time, or once a commit is on
// disk, whichever is first. Each may be Never.
type Wake struct{ At, Commit delayq.Instant }

// Step does a bounded part of what is due. With send false it stages nothing.
func (r *Route) Step(send bool) Wake {
	now := r.tx.Now
	r.stepFlights()
	r.fireTimers()
	r.queue.Advance(now, stepTimers)
	at := r.watchHealth()

	// Only one commit may wait behind the one in flight, or a job would hold up everyone's.
	if r.tx.journal.Seq() <= r.tx.journal.Committed()+2 {
		r.runJobs(stepJob)
	}
	if send { // a replay that was ordered while the shard had no owner comes first
		at = min(at, r.dropOldDead())
	}
	send = send && r.cfg != nil && !r.totals.Paused && !r.jobs.requeueing()
	at = min(at, r.watchOutage(send), r.send(send), r.hosted.step(), r.retire())
	r.watchQuotas()
	r.lastHour.waiting.Set(r.age(), r.index.waiting())

	at = min(at, r.limits.Forget(now, delayq.Rate(r.rules.destinationRate), stepTimers), r.facts.expire(now, stepTimers))
	wake := Wake{min(at, r.tx.steady(r.timers.Next()), r.queue.NextAdvance(), r.flights.timers.Next()), r.flights.awaitedCommit()}
	if len(r.jobs.pending) > 0 {
		wake.Commit = min(wake.Commit, delayq.Instant(r.tx.journal.Seq())-2)
	}
	return wake
}

// retire forgets the counts and connectors of a route that the config lacks, once it is empty. It returns when to look again.
func (r *Route) retire() delayq.Instant {
	if r.Listed() || r.flights.count > 0 || r.hosted.inUse() {
		r.removedAt = 0
		return delayq.Never
	}
	if r.removedAt = cmp.Or(r.removedAt, r.tx.Now); r.tx.Now < r.removedAt.Add(removedLinger) {
		return r.removedAt.Add(removedLinger)
	}
	if factOf[*event.Totals](&r.facts, r.totals.Name()) != nil {
		r.emit(&event.Totals{Removed: true})
	}
	for _, h := range factsOf[*event.Health](&r.facts) {
		if h.Connector != "" { // a limit's hold runs out by itself
			r.emit(&event.Health{Connector: h.Connector})
		}
	}
	return delayq.Never
}

// Listed reports whether the route is in the config, or holds messages.
func (r *Route) Listed() bool { return r.cfg != nil || r.index.messages.Len() > 0 }

// Gone reports whether nothing is left of the route but its remembered ids.
func (r *Route) Gone() bool {
	return r.removedAt != 0 && r.tx.Now >= r.removedAt.Add(removedLinger) && r.facts.byName == nil
}

// Close closes the route's connectors, and gives back its part of the budget.
func (r *Route) Close() {
	r.pool.closeTransports()
	r.env.Budget.add(-r.flights.weight)
}
