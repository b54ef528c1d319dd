package configstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/protocol"
)

// Routes that share a limit must share a shard, where one process keeps the limit exact. So a route may be placed on
// another shard than that of its name's hash. Its placement, and the limit's, is a key of the bucket, shard.KIND.NAME,
// which is written before the route and is never removed: the shard may still hold a backlog, ids or what a quota has spent.
const placementPrefix = "shard."

// shardedEntry names a route or a limit.
type shardedEntry struct {
	kind config.Kind
	name string
}

func (p shardedEntry) key() string    { return placementPrefix + entryKey(p.kind, p.name) }
func (p shardedEntry) String() string { return fmt.Sprintf("the %s %s", p.kind, p.name) }

// loadPlacement puts into the draft the stored shard of the route or limit with that key.
func loadPlacement(d *config.Draft, key string, data []byte, shards int) error {
	shard, err := strconv.Atoi(string(data))
	if err != nil || shard < 0 || shard >= shards {
		return fmt.Errorf("not one of the %d shards", shards)
	}
	if kind, name, _ := splitKey(key); kind == config.KindRoute {
		d.PlaceRoute(name, shard)
	} else {
		d.PlaceLimit(name, shard)
	}
	return nil
}

// placements has the shards that a change must store before its entries.
type placements map[shardedEntry]int

// assignShards finds a shard for each of these routes that names a limit, and for those limits. It returns the placements
// that are new, or an error if something that has its shard would have to share a limit with something on another.
func (s *Store) assignShards(snapshot *config.Snapshot, keys func(string) keyState, routes map[string]*config.Route) (placements, error) {
	linked := map[shardedEntry][]shardedEntry{}
	for name, r := range config.Sorted(routes) {
		for _, limit := range r.Limits() {
			route, limit := shardedEntry{config.KindRoute, name}, shardedEntry{config.KindLimit, limit}
			linked[route], linked[limit] = append(linked[route], limit), append(linked[limit], route)
		}
	}
	// shardOf says where something is, if it has ever been anywhere. A removed route's key stays, with no value.
	shardOf := func(p shardedEntry) (int, bool) {
		if p.kind == config.KindRoute {
			return snapshot.Shard(p.name, s.shards), keys(entryKey(p.kind, p.name)).revision != 0
		}
		return snapshot.LimitPlacement(p.name)
	}
	added := placements{}
	for name := range config.Sorted(routes) {
		group := takeGroup(linked, shardedEntry{config.KindRoute, name})
		if len(group) == 0 {
			continue
		}
		shard, anchor := protocol.Shard(name, s.shards), shardedEntry{}
		for _, p := range group {
			switch at, fixed := shardOf(p); {
			case !fixed:
			case anchor == shardedEntry{}:
				shard, anchor = at, p
			case at != shard:
				return nil, conflict("%s is on shard %d and %s on shard %d, but what shares a limit must share a shard: "+
					"give a route a name that has not been used, which is placed with its limit; or export the store, and import it with --config", anchor, shard, p, at)
			}
		}
		for _, p := range group {
			if at, fixed := shardOf(p); at != shard || !fixed && p.kind == config.KindLimit {
				added[p] = shard
			}
		}
	}
	return added, nil
}

// takeGroup removes from linked all that is linked to start, directly or not, and returns it.
func takeGroup(linked map[shardedEntry][]shardedEntry, start shardedEntry) (group []shardedEntry) {
	for next := []shardedEntry{start}; len(next) > 0; next = next[1:] {
		if more, ok := linked[next[0]]; ok {
			delete(linked, next[0])
			group, next = append(group, next[0]), append(next, more...)
		}
	}
	slices.SortFunc(group, func(a, b shardedEntry) int { return cmp.Compare(a.key(), b.key()) })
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
