package config

import (
	"context"
	"strings"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// tenant checks a route's tenant, and that the route has one of that tenant's names.
func (c checker) tenant(path, name string, r *Route) {
	switch prefix := wire.TenantPrefix(r.Tenant); {
	case r.Tenant == "":
	case !wire.ValidTenant(r.Tenant):
		c.add(child(path, "tenant"), r.Tenant, wire.TenantRule)
	case !strings.HasPrefix(name, prefix) || name == prefix:
		c.add(child(path, "tenant"), r.Tenant, "the name of this tenant's route must start with %s, as in %shooks", prefix, prefix)
	}
}

// A route's name belongs for good to the tenant that first had it, or to the operator. All that is stored under the name
// (the backlog, dead letters, ids, counts and history) therefore keeps its tenant, without carrying it.
//
// kindOwner keys the tenant of a name whose route has been removed. It is written before the removal, and is never removed.
const kindOwner Kind = "owner"

// TenantOf returns the tenant whose route has or had that name. It is "" for the operator's, and for a name never used.
func (s *Snapshot) TenantOf(route string) string {
	if r := s.routes[partOf(route)].all()[route]; r != nil {
		return r.Tenant
	}
	return s.owners.byName[route]
}

// InScope reports whether the scope has the route of that name, which may have been removed.
func (s *Snapshot) InScope(scope protocol.RouteScope, route string) bool {
	return scope.Has(route, s.TenantOf(route))
}

// CountRoutes returns how many routes the tenant has, and how many names of removed ones.
func (s *Snapshot) CountRoutes(tenant string) (routes, removed int) {
	for _, part := range &s.routes {
		for _, r := range part.all() {
			if r.Tenant == tenant {
				routes++
			}
		}
	}
	for name, owner := range s.owners.byName {
		if owner == tenant && s.Route(name) == nil {
			removed++
		}
	}
	return routes, removed
}

// checkOwner refuses to give a name that has been used to another tenant.
func checkOwner(snapshot *Snapshot, state keyState, name string, r *Route) error {
	if state.revision == 0 || state.broken || snapshot.TenantOf(name) == r.Tenant {
		return nil
	}
	if owner := snapshot.TenantOf(name); owner != "" {
		return conflict("the name %s is the tenant %s's, as is all that was stored under it: keep tenant: %s, or give the route another name", name, owner, owner)
	}
	return conflict("the name %s is not free for a tenant, as what was stored under it has none: give the route another name", name)
}

// keepOwner notes the tenant of a route that is about to be removed.
func (l *lock) keepOwner(ctx context.Context, route string) error {
	key, tenant := entryKey(kindOwner, route), l.store.Current().TenantOf(route)
	state := l.store.key(key)
	if tenant == "" || state.present {
		return nil
	}
	_, err := l.write(ctx, key, []byte(tenant), state.revision)
	return err
}
