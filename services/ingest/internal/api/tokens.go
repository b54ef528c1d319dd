package api

import (
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/access"
	"github.com/sluice/sluice/services/ingest/internal/console"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// tokensAPI describes the caller's token, and issues and revokes those of tenants.
type tokensAPI struct {
	env    *service.Env
	tokens *access.Tokens
}

func (a *tokensAPI) getToken(c *call) error { return answer(c, http.StatusOK, c.caller.Token) }

// checkTenant refuses a name, given in the path or the query, that cannot be a tenant's. It may be absent.
func checkTenant(name string) error {
	if name != "" && !wire.ValidTenant(name) {
		return problem.Field(wire.CodeInvalid, "tenant", wire.TenantRule)
	}
	return nil
}

func (a *tokensAPI) issueToken(c *call) error {
	tenant := c.r.PathValue("tenant")
	if err := checkTenant(tenant); err != nil {
		return err
	}
	req, err := readSettings[wire.TokenRequest](c, `send {"may": ["read"], "topics": ["invoice.*"], "expires_in": "1h"}`)
	if err != nil {
		return err
	}
	secret, token, err := a.tokens.Issue(c.ctx, c.caller, tenant, req)
	if err != nil {
		return err
	}
	c.detail = fmt.Sprintf("issued %s, which may %v, with the topics %v, until %s", token.Name, token.May, token.Topics, token.ExpiresAt.Format(time.RFC3339))
	return answer(c, http.StatusCreated, wire.IssuedToken{
		Token: secret, Name: token.Name, ExpiresAt: token.ExpiresAt, PortalURL: console.PortalURL(a.env.PublicURL(), secret),
	})
}

func (a *tokensAPI) revokeTokens(c *call) error {
	tenant := c.r.PathValue("tenant")
	if err := checkTenant(tenant); err != nil {
		return err
	}
	if err := a.env.Config.RevokeTokens(c.ctx, tenant); err != nil {
		return err
	}
	return answer(c, http.StatusOK, wire.Revoked{Tenant: tenant})
}
