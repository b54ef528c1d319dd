package main

import (
	"testing"

	"github.com/sluice/sluice/pkg/wire"
)

func TestARoutesLimitIsTheLowerOfItsOwnRateAndItsConnectors(t *testing.T) {
	free := wire.ConnectorStatus{State: wire.ConnectorUp}
	paced := wire.ConnectorStatus{State: wire.ConnectorUp, Limit: "5/s", LimitPerSecond: 5}
	for want, r := range map[string]wire.RouteStatus{
		"none":  {Connectors: []wire.ConnectorStatus{free, paced}},
		"60/m":  {Limit: "60/m", LimitPerSecond: 1, Connectors: []wire.ConnectorStatus{paced, paced}},
		"5/s":   {Limit: "100/s", LimitPerSecond: 100, Connectors: []wire.ConnectorStatus{paced}},
		"100/s": {Limit: "100/s", LimitPerSecond: 100, Connectors: []wire.ConnectorStatus{free}},
	} {
		if _, got := poolRates(r); got != want {
			t.Errorf("the limit is %s, and not %s", got, want)
		}
	}
}
