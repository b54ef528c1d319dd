package config

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pkg/wire"
)

// ErrConflict matches, by errors.Is, a valid change that is refused because of
// what is stored. A change that is itself wrong gives an *Error.
var ErrConflict = errors.New("conflict with the stored config")

// ErrNotFound is returned for deleting a route that does not exist.
var ErrNotFound = errors.New("no such route")

type conflictError struct{ error }

func (e conflictError) Is(target error) bool { return target == ErrConflict }
func (e conflictError) Unwrap() error        { return e.error }

func conflict(format string, args ...any) error { return conflictError{fmt.Errorf(format, args...)} }

// Veto is asked before a policy is removed. Its error refuses the whole change,
// and is wrapped in one that matches ErrConflict. A nil Veto allows all.
type Veto func(ctx context.Context, policy string) error

// plan is the writes that make the bucket hold a config.
type plan struct {
	changes    Changes
	values     [][]byte // for each change; nil removes
	keys       map[string]keyState
	placements placements
}

// Plan returns what Apply would change, or the error that it would give.
func (s *Store) Plan(ctx context.Context, cfg *Config, veto Veto) (Changes, error) {
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	p, err := s.plan(ctx, cfg, veto)
	return p.changes, err
}

// Apply makes the stored config equal cfg, apart from routes made through the
// API, which it leaves alone. Applies take turns. One that is refused changes
// nothing. One that is cut short leaves a config in which every name still
// resolves, and applying again finishes it.
func (s *Store) Apply(ctx context.Context, cfg *Config, veto Veto) (changes Changes, err error) {
	err = s.locked(ctx, func(l *lock) error {
		p, err := s.plan(ctx, cfg, veto)
		if err != nil {
			return err
		}
		changes = p.changes
		return l.carryOut(ctx, p)
	})
	return changes, err
}

// ApplyAtStart applies a server's own file, unless it is the one that a server
// last applied so: a restart must not undo a later Apply. With a nil cfg it
// applies the starter, if nothing was ever stored.
func (s *Store) ApplyAtStart(ctx context.Context, cfg *Config, veto Veto) (changes Changes, err error) {
	var file []byte
	needed := s.neverWritten
	if cfg != nil {
		file = fmt.Appendf(nil, "%x", sha256.Sum256(encode(cfg).appendJSON(nil, forStore)))
		needed = func() bool { return s.key(keyFile).digest != sha256.Sum256(file) }
	} else if cfg, err = Parse("the starter", []byte(Starter)); err != nil {
		return nil, err
	}
	// The usual start takes no lock, so that a crash cannot delay the next one.
	if err := s.Sync(ctx); err != nil || !needed() {
		return nil, err
	}
	err = s.locked(ctx, func(l *lock) error {
		if !needed() {
			return nil
		}
		p, err := s.plan(ctx, cfg, veto)
		if err != nil {
			return err
		}
		// Forget the last file first: after a crash halfway, either file must apply again.
		revision, err := l.write(ctx, keyFile, nil, p.keys[keyFile].revision)
		if err == nil {
			changes, err = p.changes, l.carryOut(ctx, p)
		}
		if err == nil {
			_, err = l.write(ctx, keyFile, file, revision)
		}
		return err
	})
	return changes, err
}

func (s *Store) neverWritten() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.keys {
		if key != keySync && key != keyLock {
			return false
		}
	}
	return true
}

func (s *Store) checker() checker {
	bucket := s.kv.Bucket()
	return checker{report: newReport(""), namespace: wire.Namespace(bucket[:max(strings.LastIndexByte(bucket, '_'), 0)])}
}

func (s *Store) plan(ctx context.Context, cfg *Config, veto Veto) (plan, error) {
	c := s.checker()
	if c.config(cfg); c.result() != nil {
		return plan{}, c.result()
	}
	s.mu.Lock()
	snapshot, keys := s.Current(), maps.Clone(s.keys)
	s.mu.Unlock()

	stored, err := filePart(snapshot, keys, cfg)
	if err != nil {
		return plan{}, err
	}
	p := plan{changes: Diff(stored, cfg), keys: keys}
	if p.placements, err = s.place(snapshot, func(key string) keyState { return keys[key] }, cfg.Routes); err != nil {
		return plan{}, err
	}
	for _, change := range p.changes {
		var value []byte
		switch {
		case change.Action == Removed && change.Kind == KindPolicy && veto != nil:
			if err := veto(ctx, change.Name); err != nil {
				return plan{}, conflict("cannot remove the policy %s: %w", change.Name, err)
			}
		case change.Action == Removed:
		case change.Kind == KindToken:
			value, err = encodeEntry(cfg.Tokens[change.Name], false)
		case change.Kind == KindRoute:
			if err := checkOwner(snapshot, keys[entryKey(KindRoute, change.Name)], change.Name, cfg.Routes[change.Name]); err != nil {
				return plan{}, err
			}
			value, err = encodeEntry(cfg.Routes[change.Name], false)
		case change.Kind == KindLimit:
			value, err = encodeEntry(cfg.Limits[change.Name], false)
		case change.Kind == KindPolicy:
			value, err = encodeEntry(cfg.Policies[change.Name], false)
		case change.Kind == KindPerson:
			value, err = encodeEntry(cfg.People[change.Name], false)
		case change.Kind == KindSchedule:
			value, err = encodeEntry(cfg.Schedules[change.Name], false)
		default:
			value, err = encodeEntry(cfg.Calendars[change.Name], false)
		}
		if err != nil {
			return plan{}, fmt.Errorf("%s %s: %w", change.Kind, change.Name, err)
		}
		p.values = append(p.values, value)
	}
	return p, nil
}

// filePart returns the stored entries that cfg replaces, or an error if cfg
// clashes with a route made through the API. An entry that cannot be read
// stands as an empty one, so that it is written again or removed.
func filePart(snapshot *Snapshot, keys map[string]keyState, cfg *Config) (*Config, error) {
	stored := &Config{
		Routes: map[string]*Route{}, Limits: map[string]*Limit{}, Policies: map[string]*Policy{}, Calendars: map[string]*Calendar{},
		People: map[string]*Person{}, Schedules: map[string]*Schedule{}, Tokens: map[string]*Token{},
	}
	var clashes []string
	for key, state := range keys {
		kind, name, ok := splitKey(key)
		if !ok || !state.present || !kind.inFile() {
			continue
		}
		route := snapshot.routes[partOf(name)].all()[name]
		switch {
		case state.api && cfg.Routes[name] != nil:
			clashes = append(clashes, fmt.Sprintf("the route %s was made through the API: delete it there, or rename the one in the file", name))
		case state.api && route != nil && route.Window != nil && cfg.Calendars[route.Window.Calendar] == nil:
			clashes = append(clashes, fmt.Sprintf("the route %s, made through the API, needs the calendar %s", name, route.Window.Calendar))
		case state.api && route != nil:
			for _, limit := range route.Limits() {
				if cfg.Limits[limit] == nil {
					clashes = append(clashes, fmt.Sprintf("the route %s, made through the API, needs the limit %s", name, limit))
				}
			}
			for _, target := range route.targets() {
				if cfg.Routes[target] == nil && !keys[entryKey(KindRoute, target)].api {
					clashes = append(clashes, fmt.Sprintf("the route %s, made through the API, needs the route %s", name, target))
				}
			}
		case state.api:
		case kind == KindToken:
			stored.Tokens[name] = readable(snapshot.tokens.byName[name], state)
		case kind == KindLimit:
			stored.Limits[name] = readable(snapshot.limits.byName[name], state)
		case kind == KindRoute:
			stored.Routes[name] = readable(route, state)
		case kind == KindPolicy:
			stored.Policies[name] = readable(snapshot.policies.byName[name], state)
		case kind == KindPerson:
			stored.People[name] = readable(snapshot.people.byName[name], state)
		case kind == KindSchedule:
			stored.Schedules[name] = readable(snapshot.schedules.byName[name], state)
		default:
			stored.Calendars[name] = readable(snapshot.calendars.byName[name].spec, state)
		}
	}
	if len(clashes) > 0 {
		slices.Sort(clashes)
		return nil, conflict("%s", strings.Join(clashes[:min(len(clashes), maxProblems)], "\n"))
	}
	return stored, nil
}

func readable[T any](entry *T, state keyState) *T {
	if state.broken {
		return new(T)
	}
	return entry
}

func (l *lock) carryOut(ctx context.Context, p plan) error {
	if err := l.writePlacements(ctx, p.placements); err != nil {
		return err
	}
	var revision uint64
	for i, change := range p.changes {
		key := entryKey(change.Kind, change.Name)
		var err error
		if change.Kind == KindRoute && change.Action == Removed {
			err = l.keepOwner(ctx, change.Name)
		}
		if err == nil {
			revision, err = l.write(ctx, key, p.values[i], p.keys[key].revision)
		}
		if err != nil {
			return fmt.Errorf("stopped at the %s %s, after %d of %d changes: %w", change.Kind, change.Name, i, len(p.changes), err)
		}
	}
	return l.store.reach(ctx, revision)
}

// PutRoute stores a route from [ParseRoute], and reports whether it is new. It
// refuses to replace a route of the config file.
func (s *Store) PutRoute(ctx context.Context, name string, route *Route) (created bool, err error) {
	if !wire.ValidName(name) {
		return false, &Error{Problems: []Problem{{Field: "route", Reason: nameRule}}}
	}
	if route.Window != nil || route.OnEnd != nil || route.OnHealth != nil || len(maps.Collect(route.Limits())) > 0 {
		_, created, err = s.EditRoute(ctx, name, func(*Snapshot) (*Route, error) { return route, nil })
		return created, err
	}
	// It names nothing, so one conditional write is safe.
	value, err := encodeEntry(route, true)
	if err != nil {
		return false, err
	}
	key := entryKey(KindRoute, name)
	for synced := false; ; synced = true {
		state := s.key(key)
		refusal := checkOwner(s.Current(), state, name, route)
		if state.present && !state.api {
			refusal = fromFile(name)
		}
		if refusal != nil && synced {
			return false, refusal
		} else if refusal == nil {
			revision, err := s.kv.Update(ctx, key, value, state.revision)
			if err == nil {
				return !state.present, s.reach(ctx, revision)
			}
			if !errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
				return false, fmt.Errorf("store the route %s: %w", name, err)
			}
		}
		if err := s.Sync(ctx); err != nil {
			return false, err
		}
	}
}

// prepareRoute checks that all which a route names exists, and places it with its limits.
func (l *lock) prepareRoute(ctx context.Context, name string, route *Route) error {
	s := l.store
	c, snapshot := s.checker(), s.Current()
	c.referToRoutes("", name, route, snapshot.Route, func(yield func(string) bool) { slices.Values(snapshot.RouteNames())(yield) })
	if c.referToLimits("", route, snapshot.limits.byName); route.Window != nil {
		refer(c, "window.calendar", "calendar", route.Window.Calendar, snapshot.calendars.byName)
	}
	if err := c.result(); err != nil {
		return err
	}
	placements, err := s.place(snapshot, s.key, map[string]*Route{name: route})
	if err != nil {
		return err
	}
	return l.writePlacements(ctx, placements)
}

// DeleteRoute removes a route, unless a policy, a person or another route names it. A route of the config
// file comes back when the file is next applied.
func (s *Store) DeleteRoute(ctx context.Context, name string) error {
	key := entryKey(KindRoute, name)
	return s.locked(ctx, func(l *lock) error {
		state := s.key(key)
		if !state.present {
			return ErrNotFound
		}
		for policy, p := range sorted(s.Current().policies.byName) {
			for field, route := range p.routes() {
				if route == name {
					return conflict("the policy %s names the route %s in %s: change the policy first", policy, name, field)
				}
			}
		}
		for other, r := range s.Current().Routes() {
			for field, target := range r.targets() {
				if target == name && other != name {
					return conflict("the route %s names the route %s in %s: change that first", other, name, field)
				}
			}
		}
		for person, steps := range sorted(s.Current().people.byName) {
			if slices.ContainsFunc(*steps, func(step Step) bool { return step.Route == name }) {
				return conflict("a step of the person %s names the route %s: change that first", person, name)
			}
		}
		if err := l.keepOwner(ctx, name); err != nil {
			return err
		}
		revision, err := l.write(ctx, key, nil, state.revision)
		if err != nil {
			return err
		}
		return s.reach(ctx, revision)
	})
}
