package api

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// SourceTroubles says, by route, why its source is not being read.
type SourceTroubles func(context.Context) (map[string]string, error)

// showSource adds the trouble of a route's source, of which its dispatcher knows nothing, to its status.
func showSource(status *wire.RouteStatus, troubles map[string]string) {
	switch trouble := troubles[status.Name]; {
	case trouble == "":
	case status.Blocked == "":
		status.Blocked = trouble
	default:
		status.Blocked += "; and " + trouble
	}
}

// troubledOnlyBySource returns the routes that belong in a list of those in trouble, though their dispatchers leave them out.
func (a *routesAPI) troubledOnlyBySource(ctx context.Context, req protocol.RoutesRequest, troubles map[string]string) (page protocol.RoutesPage, err error) {
	for _, name := range slices.Sorted(maps.Keys(troubles)) {
		if name <= req.After || !a.env.Config.Current().InScope(req.Scope, name) || !strings.Contains(strings.ToLower(name), strings.ToLower(req.Name)) {
			continue
		}
		if page.More = len(page.Routes) == req.Limit; page.More {
			break
		}
		status, err := a.routes.statusWith(ctx, protocol.RoutesRequest{Route: name, LastHour: req.LastHour})
		if err != nil {
			return page, err
		}
		if status != nil && !status.InTrouble() {
			page.Routes = append(page.Routes, *status)
		}
	}
	return page, nil
}
