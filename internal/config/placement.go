package config

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/protocol"
)

// Routes that share a limit must share a shard, where one process keeps the limit exact. So a route may be placed on
// another shard than that of its name's hash. Its placement, and the limit's, is a key of the bucket, shard.KIND.NAME,
// which is written before the route and is never removed: the shard may still hold a backlog, ids or what a quota has spent.
const placementPrefix = "shard."

// placed is a route or a limit.
type placed struct {
	kind Kind
	name string
}

func (p placed) key() string    { return placementPrefix + entryKey(p.kind, p.name) }
func (p placed) String() string { return fmt.Sprintf("the %s %s", p.kind, p.name) }

type placement struct {
	shard  int
	stored bool
}

// Shard says which of n shards holds a route.
func (s *Snapshot) Shard(route string, n int) int {
	if len(s.placements.byName) > 0 {
		if p := s.placements.byName[placed{KindRoute, route}.key()]; p.stored {
			return p.shard
		}
	}
	return protocol.Shard(route, n)
}

// loadPlacement puts a stored placement into the draft, and reports whether the key is one.
func (d *draft) loadPlacement(key string, data []byte, shards int) (isPlacement bool, err error) {
	if !strings.HasPrefix(key, placementPrefix) {
		return false, nil
	}
	shard, err := strconv.Atoi(string(data))
	if err != nil || shard < 0 || shard >= shards {
		return true, fmt.Errorf("not one of the %d shards", shards)
	}
	d.placements.set(key, placement{shard, true})
	return true, nil
}

// placements are those that a change must write first.
type placements map[placed]int

// place finds a shard for each of these routes that names a limit, and for those limits. It returns the placements
// that are new, or an error if something that has its shard would have to share a limit with something on another.
func (s *Store) place(snapshot *Snapshot, keys func(string) keyState, routes map[string]*Route) (placements, error) {
	linked := map[placed][]placed{}
	for name, r := range sorted(routes) {
		for _, limit := range r.Limits() {
			route, limit := placed{KindRoute, name}, placed{KindLimit, limit}
			linked[route], linked[limit] = append(linked[route], limit), append(linked[limit], route)
		}
	}
	// shardOf says where something is, if it has ever been anywhere. A removed route's key stays, with no value.
	shardOf := func(p placed) (int, bool) {
		if p.kind == KindRoute {
			return snapshot.Shard(p.name, s.shards), keys(entryKey(p.kind, p.name)).revision != 0
		}
		at := snapshot.placements.byName[p.key()]
		return at.shard, at.stored
	}
	added := placements{}
	for name := range sorted(routes) {
		group := takeGroup(linked, placed{KindRoute, name})
		if len(group) == 0 {
			continue
		}
		shard, anchor := protocol.Shard(name, s.shards), placed{}
		for _, p := range group {
			switch at, fixed := shardOf(p); {
			case !fixed:
			case anchor == placed{}:
				shard, anchor = at, p
			case at != shard:
				return nil, conflict("%s is on shard %d and %s on shard %d, but what shares a limit must share a shard: "+
					"give a route a name that has not been used, which is placed with its limit; or export the store, and import it with --config", anchor, shard, p, at)
			}
		}
		for _, p := range group {
			if at, fixed := shardOf(p); at != shard || !fixed && p.kind == KindLimit {
				added[p] = shard
			}
		}
	}
	return added, nil
}

// takeGroup removes from linked all that is linked to start, directly or not, and returns it.
func takeGroup(linked map[placed][]placed, start placed) (group []placed) {
	for next := []placed{start}; len(next) > 0; next = next[1:] {
		if more, ok := linked[next[0]]; ok {
			delete(linked, next[0])
			group, next = append(group, next[0]), append(next, more...)
		}
	}
	slices.SortFunc(group, func(a, b placed) int { return cmp.Compare(a.key(), b.key()) })
	return group
}

func (l *lock) writePlacements(ctx context.Context, all placements) error {
	for p, shard := range all {
		if _, err := l.write(ctx, p.key(), []byte(strconv.Itoa(shard)), l.store.key(p.key()).revision); err != nil {
			return fmt.Errorf("placing %s: %w", p, err)
		}
	}
	return nil
}
