package api

import (
	"context"
	"net/http"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// routeFinder finds the route that a call names, in the config or at its dispatcher.
type routeFinder struct {
	env *service.Env
}

func (f routeFinder) shardOf(name string) int {
	return f.env.Config.Current().Shard(name, f.env.Broker.Shards)
}

// inConfig reports whether the route is in the config, as of now on any replica.
func (f routeFinder) inConfig(ctx context.Context, route string) (bool, error) {
	if f.env.Config.Current().Route(route) != nil {
		return true, nil
	}
	err := f.env.Config.Sync(ctx)
	return f.env.Config.Current().Route(route) != nil, err
}

// fromPath returns the route that the path names: one in the config, or a removed one that still holds messages.
func (f routeFinder) fromPath(c *call) (string, error) {
	name := c.r.PathValue("route")
	if wire.ValidName(name) {
		if ok, err := f.inConfig(c.ctx, name); ok || err != nil {
			return name, err
		}
		if status, err := f.status(c.ctx, name); status != nil || err != nil {
			return name, err
		}
	}
	return "", f.notFound(c, name)
}

// checkSees refuses a route that the caller may not know of, as of now on any replica, just as if there were none.
func (f routeFinder) checkSees(c *call, route string) error {
	store := f.env.Config
	if c.caller.SeesRoute(store.Current(), route) {
		return nil
	}
	if err := store.Sync(c.ctx); err != nil || c.caller.SeesRoute(store.Current(), route) {
		return err
	}
	return f.notFound(c, route)
}

func (f routeFinder) notFound(c *call, name string) error {
	return problem.WithStatus(http.StatusNotFound, problem.UnknownRoute(name, c.caller.RouteNames(f.env.Config.Current())))
}

// status returns nil for a route that neither the dispatcher nor the config knows.
func (f routeFinder) status(ctx context.Context, name string) (*wire.RouteStatus, error) {
	return f.statusWith(ctx, protocol.RoutesRequest{Route: name})
}

func (f routeFinder) statusWith(ctx context.Context, req protocol.RoutesRequest) (*wire.RouteStatus, error) {
	name := req.Route
	page, err := query.Ask(ctx, f.env.Broker, protocol.QueryRoutes, f.shardOf(name), req)
	switch {
	case err != nil:
		return nil, err
	case len(page.Routes) > 0:
		return &page.Routes[0], nil
	case f.env.Config.Current().Route(name) != nil: // so new that the dispatcher has not heard of it
		return &wire.RouteStatus{Name: name, Tenant: f.env.Config.Current().TenantOf(name), Shard: f.shardOf(name), Connectors: []wire.ConnectorStatus{}}, nil
	}
	return nil, nil
}
