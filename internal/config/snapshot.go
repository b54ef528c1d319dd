package config

import (
	"hash/maphash"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/protocol"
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

// Snapshot is the whole config at one moment. It is immutable. An entry that
// did not change is the same pointer in the next snapshot.
//
// A route or policy whose calendar cannot be read is left out, since running
// it round the clock would be wrong.
type Snapshot struct {
	routes      [routeParts]*routePart
	policies    entryMap[*Policy]
	calendars   entryMap[*Calendar]
	compiled    entryMap[*calendar.Calendar]
	people      entryMap[*Person]
	schedules   entryMap[*Schedule]
	overrides   entryMap[*[]wire.Override] // by schedule
	limits      entryMap[*Limit]
	routeShards entryMap[placement]
	limitShards entryMap[placement]
	tokens      entryMap[*Token]
	revocations entryMap[int]    // by tenant
	owners      entryMap[string] // the tenants of removed routes
	stale       chan struct{}

	sortOnce   sync.Once
	routeNames []string
	rotations  sync.Map // a schedule's name to its *oncall.Schedule, once asked for
}

// NewSnapshot returns a snapshot of cfg that is never stale, for use without a store.
func NewSnapshot(cfg *Config) (*Snapshot, error) {
	d := NewDraft(&Snapshot{})
	for name, spec := range cfg.Calendars {
		if err := d.SetCalendar(name, spec); err != nil {
			return nil, err
		}
	}
	for name, r := range cfg.Routes {
		d.SetRoute(name, r)
	}
	s := d.Snapshot()
	s.limits.byName, s.policies.byName = maps.Clone(cfg.Limits), maps.Clone(cfg.Policies)
	s.people.byName, s.schedules.byName, s.tokens.byName = cfg.People, cfg.Schedules, cfg.Tokens
	return s, nil
}

// Config returns every entry as it was written, including those that are left out for want of their calendar.
// The caller must not change the maps. Its cost follows the number of routes.
func (s *Snapshot) Config() *Config {
	routes := map[string]*Route{}
	for _, part := range &s.routes {
		maps.Copy(routes, part.all())
	}
	return &Config{
		Routes: routes, Limits: s.limits.byName, Policies: s.policies.byName, Calendars: s.calendars.byName,
		People: s.people.byName, Schedules: s.schedules.byName, Tokens: s.tokens.byName,
	}
}

// Limits returns the named limits. The caller must not change the map.
func (s *Snapshot) Limits() map[string]*Limit { return s.limits.byName }

// Calendars returns the calendars as they were written. The caller must not change the map.
func (s *Snapshot) Calendars() map[string]*Calendar { return s.calendars.byName }

// MarkStale closes the channel that Stale returns. Whoever publishes the next snapshot calls it, once.
func (s *Snapshot) MarkStale() { close(s.stale) }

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
func (s *Snapshot) Calendar(name string) *calendar.Calendar { return s.compiled.byName[name] }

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
		for name, p := range Sorted(s.policies.byName) {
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

// Sorted iterates over a map in the order of its keys.
func Sorted[V any](m map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}

// placement is a stored shard. The zero value is none, which shard 0 is not.
type placement struct {
	shard  int
	stored bool
}

// Shard says which of n shards holds a route: that of its name's hash, unless it was placed with a limit.
func (s *Snapshot) Shard(route string, n int) int {
	if p := s.routeShards.byName[route]; p.stored {
		return p.shard
	}
	return protocol.Shard(route, n)
}

// LimitShard says which of n shards keeps a limit that routes share.
func (s *Snapshot) LimitShard(limit string, n int) int {
	if shard, placed := s.LimitPlacement(limit); placed {
		return shard
	}
	return protocol.Shard(limit, n)
}

// LimitPlacement returns a limit's shard, if a route has ever named it.
func (s *Snapshot) LimitPlacement(limit string) (shard int, placed bool) {
	p := s.limitShards.byName[limit]
	return p.shard, p.stored
}
