package api

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

func (s *Server) shardOf(name string) int {
	return s.env.Config.Current().Shard(name, s.env.Broker.Shards)
}

// configured reports whether the route is in the config, as of now on any replica.
func (s *Server) configured(ctx context.Context, route string) (bool, error) {
	if s.env.Config.Current().Route(route) != nil {
		return true, nil
	}
	err := s.env.Config.Sync(ctx)
	return s.env.Config.Current().Route(route) != nil, err
}

// route returns the route that the path names: one in the config, or a removed one that still holds messages.
func (s *Server) route(c *call) (string, error) {
	name := c.r.PathValue("route")
	if wire.ValidName(name) {
		if ok, err := s.configured(c.ctx, name); ok || err != nil {
			return name, err
		}
		if status, err := s.askRoute(c.ctx, name); status != nil || err != nil {
			return name, err
		}
	}
	return "", s.unknownRoute(c, name)
}

// checkSees refuses a route that the caller may not know of, as of now on any replica, just as if there were none.
func (s *Server) checkSees(c *call, route string) error {
	store := s.env.Config
	if c.caller.SeesRoute(store.Current(), route) {
		return nil
	}
	if err := store.Sync(c.ctx); err != nil || c.caller.SeesRoute(store.Current(), route) {
		return err
	}
	return s.unknownRoute(c, route)
}

func (s *Server) unknownRoute(c *call, name string) error {
	return problem.WithStatus(http.StatusNotFound, problem.UnknownRoute(name, c.caller.RouteNames(s.env.Config.Current())))
}

// askRoute returns nil for a route that neither the dispatcher nor the config knows.
func (s *Server) askRoute(ctx context.Context, name string) (*wire.RouteStatus, error) {
	return s.askRouteWith(ctx, protocol.RoutesRequest{Route: name})
}

func (s *Server) askRouteWith(ctx context.Context, req protocol.RoutesRequest) (*wire.RouteStatus, error) {
	name := req.Route
	page, err := query.Ask(ctx, s.env.Broker, protocol.QueryRoutes, s.shardOf(name), req)
	switch {
	case err != nil:
		return nil, err
	case len(page.Routes) > 0:
		return &page.Routes[0], nil
	case s.env.Config.Current().Route(name) != nil: // so new that the dispatcher has not heard of it
		return &wire.RouteStatus{Name: name, Tenant: s.env.Config.Current().TenantOf(name), Shard: s.shardOf(name), Connectors: []wire.ConnectorStatus{}}, nil
	}
	return nil, nil
}

func (s *Server) getRoute(c *call) error {
	name, err := s.route(c)
	if err != nil {
		return err
	}
	lastHour, err := c.flag("last_hour")
	if err != nil {
		return err
	}
	status, err := s.askRouteWith(c.ctx, protocol.RoutesRequest{Route: name, LastHour: lastHour})
	if err != nil {
		return err
	} else if status == nil {
		return s.unknownRoute(c, name)
	}
	troubles, _, err := s.SourceTroubles(c.ctx)
	if err != nil {
		return err
	}
	showSource(status, troubles)
	detail := wire.RouteDetail{RouteStatus: *status}
	if route := s.env.Config.Current().Route(name); route != nil {
		detail.Config, detail.FromAPI = route.Redacted(), route.FromAPI
		detail.PayloadFields, detail.RequiredFields = route.PayloadFields()
		detail.TakesAnyJSON = route.TakesAnyJSON(s.env.Config.Current().Limit)
	}
	return answer(c, http.StatusOK, detail)
}

func (s *Server) listRoutes(c *call) (err error) {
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
	pages, err := query.AskAll(c.ctx, s.env.Broker, protocol.QueryRoutes, func(int) protocol.RoutesRequest { return req })
	if err != nil {
		return err
	}
	troubles, _, err := s.SourceTroubles(c.ctx)
	if err != nil {
		return err
	}
	if req.Trouble {
		page, err := s.troubledOnlyBySource(c.ctx, req, troubles)
		if err != nil {
			return err
		}
		pages = append(pages, page)
	}
	routes, more := merge(pages, req.Limit,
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

// merge makes one page of the shards' sorted pages. It stops at the end of the first page that has more
// behind it, as what that shard holds next is unknown.
func merge[Page, T any](pages []Page, limit int, open func(Page) (items []T, more bool), compare func(a, b T) int) (merged []T, more bool) {
	merged = []T{}
	var ends []T
	for _, page := range pages {
		items, more := open(page)
		if merged = append(merged, items...); more && len(items) > 0 {
			ends = append(ends, items[len(items)-1])
		}
	}
	slices.SortFunc(merged, compare)
	if len(ends) > 0 {
		last, _ := slices.BinarySearchFunc(merged, slices.MinFunc(ends, compare), compare)
		limit = min(limit, last+1)
	}
	return merged[:min(limit, len(merged))], len(ends) > 0 || len(merged) > limit
}
