package access

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// The names of the callers that have no token of the config's. None is a valid name there.
const (
	OperatorName  = "--token"
	SendName      = "--send-token"
	AnonymousName = "(no token)"
)

// Caller is the holder of a token. It is immutable.
type Caller struct{ wire.Token }

// Has reports whether the token has the permission.
func (c *Caller) Has(p wire.Permission) bool { return slices.Contains(c.May, p) }

func (c *Caller) hasAll(all []wire.Permission) bool {
	return !slices.ContainsFunc(all, func(p wire.Permission) bool { return !c.Has(p) })
}

// Scope returns the routes that the caller sees, and unless tenant is "" only that tenant's.
func (c *Caller) Scope(tenant string) protocol.RouteScope {
	scope := protocol.RouteScope{Tenant: c.Tenant, Routes: c.Routes, None: c.Narrowed() && c.Tenant == "" && len(c.Routes) == 0}
	if scope.Tenant == "" {
		scope.Tenant = tenant
	} else if tenant != "" && tenant != scope.Tenant {
		scope.None = true
	}
	return scope
}

// SeesRoute reports whether the name is one that the caller may know of. It need not be in the config.
func (c *Caller) SeesRoute(cfg *config.Snapshot, route string) bool {
	return !c.Narrowed() || cfg.InScope(c.Scope(""), route)
}

// Route returns a route of the config, or nil if there is none that the caller sees.
func (c *Caller) Route(cfg *config.Snapshot, name string) *config.Route {
	if !c.SeesRoute(cfg, name) {
		return nil
	}
	return cfg.Route(name)
}

// RouteNames returns those that the caller sees, sorted. The slice must not be changed.
func (c *Caller) RouteNames(cfg *config.Snapshot) []string {
	if !c.Narrowed() {
		return cfg.RouteNames()
	}
	var names []string
	for name, r := range cfg.Routes() {
		if c.Scope("").Has(name, r.Tenant) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// SeesPolicy is [Caller.SeesRoute] for a policy.
func (c *Caller) SeesPolicy(policy string) bool { return !c.Narrowed() || c.Policies.Match(policy) }

// PolicyNames is [Caller.RouteNames] for policies.
func (c *Caller) PolicyNames(cfg *config.Snapshot) []string {
	return slices.DeleteFunc(cfg.PolicyNames(), func(name string) bool { return !c.SeesPolicy(name) })
}

// CheckCommand refuses an action that the token does not allow. One that may only operate cannot open or move a ticket.
func (c *Caller) CheckCommand(action wire.Action) error {
	switch action {
	case wire.ActionAck, wire.ActionPause, wire.ActionResume, wire.ActionResolve:
		return nil
	default:
		if c.Has(wire.MaySend) {
			return nil
		}
		return problem.Field(wire.CodeForbidden, "action", "%s needs a token that may send", action)
	}
}

// Publish refuses an event whose topic the token does not name, and gives it the token's tenant.
func (c *Caller) Publish(event *wire.Message) error {
	if !c.coversTopic(event.Topic) {
		return problem.Field(wire.CodeForbidden, "topic", "this token may not publish to %q; %s", wire.Clip(event.Topic, 100), c.topicsHint())
	}
	if c.Tenant != "" {
		event.Tenant = c.Tenant
	}
	return nil
}

// coversTopic reports whether the token names every topic that pattern matches.
func (c *Caller) coversTopic(pattern string) bool {
	return !c.Narrowed() || slices.ContainsFunc(c.Topics, func(allowed string) bool { return covers(allowed, pattern) })
}

func (c *Caller) topicsHint() string {
	if len(c.Topics) == 0 {
		return "it names no topics"
	}
	return "its topics are " + wire.Clip(strings.Join(c.Topics, ", "), 500)
}

// covers reports whether outer matches every topic that inner does.
func covers(outer, inner string) bool {
	for {
		o, outerRest, outerMore := strings.Cut(outer, ".")
		i, innerRest, innerMore := strings.Cut(inner, ".")
		switch {
		case o == ">":
			return true
		case i == ">", o != "*" && o != i:
			return false
		case !outerMore || !innerMore:
			return outerMore == innerMore
		}
		outer, inner = outerRest, innerRest
	}
}
