package admission

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/protocol"
)

func TestATenantGainsNoRoomWithMoreRoutes(t *testing.T) {
	s := newStore()
	holding := func(bytes int64) {
		s.read(time.Second, shardReading{messages: bytes, usage: &protocol.Usage{Bytes: bytes, Routes: map[string]int64{protocol.TenantHolder("acme"): bytes}}})
	}
	refused := func(tenant string, before int64) bool {
		return s.checkTenant(Claim{Name: tenant + "-new", Tenant: tenant, Load: Load{Bytes: mib}}, Load{Bytes: before}).refusal != nil
	}
	if holding(2800 * mib); refused("acme", 0) || !refused("acme", 100*mib) {
		t.Error("below three quarters, it should have room for a little, and no more")
	}
	if holding(2900 * mib); !refused("acme", 0) || refused("globex", 0) {
		t.Error("above three quarters, it alone should be refused")
	}
}
