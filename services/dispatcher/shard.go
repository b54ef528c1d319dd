package dispatcher

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/dedupe"
	"github.com/sluice/sluice/services/dispatcher/internal/route"
)

const (
	// lapsePause is how often a shard looks whether its lapsed lease has been renewed.
	lapsePause = 50 * time.Millisecond
	// clockStep is the least jump of the wall clock for which routes set their timers anew.
	clockStep = 100 * time.Millisecond
	// stepForgets bounds the ids that one Step forgets.
	stepForgets = 4096
	// stepEdits bounds the edited routes that one Step gives their new config.
	stepEdits = 64
)

// shard is the dispatcher's [journal.Stage]. It decodes the input and calls the routes. Like them it does no I/O.
type shard struct {
	index, shards int
	remember      dedupe.Limits
	memory        memory.Shares
	config        func() *config.Snapshot
	leased        func() bool
	env           route.Env

	journal  *journal.Journal
	timeline timeline
	routes   routeSet
	handOver handOver
	results  results
	recovery *format1.Recovery // nil once started

	// These are as of the last Step.
	applied    *config.Snapshot
	sending    bool
	wallOffset time.Duration
	// edited are the routes that have yet to be given their config as it is in applied.
	edited map[string]struct{}

	failed  error
	decoder record.Decoder
	bundle  record.Bundle
}

func (s *shard) open(j *journal.Journal, now time.Time) journal.Stage {
	s.journal, s.timeline.opened, s.recovery, s.routes = j, now, new(format1.Recovery), newRouteSet()
	s.env.Tx, s.env.IDs, s.env.Done = route.NewTx(j), dedupe.New(s.remember, j.Own.Hold), s.results.finish
	s.env.Route = func(name string) *route.Route { return s.route(name).Route }
	s.env.Limit = func(name string) *config.Limit { return s.applied.Limit(name) }
	s.env.ShardOf, s.env.Notices = func(route string) int { return s.applied.Shard(route, s.shards) }, route.NoticeUsage{}
	return s
}

func (s *shard) close() {
	for _, r := range s.routes.byName {
		r.Close()
	}
	if s.env.IDs != nil {
		s.env.IDs.Close()
	}
}

// at sets the time for the calls that follow, and returns it as a steady time.
func (s *shard) at(now time.Time) delayq.Instant {
	s.env.Tx.Now, s.env.Tx.Wall = s.timeline.instant(now), record.Instant(now)
	return s.env.Tx.Now
}

// route returns the route of that name, awake, for a call that changes it. One that the config lacks keeps its messages.
func (s *shard) route(name string) *tracked {
	r := s.routes.byName[name]
	if r == nil {
		r = s.routes.add(s.routes.sleeping[name].Wake(name, &s.env))
		delete(s.routes.sleeping, name)
		if s.recovery == nil {
			s.startRoute(r)
		}
	}
	return s.routes.touch(r)
}

func (s *shard) startRoute(r *tracked) {
	r.Start(s.configOf(r.Name()))
	r.SetCalendars(s.applied.Calendar)
}

// routeOf returns an attempt's route, for a sender's report.
func (s *shard) routeOf(now time.Time, a *route.Attempt) *tracked {
	s.at(now)
	return s.route(a.Route)
}

func (s *shard) Start(now time.Time) error {
	if at := s.at(now); s.journal.Inherited() {
		s.env.InheritedAt = at
	}
	s.env.IDs.Start()
	s.applied, s.recovery = s.config(), nil
	for _, r := range s.routes.sorted() {
		s.startRoute(r)
		s.routes.prune(r)
	}
	for name := range s.applied.ChangedRoutes(nil) {
		if s.owns(name) && !s.routes.has(name) {
			s.routes.prune(s.route(name))
		}
	}
	return nil
}

func (s *shard) owns(route string) bool { return s.env.ShardOf(route) == s.index }

// configOf returns a route's config. It is nil too if one of its limits cannot be read, since sending without would be wrong.
func (s *shard) configOf(name string) *config.Route {
	cfg := s.applied.Route(name)
	if cfg == nil || !s.owns(name) {
		return nil
	}
	for _, limit := range cfg.Limits() {
		if s.applied.Limit(limit) == nil {
			return nil
		}
	}
	return cfg
}

// configure takes in any change to the config. The routes that it changes are given theirs by applyEdit, a few at each Step.
func (s *shard) configure() {
	current, before := s.config(), s.applied
	if current == before {
		return
	}
	s.applied = current
	for name, cfg := range current.ChangedRoutes(before) {
		if cfg != nil && s.owns(name) || s.routes.has(name) {
			if s.edited == nil {
				s.edited = map[string]struct{}{}
			}
			s.edited[name] = struct{}{}
		}
	}
	if maps.Equal(current.Calendars(), before.Calendars()) {
		return
	}
	for name, r := range s.routes.byName {
		if _, edited := s.edited[name]; !edited && r.SetCalendars(current.Calendar) {
			s.routes.touch(r)
		}
	}
}

// applyEdit gives a route its new config, if it has been edited. No call of any route may be under way.
func (s *shard) applyEdit(name string) {
	if _, edited := s.edited[name]; !edited {
		return
	}
	delete(s.edited, name)
	if len(s.edited) == 0 {
		s.edited = nil // a map never shrinks
	}
	if r := s.routes.byName[name]; r != nil {
		s.routes.touch(r).Configure(s.configOf(name))
		r.SetCalendars(s.applied.Calendar)
	} else {
		s.routes.prune(s.route(name)) // which starts it under the new config
	}
}

// applyEdits applies up to stepEdits.
func (s *shard) applyEdits() {
	left := stepEdits
	for name := range s.edited {
		s.applyEdit(name)
		left--
		if left == 0 {
			return
		}
	}
}

// routeForInput returns a route for a message or a control, which must not find it under a config from before it was sent.
func (s *shard) routeForInput(name string) *tracked {
	s.applyEdit(name)
	return s.route(name)
}

func (s *shard) Consume(now time.Time, b *journal.Batch) {
	s.at(now)
	s.configure()
	for offset, rec := range b.Records.From(b.From) {
		if err := s.consume(rec, record.Location{Seq: b.Seq, Offset: offset, Size: len(rec)}, b.At(offset+len(rec))); err != nil {
			b.Reject(fmt.Errorf("record at %d: %w", offset, err))
		}
	}
	s.journal.Advance(b.End())
}

// consume takes one record of the input, after which the cursor is next.
func (s *shard) consume(rec record.Record, at record.Location, next journal.Cursor) error {
	d := s.decoder.Reset(rec.Body())
	switch {
	case rec.Kind() == record.KindBundle:
		if err := s.bundle.Decode(d); err != nil {
			return err
		}
		if slices.ContainsFunc(s.bundle.Members, func(m record.Member) bool { return !s.journal.Upstream.Plausible(m.Body.Seq) }) {
			return errImplausible
		}
		s.routeForInput(s.bundle.Route).Admit(&s.bundle, journal.Upstream, next)
	case rec.Kind() == record.KindControl:
		// A control may take several commits. If it is cut short it is read again, and does what is left.
		var control record.Control
		if err := control.Decode(d); err != nil {
			return err
		}
		s.results.begin(control.Token)
		s.routeForInput(control.Route).Control(&control)
		s.journal.Advance(next)
	case format1.IsMessage(rec):
		var m wire.Message
		if _, err := format1.Message(rec, d, &m); err != nil {
			return err
		}
		s.routeForInput(m.Route).Admit(&record.Bundle{To: m.To, Members: []record.Member{record.MemberOf(&m, at)}}, journal.Input, next)
	case rec.Kind() != record.KindMarker && !format1.IsBundleHead(rec):
		return fmt.Errorf("%w: unknown kind %d", record.ErrCorrupt, rec.Kind())
	}
	return nil
}

var errImplausible = fmt.Errorf("%w: a body lies far past the end of its log", record.ErrCorrupt)

func (s *shard) Step(now time.Time) (time.Time, error) {
	at, leased := s.at(now), s.leased()
	s.configure()
	s.applyEdits()
	wake := s.handOver.step(at)
	// What was cancelled while the shard had no owner is read before anything is sent.
	sending, offset := leased && s.journal.CaughtUp() && !s.handOver.halted, s.env.Tx.Wall.Sub(at)
	if sending != s.sending || (offset-s.wallOffset).Abs() > clockStep {
		s.sending, s.wallOffset = sending, offset
		for _, r := range s.routes.sorted() {
			s.routes.touch(r)
		}
	}
	wake = min(wake, s.routes.step(at, s.journal.Committed(), sending))
	switch {
	case s.env.IDs.Forget(s.env.Tx.Wall, stepForgets), len(s.edited) > 0:
		wake = at
	case !leased:
		wake = min(wake, at.Add(lapsePause))
	case wake == delayq.Never:
		return time.Time{}, s.failed
	}
	return s.timeline.time(wake), s.failed
}

// Flush has nothing to add, as each change is written when it is made.
func (s *shard) Flush(time.Time) {}

func (s *shard) Drain(now time.Time) bool {
	s.handOver.begin(s.at(now), &s.routes)
	return s.handOver.done()
}

// ReadsWhileDraining makes the shard a [journal.DrainReader].
func (s *shard) ReadsWhileDraining() bool { return !s.handOver.halted }
