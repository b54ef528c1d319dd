package api

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/audit"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// auditTimeout is how long an answer waits for its entry. The change has been made, so it is answered in any case.
	auditTimeout = 5 * time.Second
	// auditSearchTimeout bounds a search, which would otherwise wait for NATS for ever.
	auditSearchTimeout = 20 * time.Second
	maxAuditText       = 1000
)

// auditAPI writes and searches the audit log.
type auditAPI struct {
	env *service.Env
	log *audit.Log // nil for [broker.ErrNoAudit]
}

// record adds a call that has succeeded to the audit log.
func (a *auditAPI) record(c *call) {
	entry := wire.AuditEntry{
		At: a.env.Clock.Now().UTC(), Token: c.caller.Name, Tenant: cmp.Or(c.caller.Tenant, c.r.PathValue("tenant")), Method: c.r.Method,
		Path: wire.Clip(c.r.URL.RequestURI(), maxAuditText), Route: c.r.PathValue("route"), Detail: wire.Clip(c.detail, maxAuditText),
	}
	if entry.Route != "" {
		entry.Tenant = a.env.Config.Current().TenantOf(entry.Route)
	}
	log := a.env.Log.With("by", entry.Token, "method", entry.Method, "path", entry.Path, "detail", entry.Detail)
	if a.log == nil {
		log.Info("audit")
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), auditTimeout)
	defer cancel()
	if err := a.log.Add(ctx, entry); err != nil {
		log.Error("cannot write to the audit log", "error", err)
	}
}

func (a *auditAPI) getAudit(c *call) error {
	if a.log == nil {
		return problem.New(wire.CodeConflict, "%s", broker.ErrNoAudit)
	}
	limit, err := c.limit()
	if err != nil {
		return err
	}
	before, err := strconv.ParseUint(cmp.Or(c.query.Get("after"), "0"), 10, 64)
	if err != nil {
		return errCursor
	}
	is := func(param, value string) bool { return c.query.Get(param) == "" || c.query.Get(param) == value }
	ctx, cancel := context.WithTimeout(c.ctx, auditSearchTimeout)
	defer cancel()
	entries, next, err := a.log.Search(ctx, before, limit, func(e *wire.AuditEntry) bool {
		return is("token", e.Token) && is("tenant", e.Tenant) && is("route", e.Route)
	})
	if err != nil {
		return err
	}
	page := wire.Audit{Entries: entries}
	if next != 0 {
		page.Next = strconv.FormatUint(next, 10)
	}
	return answer(c, http.StatusOK, page)
}
