// Package configcheck holds settings to the rules that no one field's tag can state, and reports what is wrong with a
// config without showing its secrets. It does no I/O.
package configcheck

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/document"
	"github.com/sluice/sluice/internal/suggest"
	"github.com/sluice/sluice/pkg/wire"
)

// checker holds a config to the rules that no one field's tag can state. It
// must cope with the zero values that the decoder leaves after a problem.
type checker struct {
	*Report
	namespace wire.Namespace
}

func (c checker) config(cfg *config.Config) {
	for name, cal := range config.Sorted(cfg.Calendars) {
		c.calendar(document.Child("calendars", name), cal)
	}
	for name, l := range config.Sorted(cfg.Limits) {
		c.limit(document.Child("limits", name), l)
	}
	for name, r := range config.Sorted(cfg.Routes) {
		path := document.Child("routes", name)
		c.route(path, r)
		c.tenant(path, name, r)
		c.limitReferences(path, r, cfg.Limits)
		c.routeReferences(path, name, r, func(name string) *config.Route { return cfg.Routes[name] }, maps.Keys(cfg.Routes))
		if r.Window != nil {
			checkReference(c, document.Child(path, "window.calendar"), "calendar", r.Window.Calendar, cfg.Calendars)
		}
	}
	c.onCall(cfg)
	c.tokens(cfg.Tokens)
	keyOwners := map[string]string{}
	for name, p := range config.Sorted(cfg.Policies) {
		path := document.Child("policies", name)
		c.policy(path, p)
		c.recipients(path, p, cfg)
		checkReference(c, document.Child(path, "calendar"), "calendar", p.Calendar, cfg.Calendars)
		for field, route := range p.NamedRoutes() {
			checkReference(c, document.Child(path, field), "route", route, cfg.Routes)
		}
		if !p.RoutingKey.IsZero() {
			key := string(config.Encode(&p.RoutingKey).JSON())
			if owner, taken := keyOwners[key]; taken {
				c.Add(document.Child(path, "routing_key"), "", "the policy %s has the same key, and a key selects one policy", owner)
			}
			keyOwners[key] = name
		}
	}
}

func checkReference[V any](c checker, path, what, name string, known map[string]V) {
	if _, ok := known[name]; ok || name == "" {
		return
	}
	hint := ""
	if !c.Full() {
		hint = suggest.Hint(name, slices.Sorted(maps.Keys(known)))
	}
	c.Add(path, name, "no such %s; %s", what, hint)
}

func checkSize[T any](c checker, path string, entry *T) {
	if len(config.Encode(entry).JSON()) > config.MaxEntryBytes {
		c.Add(path, "", "is larger than %s", config.Size(config.MaxEntryBytes))
	}
}

// Config adds to r each rule that cfg breaks. No connector may publish to the namespace's own subjects.
func Config(r *Report, namespace wire.Namespace, cfg *config.Config) {
	checker{r, namespace}.config(cfg)
}

// Route adds to r each rule that a route breaks by itself, whatever else the config holds.
func Route(r *Report, name string, route *config.Route) {
	c := checker{r, wire.DefaultNamespace}
	c.route("", route)
	c.tenant("", name, route)
}

// References returns an *Error if a route names a route, limit or calendar that the snapshot lacks.
func References(snapshot *config.Snapshot, name string, route *config.Route) error {
	c := checker{Report: NewReport("")}
	names := func(yield func(string) bool) { slices.Values(snapshot.RouteNames())(yield) } // sorted only for an error
	c.routeReferences("", name, route, snapshot.Route, names)
	c.chainThrough(snapshot, name, route)
	c.limitReferences("", route, snapshot.Limits())
	if route.Window != nil {
		checkReference(c, "window.calendar", "calendar", route.Window.Calendar, snapshot.Calendars())
	}
	return c.Err()
}
