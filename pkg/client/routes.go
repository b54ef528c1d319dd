package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/sluice/sluice/pkg/wire"
)

// Routes has the calls that look at, operate and edit routes.
type Routes struct{ api *api }

func routePath(route string) string { return "/v1/routes/" + wire.PathSegment(route) }

// RouteFilter narrows a list of routes. The zero value matches all.
type RouteFilter struct {
	// Name keeps those whose name contains it, in any case.
	Name, Tenant string
	// Trouble keeps those that are [wire.RouteStatus.InTrouble].
	Trouble bool
}

// List yields routes by name: at most limit, unless that is 0.
func (r Routes) List(ctx context.Context, f RouteFilter, limit int) iter.Seq2[wire.RouteStatus, error] {
	filter := []string{"name", f.Name, "tenant", f.Tenant, "trouble", flagParam(f.Trouble)}
	return list(ctx, r.api, "/v1/routes", filter, limit, func(p wire.RouteList) ([]wire.RouteStatus, string) { return p.Routes, p.Next })
}

// Get returns a route's counts, its connectors' health, and its config.
func (r Routes) Get(ctx context.Context, route string) (wire.RouteDetail, error) {
	return get[wire.RouteDetail](ctx, r.api, routePath(route))
}

// Pause stops a route from sending. It still accepts messages.
func (r Routes) Pause(ctx context.Context, route string) (wire.Done, error) {
	return call[wire.Done](ctx, r.api, request{method: http.MethodPost, path: routePath(route) + "/pause"})
}

// Resume undoes [Routes.Pause].
func (r Routes) Resume(ctx context.Context, route string) (wire.Done, error) {
	return call[wire.Done](ctx, r.api, request{method: http.MethodPost, path: routePath(route) + "/resume"})
}

// Enable puts a route's disabled connectors back in use.
func (r Routes) Enable(ctx context.Context, route string) (wire.Done, error) {
	return call[wire.Done](ctx, r.api, request{method: http.MethodPost, path: routePath(route) + "/enable"})
}

// Put makes or replaces a route, from JSON in the config's shape.
func (r Routes) Put(ctx context.Context, route string, settings []byte) (wire.RouteStored, error) {
	return call[wire.RouteStored](ctx, r.api, request{method: http.MethodPut, path: routePath(route), contentType: wire.JSONType, body: settings})
}

// Patch changes a route by a JSON merge patch.
func (r Routes) Patch(ctx context.Context, route string, patch []byte) (wire.RouteStored, error) {
	return call[wire.RouteStored](ctx, r.api, request{method: http.MethodPatch, path: routePath(route), contentType: "application/merge-patch+json", body: patch})
}

// Delete removes a route. Its waiting messages are kept.
func (r Routes) Delete(ctx context.Context, route string) (wire.Done, error) {
	return call[wire.Done](ctx, r.api, request{method: http.MethodDelete, path: routePath(route)})
}

// Test sends a sample now, and returns what came of it, which can take 21 s. It makes only one request.
func (r Routes) Test(ctx context.Context, route string, sample wire.TestRequest) (wire.TestResult, error) {
	return callWithJSON[wire.TestResult](ctx, r.api, request{method: http.MethodPost, path: routePath(route) + "/test", once: true}, sample)
}

// RotateSecret makes a signing secret for a route. No call shows it again.
func (r Routes) RotateSecret(ctx context.Context, route string, req wire.SecretRequest) (wire.NewSecret, error) {
	return post[wire.NewSecret](ctx, r.api, routePath(route)+"/secret", req)
}
