package configstore

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
	ct "github.com/sluice/sluice/internal/config/configtest"
	"github.com/sluice/sluice/internal/protocol"
)

// sharing is a config whose routes, each given as NAME or NAME:LIMIT:LIMIT, have a connector for each limit.
func sharing(routes ...string) *config.Config {
	yaml := "limits: { one: { rate: 1/s }, two: { quota: [9/d], reserve: 10% } }\nroutes:\n"
	for _, route := range routes {
		parts := strings.Split(route, ":")
		connectors := "{ name: own, stdout: {} }"
		for _, limit := range parts[1:] {
			connectors += fmt.Sprintf(", { name: %s, limit: %[1]s, stdout: {} }", limit)
		}
		yaml += fmt.Sprintf("  %s: { connectors: [%s] }\n", parts[0], connectors)
	}
	return ct.Must(configfile.Parse("test", []byte(yaml)))
}

func TestRoutesThatShareALimitShareAShard(t *testing.T) {
	if protocol.Shard("a", testShards) == protocol.Shard("b", testShards) {
		t.Fatal("the test needs two names that hash apart")
	}
	for _, c := range []struct {
		name     string
		applies  [][]string
		together string // the routes that are on the shard of a's hash, or the refusal
	}{
		{"new routes", [][]string{{"a:one", "b:one"}}, "a b"},
		{"a new one joins an old one", [][]string{{"a"}, {"a:one", "b:one"}}, "a b"},
		{"through two limits", [][]string{{"a:one", "c:one:two", "b:two"}}, "a b c"},
		{"a limit stays where it has spent", [][]string{{"a:one"}, {}, {"b:one"}}, "b"},
		{"a route stays when it leaves the limit", [][]string{{"a:one", "b:one"}, {"b"}}, "b"},
		{"two old routes", [][]string{{"a", "b"}, {"a:one", "b:one"}}, "export"},
		{"a removed route, which may hold a backlog", [][]string{{"b"}, {"a:one"}, {"a:one", "b:one"}}, "has not been used"},
	} {
		s := open(t, bucket(t))
		var err error
		for _, routes := range c.applies {
			_, err = s.Apply(t.Context(), sharing(routes...), nil)
		}
		var together []string
		for _, name := range s.Current().RouteNames() {
			if s.Current().Shard(name, testShards) == protocol.Shard("a", testShards) {
				together = append(together, name)
			}
		}
		if err == nil && strings.Join(together, " ") != c.together || err != nil && (!errors.Is(err, ErrConflict) || !strings.Contains(err.Error(), c.together)) {
			t.Errorf("%s: got %v, %v; want %s", c.name, together, err, c.together)
		}
	}
}

func TestARouteMadeThroughTheAPIIsPlacedWithItsLimitAndKeepsIt(t *testing.T) {
	kv := bucket(t)
	s := open(t, kv)
	ct.Must(s.Apply(t.Context(), sharing("a:one"), nil))
	route := func(limit string) *config.Route {
		return ct.Must(configfile.ParseRoute("b", fmt.Appendf(nil, `{"connectors": [{"name": "c", "limit": %q, "stdout": {}}]}`, limit)))
	}
	if _, err := s.PutRoute(t.Context(), "b", route("on")); err == nil || !strings.Contains(err.Error(), "no such limit") {
		t.Errorf("an unknown limit: %v", err)
	}
	ct.Must(s.PutRoute(t.Context(), "b", route("one")))
	if got := open(t, kv).Current().Shard("b", testShards); got != protocol.Shard("a", testShards) {
		t.Errorf("another process finds it on shard %d", got)
	}
	if _, err := s.Apply(t.Context(), &config.Config{}, nil); !errors.Is(err, ErrConflict) || !strings.Contains(err.Error(), "needs the limit one") {
		t.Errorf("removing its limit: %v", err)
	}
}
