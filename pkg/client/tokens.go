package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/sluice/sluice/pkg/wire"
)

// Tokens has the calls about tenants' tokens, and about what tokens have done.
type Tokens struct{ api *api }

// Current says what the client's own token may do.
func (t Tokens) Current(ctx context.Context) (wire.Token, error) {
	return get[wire.Token](ctx, t.api, "/v1/token")
}

func tokensPath(tenant string) string { return "/v1/tenants/" + wire.PathSegment(tenant) + "/tokens" }

// Issue makes a token for a tenant, and the link to its portal.
func (t Tokens) Issue(ctx context.Context, tenant string, req wire.TokenRequest) (wire.IssuedToken, error) {
	return post[wire.IssuedToken](ctx, t.api, tokensPath(tenant), req)
}

// Revoke revokes every token that has been issued to a tenant.
func (t Tokens) Revoke(ctx context.Context, tenant string) (wire.Revoked, error) {
	return call[wire.Revoked](ctx, t.api, request{method: http.MethodDelete, path: tokensPath(tenant)})
}

// AuditFilter narrows the audit log. An empty field matches all.
type AuditFilter struct{ Token, Tenant, Route string }

// Audit yields the audit log's entries, newest first: at most limit, unless that is 0.
func (t Tokens) Audit(ctx context.Context, f AuditFilter, limit int) iter.Seq2[wire.AuditEntry, error] {
	filter := []string{"token", f.Token, "tenant", f.Tenant, "route", f.Route}
	return list(ctx, t.api, "/v1/audit", filter, limit, func(p wire.Audit) ([]wire.AuditEntry, string) { return p.Entries, p.Next })
}
