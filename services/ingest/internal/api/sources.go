package api

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// SourceTroubles says why sources are not being read: by route, and by policy.
type SourceTroubles func(context.Context) (routes, policies map[string]string, err error)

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

// sourceProblems describes the sources that are not being read, for the deployment's status.
func (a *statusAPI) sourceProblems(ctx context.Context) (problems []string) {
	const mostNamed = 10
	routes, policies, err := a.sourceTroubles(ctx)
	if err != nil {
		return []string{"the state of the sources could not be read: " + err.Error()}
	}
	for kind, troubles := range map[string]map[string]string{"route": routes, "policy": policies} {
		for name, trouble := range troubles {
			problems = append(problems, fmt.Sprintf("the %s %s: %s", kind, name, trouble))
		}
	}
	slices.Sort(problems)
	if more := len(problems) - mostNamed; more > 0 {
		return append(problems[:mostNamed], fmt.Sprintf("%d more sources are not being read", more))
	}
	return problems
}
