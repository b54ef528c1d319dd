package config

import (
	"github.com/sluice/sluice/internal/protocol"
)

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
