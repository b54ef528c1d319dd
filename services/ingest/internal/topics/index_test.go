package topics

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

func matches(pattern, topic []string) bool {
	if len(pattern) == 0 || len(topic) == 0 {
		return len(pattern) == len(topic)
	}
	return pattern[0] == ">" || (pattern[0] == "*" || pattern[0] == topic[0]) && matches(pattern[1:], topic[1:])
}

// scan is the index's naive twin.
func scan(routes map[string]*config.Route, topic, tenant string) (names []string) {
	for name, r := range routes {
		if r.Subscribe != nil && (r.Tenant == "" || r.Tenant == tenant || tenant == wire.AllTenants) &&
			slices.ContainsFunc(r.Subscribe.Topics, func(p string) bool { return matches(strings.Split(p, "."), strings.Split(topic, ".")) }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func TestTheIndexAgreesWithAScanThroughEdits(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	words := func(last string, choices ...string) string {
		for range rng.IntN(3) {
			last = pick(choices...) + "." + last
		}
		return last
	}
	routes := map[string]*config.Route{}
	var snapshot *config.Snapshot
	x := New(func() *config.Snapshot { return snapshot }, 3)
	match := func(topic, tenant string) (names []string) {
		snapshot, _ = config.NewSnapshot(&config.Config{Routes: maps.Clone(routes)})
		found := x.Match(nil, topic, tenant)
		for i, s := range found {
			if names = append(names, s.Name); i > 0 && s.Shard < found[i-1].Shard || s.Shard != protocol.Shard(s.Name, 3) {
				t.Fatalf("%s is out of place", s.Name)
			}
		}
		slices.Sort(names)
		return names
	}
	for range 2000 {
		switch name, r := fmt.Sprint("r", rng.IntN(20)), (&config.Route{Tenant: pick("", "acme", "bolt")}); rng.IntN(6) {
		case 0:
			delete(routes, name)
		case 1:
			routes[name] = r
		default:
			routes[name], r.Subscribe = r, new(config.Subscribe)
			for range 1 + rng.IntN(3) {
				r.Subscribe.Topics = append(r.Subscribe.Topics, words(pick("a", "b", "*", ">"), "a", "b", "*"))
			}
		}
		topic, tenant := words(pick("a", "b"), "a", "b", "c"), pick("", "acme", "other", "*")
		if got, want := match(topic, tenant), scan(routes, topic, tenant); !slices.Equal(got, want) {
			t.Fatalf("%s for %q: got %v, want %v", topic, tenant, got, want)
		}
	}
	clear(routes)
	if match("a", ""); len(x.nodes)+len(x.roots)+len(x.byName) > 0 {
		t.Errorf("%d nodes and %d roots are left with no routes", len(x.nodes), len(x.roots))
	}
}
