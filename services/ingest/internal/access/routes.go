package access

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// What a tenant's token may make. The operator's token may exceed these for a tenant, whose later edits keep that.
const (
	maxRoutes = 100
	// maxRemoved bounds the names of removed routes, each of which the store remembers.
	maxRemoved    = 2000
	maxRouteBytes = 16 << 10
	maxConnectors = 4
	maxTopics     = 64
	maxRetries    = 20
	// A route that gives no rate has maxPerSecond, and a connector that gives no max_in_flight has defaultInFlight.
	maxPerSecond                 = 1000
	defaultInFlight, maxInFlight = 8, 16
	maxTimeout                   = config.Duration(time.Minute)
	maxBundleBytes               = 1 << 20
	maxKeep                      = config.Duration(30 * 24 * time.Hour)
)

// CheckName refuses a name under which the caller may not make a route. The answer does not depend on what exists.
func (c *Caller) CheckName(name string) error {
	prefix := wire.TenantPrefix(c.Tenant)
	switch {
	case c.Tenant != "" && (len(name) <= len(prefix) || name[:len(prefix)] != prefix):
		return problem.Field(wire.CodeForbidden, "route", "the names of this token's routes start with %s, as in %shooks", prefix, prefix)
	case !c.Scope("").Has(name, c.Tenant):
		return problem.Field(wire.CodeForbidden, "route", "this token may make only the routes that it names: %v", []string(c.Routes))
	}
	return nil
}

// Restrict refuses a route that the caller may not make. For a tenant's token it also sets the route's tenant and that
// tenant's defaults. A setting that the route already had passes, since whoever set it was allowed to.
func (c *Caller) Restrict(cfg *config.Snapshot, name string, route *config.Route) error {
	if !c.Narrowed() {
		return nil
	}
	var before []violation
	if old := c.Route(cfg, name); old != nil {
		before = c.violations(cfg, name, old)
	} else if err := c.checkRouteCount(cfg, name); err != nil {
		return err
	}
	if c.Tenant != "" {
		route.Tenant, route.Rate = c.Tenant, cmp.Or(route.Rate, config.Rate{N: maxPerSecond, Per: time.Second})
		for i := range route.Connectors {
			route.Connectors[i].MaxInFlight = cmp.Or(route.Connectors[i].MaxInFlight, defaultInFlight)
		}
	}
	for _, o := range c.violations(cfg, name, route) {
		if !slices.ContainsFunc(before, o.same) {
			return o.problem
		}
	}
	return nil
}

func (c *Caller) checkRouteCount(cfg *config.Snapshot, name string) error {
	if c.Tenant == "" {
		return nil
	}
	switch routes, removed := cfg.CountRoutes(c.Tenant); {
	case routes >= maxRoutes:
		return problem.New(wire.CodeConflict, "a tenant may have %d routes: delete one first", maxRoutes)
	case removed >= maxRemoved && cfg.TenantOf(name) != c.Tenant:
		return problem.New(wire.CodeConflict, "a tenant may leave %d names unused: give the route the name of one that was deleted", maxRemoved)
	}
	return nil
}

// violation is one setting that the caller may not make.
type violation struct {
	problem *wire.Problem
	value   string
}

func (o violation) same(other violation) bool {
	return o.problem.Field == other.problem.Field && o.value == other.value
}

type violations []violation

// forbid adds a violation for a field and its value.
func forbid[T any](list *violations, field string, value T, format string, args ...any) {
	*list = append(*list, violation{problem.Field(wire.CodeForbidden, field, format, args...), fmt.Sprint(value)})
}

func atMost[T cmp.Ordered](list *violations, field string, value, most T, unit string) {
	if value > most {
		*list = append(*list, violation{problem.Field(wire.CodeInvalid, field, "is at most %v%s for a tenant", most, unit), fmt.Sprint(value)})
	}
}

func (c *Caller) violations(cfg *config.Snapshot, name string, r *config.Route) (list violations) {
	const operators = "only a token that is not narrowed may set this"
	for i, limit := range r.Limits() {
		forbid(&list, fmt.Sprintf("connectors[%d].limit", i), limit, operators)
	}
	if r.Window != nil {
		forbid(&list, "window", *r.Window, operators)
	}
	target := func(field, route, to string) {
		if route != name && c.Route(cfg, route) == nil {
			list = append(list, violation{problem.InField(field, problem.Unknown(wire.CodeInvalid, "route", route, c.RouteNames(cfg))), route + " " + to})
		}
	}
	if r.OnEnd != nil {
		target("on_end", r.OnEnd.Route, r.OnEnd.To)
	}
	if r.OnHealth != nil {
		target("on_health", r.OnHealth.Route, r.OnHealth.To)
	}
	if r.Subscribe != nil {
		for _, topic := range r.Subscribe.Topics {
			if !c.coversTopic(topic) {
				forbid(&list, "subscribe.topics", topic, "this token may not subscribe to %q; %s", topic, c.topicsHint())
			}
		}
	}
	if c.Tenant != "" {
		list = append(list, tenantViolations(r)...)
	}
	return list
}

func tenantViolations(r *config.Route) (list violations) {
	const operators = "a tenant's token may not set this"
	for _, header := range r.ForwardHeaders {
		forbid(&list, "forward_headers", header, operators)
	}
	atMost(&list, "route", config.Size(r.StoredBytes()), maxRouteBytes, "")
	atMost(&list, "connectors", len(r.Connectors), maxConnectors, " connectors")
	atMost(&list, "retry.delays", len(r.RetryDelays()), maxRetries, " retries")
	atMost(&list, "give_up_after", r.GiveUpAfter, maxKeep, "")
	atMost(&list, "keep_dead", r.KeepDead, maxKeep, "")
	if !r.Rate.IsZero() {
		atMost(&list, "rate", float64(r.Rate.N)/r.Rate.Per.Seconds(), maxPerSecond, "/s")
	}
	if r.Subscribe != nil {
		atMost(&list, "subscribe.topics", len(r.Subscribe.Topics), maxTopics, " topics")
	}
	if r.Bundle != nil {
		atMost(&list, "bundle.max_bytes", r.Bundle.MaxBytes, maxBundleBytes, "")
	}
	for i := range r.Connectors {
		conn, at := &r.Connectors[i], fmt.Sprintf("connectors[%d].", i)
		atMost(&list, at+"max_in_flight", conn.MaxInFlight, maxInFlight, "")
		atMost(&list, at+conn.Kind()+".timeout", config.Duration(conn.Timeout()), maxTimeout, "")
		if conn.Stdout != nil {
			forbid(&list, at+"stdout", "", operators)
		}
	}
	return list
}
