package lease

import (
	"cmp"
	"maps"
	"slices"
)

// table is one service's entry in the bucket: who is alive, and who owns each shard. Every replica
// rewrites it by compare-and-swap, so a renewal, a takeover and a release are each one atomic write.
type table struct {
	Members map[string]member `json:"members"`
	// Owners has a name for each shard, or "" where it is free.
	Owners []string `json:"owners"`
}

type member struct {
	// Beat changes with each renewal that is written.
	Beat    uint64 `json:"beat"`
	Leaving bool   `json:"leaving,omitempty"`
	// Troubles has, by shard, what its holder has given to [Lease.Report].
	Troubles map[int]string `json:"troubles,omitempty"`
}

func (t *table) clone() table { return table{maps.Clone(t.Members), slices.Clone(t.Owners)} }

func (t *table) equalButForBeats(other table) bool {
	return slices.Equal(t.Owners, other.Owners) && maps.EqualFunc(t.Members, other.Members, func(a, b member) bool {
		return a.Leaving == b.Leaving && maps.Equal(a.Troubles, b.Troubles)
	})
}

// remove takes a member out, and frees its shards.
func (t *table) remove(name string) {
	delete(t.Members, name)
	for shard, owner := range t.Owners {
		if owner == name {
			t.Owners[shard] = ""
		}
	}
}

func (t *table) owned(name string) (shards []int) {
	for shard, owner := range t.Owners {
		if owner == name {
			shards = append(shards, shard)
		}
	}
	return shards
}

// share is how many shards a member should own. The remainder goes to those who own most, so that
// as few shards as possible move.
func (t *table) share(name string) int {
	staying := slices.DeleteFunc(slices.Collect(maps.Keys(t.Members)), func(n string) bool { return t.Members[n].Leaving })
	slices.SortFunc(staying, func(a, b string) int {
		return cmp.Or(cmp.Compare(len(t.owned(b)), len(t.owned(a))), cmp.Compare(a, b))
	})
	rank := slices.Index(staying, name)
	switch {
	case rank < 0:
		return 0
	case rank < len(t.Owners)%len(staying):
		return len(t.Owners)/len(staying) + 1
	default:
		return len(t.Owners) / len(staying)
	}
}

// fill gives a member free shards up to its share, and returns those that it owns beyond it.
func (t *table) fill(name string) (surplus []int) {
	share, owned := t.share(name), t.owned(name)
	if len(owned) >= share {
		return owned[share:]
	}
	free := t.owned("")
	for _, shard := range free[:min(len(free), share-len(owned))] {
		t.Owners[shard] = name
	}
	return nil
}
