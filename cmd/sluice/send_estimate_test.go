package main

import (
	"testing"

	"github.com/sluice/sluice/pkg/wire"
)

func TestEstimates(t *testing.T) {
	const hour, day = 3600, 86400
	type pool = []wire.ConnectorStatus
	with := func(perSecond float64, quotas ...wire.QuotaStatus) wire.ConnectorStatus {
		c := wire.ConnectorStatus{State: wire.ConnectorUp, LimitPerSecond: perSecond, Quotas: quotas}
		if len(quotas) > 0 {
			c.Shared = quotas[0].Shared
		}
		return c
	}
	thousand := load{messages: 1000, requests: 1000, cost: 2000}
	shared, reserved := wire.QuotaStatus{Limit: "600/h", Left: 600, Shared: "account"}, wire.QuotaStatus{Limit: "1000/d", Left: 1000, Reserved: 100}
	standby := wire.ConnectorStatus{State: wire.ConnectorStandby, LimitPerSecond: 10}
	for name, tc := range map[string]struct {
		load       load
		connectors pool
		waiting    int64
		rate       string
		want       estimate
	}{
		"a rate":               {load: thousand, connectors: pool{with(2), with(2), standby}, want: estimate{0, 250}},
		"the route's rate":     {load: thousand, connectors: pool{with(0)}, rate: "1/s", waiting: 500, want: estimate{0, 1500}},
		"three days":           {load: thousand, connectors: pool{with(1, wire.QuotaStatus{Limit: "400/d", Left: 100})}, want: estimate{900, 3*day + 100}},
		"a reserve":            {load: thousand, connectors: pool{with(0, reserved)}, want: estimate{100, day}},
		"a reserve, if urgent": {load: load{1000, 1000, 1000, true}, connectors: pool{with(0, reserved)}, waiting: 500},
		"cost":                 {load: thousand, connectors: pool{with(0, wire.QuotaStatus{Limit: "1500/h", Left: 1500, CountsCost: true})}, want: estimate{250, hour}},
		"bundles":              {load: load{1000, 10, 1000, false}, connectors: pool{with(0, wire.QuotaStatus{Limit: "10/h", Left: 10})}},
		"one shared quota":     {load: thousand, connectors: pool{with(0, shared), with(0, shared)}, want: estimate{400, hour}},
		"a standby takes over": {load: thousand, connectors: pool{with(0, shared), standby}, want: estimate{0, 40}},
		"disabled, no quota":   {load: thousand, connectors: pool{{State: wire.ConnectorDisabled, LimitPerSecond: 10}}, want: estimate{0, century}},
	} {
		route := wire.RouteDetail{RouteStatus: wire.RouteStatus{Connectors: tc.connectors, Waiting: tc.waiting}}
		if got := tc.load.estimate(route, parseRate(tc.rate), tc.load.messages); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}
