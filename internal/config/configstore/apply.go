package configstore

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configcheck"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/pkg/wire"
)

// Veto is asked before a policy is removed. Its error refuses the whole change,
// and is wrapped in one that matches ErrConflict. A nil Veto allows all.
type Veto func(ctx context.Context, policy string) error

// plan is the writes that make the bucket hold a config.
type plan struct {
	changes    configdiff.Changes
	values     [][]byte // for each change; nil removes
	keys       map[string]keyState
	placements placements
}

// Plan returns what Apply would change, or the error that it would give.
func (s *Store) Plan(ctx context.Context, cfg *config.Config, veto Veto) (configdiff.Changes, error) {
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
func (s *Store) Apply(ctx context.Context, cfg *config.Config, veto Veto) (changes configdiff.Changes, err error) {
	err = s.withLock(ctx, func(l *lock) error {
		p, err := s.plan(ctx, cfg, veto)
		if err != nil {
			return err
		}
		changes = p.changes
		return l.execute(ctx, p)
	})
	return changes, err
}

// ApplyAtStart applies a server's own file, unless a server has already applied the same
// file at its start: a restart must not undo a later Apply. With a nil cfg it
// applies the starter, if nothing was ever stored.
func (s *Store) ApplyAtStart(ctx context.Context, cfg *config.Config, veto Veto) (changes configdiff.Changes, err error) {
	var file []byte
	needed := s.neverWritten
	if cfg != nil {
		file = fmt.Appendf(nil, "%x", sha256.Sum256(config.Encode(cfg).JSON()))
		needed = func() bool { return s.key(keyFile).digest != sha256.Sum256(file) }
	} else if cfg, err = configfile.Parse("the starter", []byte(configfile.Starter)); err != nil {
		return nil, err
	}
	// The usual start takes no lock, so that a crash cannot delay the next one.
	if err := s.Sync(ctx); err != nil || !needed() {
		return nil, err
	}
	err = s.withLock(ctx, func(l *lock) error {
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
			changes, err = p.changes, l.execute(ctx, p)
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

// namespace reads the deployment's namespace from the bucket's name.
func (s *Store) namespace() wire.Namespace {
	bucket := s.kv.Bucket()
	return wire.Namespace(bucket[:max(strings.LastIndexByte(bucket, '_'), 0)])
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
	for _, change := range p.changes {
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
		p.values = append(p.values, value)
	}
	return p, nil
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

func (l *lock) execute(ctx context.Context, p plan) error {
	if err := l.writePlacements(ctx, p.placements); err != nil {
		return err
	}
	var revision uint64
	for i, change := range p.changes {
		key := entryKey(change.Kind, change.Name)
		var err error
		if change.Kind == config.KindRoute && change.Action == configdiff.Removed {
			err = l.recordOwner(ctx, change.Name)
		}
		if err == nil {
			revision, err = l.write(ctx, key, p.values[i], p.keys[key].revision)
		}
		if err != nil {
			return fmt.Errorf("stopped at the %s %s, after %d of %d changes: %w", change.Kind, change.Name, i, len(p.changes), err)
		}
	}
	return l.store.awaitRevision(ctx, revision)
}
