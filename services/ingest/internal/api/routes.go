package api

import (
	"net/http"
	"strings"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
)

// routesAPI shows how routes stand.
type routesAPI struct {
	env            *service.Env
	routes         routeFinder
	sourceTroubles SourceTroubles
}

func (a *routesAPI) getRoute(c *call) error {
	name, err := a.routes.fromPath(c)
	if err != nil {
		return err
	}
	lastHour, err := c.flag("last_hour")
	if err != nil {
		return err
	}
	status, err := a.routes.statusWith(c.ctx, protocol.RoutesRequest{Route: name, LastHour: lastHour})
	if err != nil {
		return err
	} else if status == nil {
		return a.routes.notFound(c, name)
	}
	troubles, err := a.sourceTroubles(c.ctx)
	if err != nil {
		return err
	}
	showSource(status, troubles)
	detail := wire.RouteDetail{RouteStatus: *status}
	if route := a.env.Config.Current().Route(name); route != nil {
		detail.Config, detail.FromAPI = route.Redacted(), route.FromAPI
		detail.PayloadFields, detail.RequiredFields = route.PayloadFields()
		detail.TakesAnyJSON = route.TakesAnyJSON(a.env.Config.Current().Limit)
	}
	return answer(c, http.StatusOK, detail)
}

func (a *routesAPI) listRoutes(c *call) (err error) {
	req := protocol.RoutesRequest{After: c.query.Get("after"), Name: c.query.Get("name"), Scope: c.caller.Scope(c.query.Get("tenant"))}
	if err := checkTenant(c.query.Get("tenant")); err != nil {
		return err
	}
	if req.Limit, err = c.limit(); err != nil {
		return err
	}
	if req.Trouble, err = c.flag("trouble"); err != nil {
		return err
	}
	if req.LastHour, err = c.flag("last_hour"); err != nil {
		return err
	}
	if req.After != "" && !wire.ValidName(req.After) {
		return errCursor
	}
	pages, err := query.AskAll(c.ctx, a.env.Broker, protocol.QueryRoutes, func(int) protocol.RoutesRequest { return req })
	if err != nil {
		return err
	}
	troubles, err := a.sourceTroubles(c.ctx)
	if err != nil {
		return err
	}
	if req.Trouble {
		page, err := a.troubledOnlyBySource(c.ctx, req, troubles)
		if err != nil {
			return err
		}
		pages = append(pages, page)
	}
	routes, more := mergePages(pages, req.Limit,
		func(p protocol.RoutesPage) ([]wire.RouteStatus, bool) { return p.Routes, p.More },
		func(a, b wire.RouteStatus) int { return strings.Compare(a.Name, b.Name) })
	for i := range routes {
		showSource(&routes[i], troubles)
	}
	list := wire.RouteList{Routes: routes}
	if more && len(routes) > 0 {
		list.Next = routes[len(routes)-1].Name
	}
	return answer(c, http.StatusOK, list)
}
