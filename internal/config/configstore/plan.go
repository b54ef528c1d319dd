package configstore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configcheck"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/pkg/wire"
)

// plan is the writes that make the bucket hold a config.
type plan struct {
	changes    configdiff.Changes // as people are shown them
	writes     []write            // the same, in the order in which they are made
	keys       map[string]keyState
	placements placements
}

// write is a change, with the entry to store. A nil value removes it.
type write struct {
	configdiff.Change
	value []byte
}

func (s *Store) plan(ctx context.Context, cfg *config.Config, veto Veto) (plan, error) {
	r := configcheck.NewReport("")
	configcheck.Config(r, s.namespace(), cfg)
	if err := r.Err(); err != nil {
		return plan{}, err
	}
	s.mu.Lock()
	snapshot, keys := s.Current(), maps.Clone(s.keys)
	s.mu.Unlock()

	stored, err := entriesFromFile(snapshot.Config(), keys, cfg)
	if err != nil {
		return plan{}, err
	}
	p := plan{changes: configdiff.Diff(stored, cfg), keys: keys}
	if p.placements, err = s.assignShards(snapshot, func(key string) keyState { return keys[key] }, cfg.Routes); err != nil {
		return plan{}, err
	}
	for _, change := range inWriteOrder(p.changes, stored.Routes, cfg.Routes) {
		var value []byte
		switch {
		case change.Action == configdiff.Removed && change.Kind == config.KindPolicy && veto != nil:
			if err := veto(ctx, change.Name); err != nil {
				return plan{}, conflict("cannot remove the policy %s: %w", change.Name, err)
			}
		case change.Action == configdiff.Removed:
		case change.Kind == config.KindToken:
			value, err = encodeEntry(cfg.Tokens[change.Name], false)
		case change.Kind == config.KindRoute:
			if err := checkOwner(snapshot, keys[entryKey(config.KindRoute, change.Name)], change.Name, cfg.Routes[change.Name]); err != nil {
				return plan{}, err
			}
			value, err = encodeEntry(cfg.Routes[change.Name], false)
		case change.Kind == config.KindLimit:
			value, err = encodeEntry(cfg.Limits[change.Name], false)
		case change.Kind == config.KindPolicy:
			value, err = encodeEntry(cfg.Policies[change.Name], false)
		case change.Kind == config.KindPerson:
			value, err = encodeEntry(cfg.People[change.Name], false)
		case change.Kind == config.KindSchedule:
			value, err = encodeEntry(cfg.Schedules[change.Name], false)
		default:
			value, err = encodeEntry(cfg.Calendars[change.Name], false)
		}
		if err != nil {
			return plan{}, fmt.Errorf("%s %s: %w", change.Kind, change.Name, err)
		}
		p.writes = append(p.writes, write{change, value})
	}
	return p, nil
}

// namespace reads the deployment's namespace from the bucket's name.
func (s *Store) namespace() wire.Namespace {
	bucket := s.kv.Bucket()
	return wire.Namespace(bucket[:max(strings.LastIndexByte(bucket, '_'), 0)])
}

// entriesFromFile returns the stored entries that cfg replaces, or an error if cfg
// clashes with a route made through the API. An entry that cannot be read
// stands as an empty one, so that it is written again or removed.
func entriesFromFile(all *config.Config, keys map[string]keyState, cfg *config.Config) (*config.Config, error) {
	stored := &config.Config{
		Routes: map[string]*config.Route{}, Limits: map[string]*config.Limit{}, Policies: map[string]*config.Policy{}, Calendars: map[string]*config.Calendar{},
		People: map[string]*config.Person{}, Schedules: map[string]*config.Schedule{}, Tokens: map[string]*config.Token{},
	}
	var conflicts []string
	for key, state := range keys {
		kind, name, ok := splitKey(key)
		if !ok || !state.present || !inFile(kind) {
			continue
		}
		route := all.Routes[name]
		switch {
		case state.api && cfg.Routes[name] != nil:
			conflicts = append(conflicts, fmt.Sprintf("the route %s was made through the API: delete it there, or rename the one in the file", name))
		case state.api && route != nil && route.Window != nil && cfg.Calendars[route.Window.Calendar] == nil:
			conflicts = append(conflicts, fmt.Sprintf("the route %s, made through the API, needs the calendar %s", name, route.Window.Calendar))
		case state.api && route != nil:
			for _, limit := range route.Limits() {
				if cfg.Limits[limit] == nil {
					conflicts = append(conflicts, fmt.Sprintf("the route %s, made through the API, needs the limit %s", name, limit))
				}
			}
			for _, target := range route.NamedRoutes() {
				if cfg.Routes[target] == nil && !keys[entryKey(config.KindRoute, target)].api {
					conflicts = append(conflicts, fmt.Sprintf("the route %s, made through the API, needs the route %s", name, target))
				}
			}
		case state.api:
		case kind == config.KindToken:
			stored.Tokens[name] = orEmptyIfBroken(all.Tokens[name], state)
		case kind == config.KindLimit:
			stored.Limits[name] = orEmptyIfBroken(all.Limits[name], state)
		case kind == config.KindRoute:
			stored.Routes[name] = orEmptyIfBroken(route, state)
		case kind == config.KindPolicy:
			stored.Policies[name] = orEmptyIfBroken(all.Policies[name], state)
		case kind == config.KindPerson:
			stored.People[name] = orEmptyIfBroken(all.People[name], state)
		case kind == config.KindSchedule:
			stored.Schedules[name] = orEmptyIfBroken(all.Schedules[name], state)
		default:
			stored.Calendars[name] = orEmptyIfBroken(all.Calendars[name], state)
		}
	}
	if len(conflicts) > 0 {
		slices.Sort(conflicts)
		return nil, conflict("%s", strings.Join(conflicts[:min(len(conflicts), configcheck.MaxProblems)], "\n"))
	}
	return stored, nil
}

func orEmptyIfBroken[T any](entry *T, state keyState) *T {
	if state.broken {
		return new(T)
	}
	return entry
}

// inWriteOrder reorders the changes of routes, so that each route is written after those to which it sends notices,
// and removed before them. No moment of an apply then has an on_end that leads nowhere, or round in a cycle.
func inWriteOrder(changes configdiff.Changes, before, after map[string]*config.Route) configdiff.Changes {
	ordered := slices.Clone(changes)
	for rest := ordered; len(rest) > 0; {
		removes, n := rest[0].Action == configdiff.Removed, 1
		for n < len(rest) && rest[n].Kind == rest[0].Kind && (rest[n].Action == configdiff.Removed) == removes {
			n++
		}
		switch {
		case rest[0].Kind != config.KindRoute:
		case removes:
			sortTargetsFirst(rest[:n], before)
			slices.Reverse(rest[:n])
		default:
			sortTargetsFirst(rest[:n], after)
		}
		rest = rest[n:]
	}
	return ordered
}

// sortTargetsFirst sorts changes of routes topologically. A cycle, which on_health may form, is broken anywhere.
func sortTargetsFirst(changes configdiff.Changes, routes map[string]*config.Route) {
	rank, next := map[string]int{}, 0
	var visit func(name string)
	visit = func(name string) {
		if _, seen := rank[name]; seen || routes[name] == nil {
			return
		}
		rank[name] = 0
		for _, target := range routes[name].NamedRoutes() {
			visit(target)
		}
		next++
		rank[name] = next
	}
	for _, change := range changes {
		visit(change.Name)
	}
	slices.SortFunc(changes, func(a, b configdiff.Change) int { return rank[a.Name] - rank[b.Name] })
}
