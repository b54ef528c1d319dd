package api

import (
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/console"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// maxSettings is the size of a body that holds a few settings.
const maxSettings = 64 << 10

func (s *Server) getToken(c *call) error { return answer(c, http.StatusOK, c.caller.Token) }

// checkTenant refuses a name, given in the path or the query, that cannot be a tenant's. It may be absent.
func checkTenant(name string) error {
	if name != "" && !wire.ValidTenant(name) {
		return problem.Field(wire.CodeInvalid, "tenant", wire.TenantRule)
	}
	return nil
}

// settings reads a body that holds a few settings, or nothing. forms says what to send.
func settings[T any](c *call, forms string) (value T, err error) {
	body, err := c.body(maxSettings)
	if err == nil {
		err = decodeStrictly(body, &value, forms)
	}
	return value, err
}

func (s *Server) issueToken(c *call) error {
	tenant := c.r.PathValue("tenant")
	if err := checkTenant(tenant); err != nil {
		return err
	}
	req, err := settings[wire.TokenRequest](c, `send {"may": ["read"], "topics": ["invoice.*"], "expires_in": "1h"}`)
	if err != nil {
		return err
	}
	secret, token, err := s.tokens.Issue(c.ctx, c.caller, tenant, req)
	if err != nil {
		return err
	}
	c.detail = fmt.Sprintf("issued %s, which may %v, with the topics %v, until %s", token.Name, token.May, token.Topics, token.ExpiresAt.Format(time.RFC3339))
	return answer(c, http.StatusCreated, wire.IssuedToken{
		Token: secret, Name: token.Name, ExpiresAt: token.ExpiresAt, PortalURL: console.PortalURL(s.env.PublicURL(), secret),
	})
}

func (s *Server) revokeTokens(c *call) error {
	tenant := c.r.PathValue("tenant")
	if err := checkTenant(tenant); err != nil {
		return err
	}
	if err := s.env.Config.RevokeTokens(c.ctx, tenant); err != nil {
		return err
	}
	return answer(c, http.StatusOK, wire.Revoked{Tenant: tenant})
}
