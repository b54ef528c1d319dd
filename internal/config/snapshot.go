package config

import (
	"hash/maphash"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/pkg/wire"
)

// routeParts is how many maps hold a snapshot's routes. A new snapshot copies
// only those that changed, so a change costs little among many routes.
const routeParts = 256

var partSeed = maphash.MakeSeed()

type routePart struct{ routes map[string]*Route }

func partOf(name string) int { return int(maphash.String(partSeed, name) % routeParts) }

func (p *routePart) all() map[string]*Route {
	if p == nil {
		return nil
	}
	return p.routes
}

// calendarEntry is a calendar as written and as compiled.
type calendarEntry struct {
	spec     *Calendar
	compiled *calendar.Calendar
}

// Snapshot is the whole config at one moment. It is immutable. An entry that
// did not change is the same pointer in the next snapshot.
//
// A route or policy whose calendar cannot be read is left out, since running
// it round the clock would be wrong.
type Snapshot struct {
	routes      [routeParts]*routePart
	policies    entryMap[*Policy]
	calendars   entryMap[calendarEntry]
	people      entryMap[*Person]
	schedules   entryMap[*Schedule]
	overrides   entryMap[*[]wire.Override] // by schedule
	limits      entryMap[*Limit]
	placements  entryMap[placement] // by key
	tokens      entryMap[*Token]
	revocations entryMap[int]    // by tenant
	owners      entryMap[string] // the tenants of removed routes
	stale       chan struct{}

	sortOnce   sync.Once
	routeNames []string
	rotations  sync.Map // a schedule's name to its *oncall.Schedule, once asked for
}

// NewSnapshot returns a snapshot of cfg that is never stale, for use without a [Store].
func NewSnapshot(cfg *Config) (*Snapshot, error) {
	d := newDraft(&Snapshot{})
	for name, spec := range cfg.Calendars {
		compiled, err := spec.Compile()
		if err != nil {
			return nil, err
		}
		d.calendars.set(name, calendarEntry{spec, compiled})
	}
	for name, l := range cfg.Limits {
		d.limits.set(name, l)
	}
	for name, r := range cfg.Routes {
		d.setRoute(name, r)
	}
	for name, p := range cfg.Policies {
		d.policies.set(name, p)
	}
	d.people.byName, d.schedules.byName, d.tokens.byName = cfg.People, cfg.Schedules, cfg.Tokens
	return d.Snapshot, nil
}

// Stale returns a channel that is closed once a newer snapshot exists.
func (s *Snapshot) Stale() <-chan struct{} { return s.stale }

// Route returns the named route, or nil.
func (s *Snapshot) Route(name string) *Route {
	if r := s.routes[partOf(name)].all()[name]; r != nil && (r.Window == nil || s.Calendar(r.Window.Calendar) != nil) {
		return r
	}
	return nil
}

// Limit returns the named limit, or nil.
func (s *Snapshot) Limit(name string) *Limit { return s.limits.byName[name] }

// Policy returns the named policy, or nil.
func (s *Snapshot) Policy(name string) *Policy {
	if p := s.policies.byName[name]; p != nil && (p.Calendar == "" || s.Calendar(p.Calendar) != nil) {
		return p
	}
	return nil
}

// Calendar returns the named calendar. For "" it returns nil: round the clock.
func (s *Snapshot) Calendar(name string) *calendar.Calendar { return s.calendars.byName[name].compiled }

// Routes iterates over the routes, in no order.
func (s *Snapshot) Routes() iter.Seq2[string, *Route] { return s.ChangedRoutes(nil) }

// ChangedRoutes iterates, in no order, over the routes that differ from those
// in since, or whose limits do, giving nil for one that is gone. With a nil since
// it gives them all. Unless a calendar or a limit changed, its cost follows the changes, not the routes.
func (s *Snapshot) ChangedRoutes(since *Snapshot) iter.Seq2[string, *Route] {
	if since == nil {
		since = &Snapshot{}
	}
	return func(yield func(string, *Route) bool) {
		sameNamed := maps.Equal(s.calendars.byName, since.calendars.byName) && maps.Equal(s.limits.byName, since.limits.byName)
		for i, part := range &s.routes {
			if part == since.routes[i] && sameNamed {
				continue
			}
			for name := range part.all() {
				if r := s.Route(name); (r != since.Route(name) || r != nil && s.limitsDiffer(r, since)) && !yield(name, r) {
					return
				}
			}
			for name := range since.routes[i].all() {
				if part.all()[name] == nil && since.Route(name) != nil && !yield(name, nil) {
					return
				}
			}
		}
	}
}

func (s *Snapshot) limitsDiffer(r *Route, since *Snapshot) bool {
	for _, name := range r.Limits() {
		if s.Limit(name) != since.Limit(name) {
			return true
		}
	}
	return false
}

// Policies iterates over the policies, in the order of their names.
func (s *Snapshot) Policies() iter.Seq2[string, *Policy] {
	return func(yield func(string, *Policy) bool) {
		for name, p := range sorted(s.policies.byName) {
			if s.Policy(name) != nil && !yield(name, p) {
				return
			}
		}
	}
}

// RouteNames returns the routes' names, sorted. The caller must not change the slice.
func (s *Snapshot) RouteNames() []string {
	s.sortOnce.Do(func() {
		for name := range s.Routes() {
			s.routeNames = append(s.routeNames, name)
		}
		slices.Sort(s.routeNames)
	})
	return s.routeNames
}

// PolicyNames returns the policies' names, sorted.
func (s *Snapshot) PolicyNames() (names []string) {
	for name := range s.Policies() {
		names = append(names, name)
	}
	return names
}

// draft is the next snapshot, which shares with the last whatever it has not changed.
type draft struct {
	*Snapshot
	base *Snapshot
}

func newDraft(base *Snapshot) *draft {
	next := &Snapshot{routes: base.routes, stale: make(chan struct{}),
		policies: base.policies.shared(), calendars: base.calendars.shared(), limits: base.limits.shared(), placements: base.placements.shared(),
		people: base.people.shared(), schedules: base.schedules.shared(), overrides: base.overrides.shared(),
		tokens: base.tokens.shared(), revocations: base.revocations.shared(), owners: base.owners.shared()}
	return &draft{Snapshot: next, base: base}
}

func (d *draft) setRoute(name string, r *Route) {
	i := partOf(name)
	owned := d.routes[i] != d.base.routes[i]
	d.routes[i] = &routePart{set(d.routes[i].all(), owned, name, r)}
}

// entryMap holds one kind of entry. It is shared with the last snapshot until it is first changed.
type entryMap[V comparable] struct {
	byName map[string]V
	owned  bool
}

func (m entryMap[V]) shared() entryMap[V] { return entryMap[V]{byName: m.byName} }

func (m *entryMap[V]) set(name string, v V) {
	m.byName, m.owned = set(m.byName, m.owned, name, v), true
}

// set returns m with the entry set, or removed if v is zero. It changes m only if owned.
func set[V comparable](m map[string]V, owned bool, name string, v V) map[string]V {
	if !owned {
		shared := m
		m = make(map[string]V, len(shared)+1)
		maps.Copy(m, shared)
	}
	var zero V
	if m[name] = v; v == zero {
		delete(m, name)
	}
	return m
}
