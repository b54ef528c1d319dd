package configstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configcheck"
	"github.com/sluice/sluice/pkg/wire"
)

// PutRoute stores a route from [ParseRoute], and reports whether it is new. It
// refuses to replace a route of the config file.
func (s *Store) PutRoute(ctx context.Context, name string, route *config.Route) (created bool, err error) {
	if !wire.ValidName(name) {
		return false, &configcheck.Error{Problems: []configcheck.Problem{{Field: "route", Reason: configcheck.NameRule}}}
	}
	if route.Window != nil || route.OnEnd != nil || route.OnHealth != nil || len(maps.Collect(route.Limits())) > 0 {
		_, created, err = s.EditRoute(ctx, name, func(*config.Snapshot) (*config.Route, error) { return route, nil })
		return created, err
	}
	// The route refers to no other entry, so one conditional write is enough, without the lock.
	value, err := encodeEntry(route, true)
	if err != nil {
		return false, err
	}
	key := entryKey(config.KindRoute, name)
	for synced := false; ; synced = true {
		state := s.key(key)
		refusal := checkOwner(s.Current(), state, name, route)
		if state.present && !state.api {
			refusal = errFromFile(name)
		}
		if refusal != nil && synced {
			return false, refusal
		} else if refusal == nil {
			revision, err := s.kv.Update(ctx, key, value, state.revision)
			if err == nil {
				return !state.present, s.awaitRevision(ctx, revision)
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

// EditRoute stores what edit makes of the named route, and reports whether that is new. edit is given the latest config,
// and returns a route as [ParseRoute] does. Edits take turns. A route of the config file is refused.
func (s *Store) EditRoute(ctx context.Context, name string, edit func(*config.Snapshot) (*config.Route, error)) (route *config.Route, created bool, err error) {
	err = s.withLock(ctx, func(l *lock) error {
		seen := s.key(entryKey(config.KindRoute, name))
		if route, err = edit(s.Current()); err != nil {
			return err
		}
		if err := checkOwner(s.Current(), seen, name, route); err != nil {
			return err
		}
		if seen.present && !seen.api {
			return errFromFile(name)
		}
		value, err := encodeEntry(route, true)
		if err == nil {
			err = l.prepareRoute(ctx, name, route)
		}
		if err != nil {
			return err
		}
		revision, err := l.write(ctx, entryKey(config.KindRoute, name), value, seen.revision)
		created = !seen.present
		if err != nil {
			return err
		}
		return s.awaitRevision(ctx, revision)
	})
	return route, created, err
}

func errFromFile(route string) error {
	return conflict("the route %s comes from the config file: change it there, and apply the file", route)
}

// prepareRoute checks that all which a route names exists, and places it with its limits.
func (l *lock) prepareRoute(ctx context.Context, name string, route *config.Route) error {
	s := l.store
	snapshot := s.Current()
	if err := configcheck.References(snapshot, name, route); err != nil {
		return err
	}
	placements, err := s.assignShards(snapshot, s.key, map[string]*config.Route{name: route})
	if err != nil {
		return err
	}
	return l.writePlacements(ctx, placements)
}

// DeleteRoute removes a route, unless a policy, a person or another route names it. A route of the config
// file comes back when the file is next applied.
func (s *Store) DeleteRoute(ctx context.Context, name string) error {
	key := entryKey(config.KindRoute, name)
	return s.withLock(ctx, func(l *lock) error {
		state := s.key(key)
		if !state.present {
			return ErrNotFound
		}
		all := s.Current().Config()
		for policy, p := range config.Sorted(all.Policies) {
			for field, route := range p.NamedRoutes() {
				if route == name {
					return conflict("the policy %s names the route %s in %s: change the policy first", policy, name, field)
				}
			}
		}
		for other, r := range all.Routes {
			for field, target := range r.NamedRoutes() {
				if target == name && other != name {
					return conflict("the route %s names the route %s in %s: change that first", other, name, field)
				}
			}
		}
		for person, steps := range config.Sorted(all.People) {
			if slices.ContainsFunc(*steps, func(step config.Step) bool { return step.Route == name }) {
				return conflict("a step of the person %s names the route %s: change that first", person, name)
			}
		}
		if err := l.recordOwner(ctx, name); err != nil {
			return err
		}
		revision, err := l.write(ctx, key, nil, state.revision)
		if err != nil {
			return err
		}
		return s.awaitRevision(ctx, revision)
	})
}
