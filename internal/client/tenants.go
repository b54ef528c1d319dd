package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/sluice/sluice/pkg/wire"
)

// PutRoute makes or replaces a route, from JSON in the config's shape.
func (c *Client) PutRoute(ctx context.Context, route string, settings []byte) (wire.RouteStored, error) {
	return call[wire.RouteStored](ctx, c, request{method: http.MethodPut, path: routePath(route), contentType: "application/json", body: settings})
}

// PatchRoute changes a route by a JSON merge patch.
func (c *Client) PatchRoute(ctx context.Context, route string, patch []byte) (wire.RouteStored, error) {
	return call[wire.RouteStored](ctx, c, request{method: http.MethodPatch, path: routePath(route), contentType: "application/merge-patch+json", body: patch})
}

// DeleteRoute removes a route. Its waiting messages are kept.
func (c *Client) DeleteRoute(ctx context.Context, route string) (wire.Done, error) {
	return call[wire.Done](ctx, c, request{method: http.MethodDelete, path: routePath(route)})
}

// TestRoute sends a sample now, and returns what came of it.
func (c *Client) TestRoute(ctx context.Context, route string, sample wire.TestRequest) (wire.TestResult, error) {
	return postJSON[wire.TestResult](ctx, c, routePath(route)+"/test", sample)
}

// RotateSecret makes a signing secret for a route.
func (c *Client) RotateSecret(ctx context.Context, route string, req wire.SecretRequest) (wire.NewSecret, error) {
	return postJSON[wire.NewSecret](ctx, c, routePath(route)+"/secret", req)
}

// TenantRoutes yields by name the tenant's routes, or for "" all that the token sees: at most limit, unless that is 0.
func (c *Client) TenantRoutes(ctx context.Context, tenant string, limit int) iter.Seq2[wire.RouteStatus, error] {
	return list(ctx, c, "/v1/routes", []string{"tenant", tenant}, limit, func(p wire.RouteList) ([]wire.RouteStatus, string) { return p.Routes, p.Next })
}

// Token says what the client's token may do.
func (c *Client) Token(ctx context.Context) (wire.Token, error) {
	return call[wire.Token](ctx, c, request{method: http.MethodGet, path: "/v1/token"})
}

func tokensPath(tenant string) string { return "/v1/tenants/" + wire.PathSegment(tenant) + "/tokens" }

// IssueToken makes a token for a tenant.
func (c *Client) IssueToken(ctx context.Context, tenant string, req wire.TokenRequest) (wire.IssuedToken, error) {
	return postJSON[wire.IssuedToken](ctx, c, tokensPath(tenant), req)
}

// RevokeTokens revokes every token that has been issued to a tenant.
func (c *Client) RevokeTokens(ctx context.Context, tenant string) (wire.Revoked, error) {
	return call[wire.Revoked](ctx, c, request{method: http.MethodDelete, path: tokensPath(tenant)})
}

// AuditFilter narrows the audit log. An empty field matches all.
type AuditFilter struct{ Token, Tenant, Route string }

// Audit yields the audit log's entries, newest first: at most limit, unless that is 0.
func (c *Client) Audit(ctx context.Context, f AuditFilter, limit int) iter.Seq2[wire.AuditEntry, error] {
	filter := []string{"token", f.Token, "tenant", f.Tenant, "route", f.Route}
	return list(ctx, c, "/v1/audit", filter, limit, func(p wire.Audit) ([]wire.AuditEntry, string) { return p.Entries, p.Next })
}
