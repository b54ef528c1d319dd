package admission

import (
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// tenantShare is how many times the room that is left a tenant's routes may hold together: three quarters of what the
// others leave. That is more than one route may, so an endpoint that is down leaves room for the tenant's others.
const tenantShare = 3

// checkTenant refuses a claim whose tenant is over its share, of the store or of memory, with the claims before it in its
// batch. It goes by the last reading alone, as each replica admits only a part of the room on one reading.
func (b *budget) checkTenant(c Claim, before Load) decision {
	holder := protocol.TenantHolder(c.Tenant)
	over := func(holds, adds, free int64) bool { return holds > 0 && holds+adds > tenantShare*(free-adds) }
	m, owned, _ := b.memoryOf(false)
	var share string
	switch {
	case over(b.held(Claim{Name: holder}), before.stored()+c.stored(), b.capacity-b.owned):
		share = "the store"
	case over(m.held(holder), before.Memory+c.Memory, m.limit-owned):
		share = "memory"
	default:
		return decision{}
	}
	return decision{refusal: problem.New(wire.CodeRouteFull, "the routes of the tenant %s have no room for more in their share of %s: "+
		"wait for them to drain, or drop their dead letters", c.Tenant, share)}
}
