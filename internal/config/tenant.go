package config

import (
	"strings"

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
