package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/access"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	signingKeyBytes = 32
	maxOverlap      = config.Duration(30 * day)
)

// routeEditAPI makes, changes and deletes one route at a time.
type routeEditAPI struct {
	env      *service.Env
	routes   routeFinder
	controls *controlSender
	guard    *guard.Guard
	applied  func(context.Context)
}

func (a *routeEditAPI) putRoute(c *call) error {
	name := c.r.PathValue("route")
	if err := c.caller.CheckName(name); err != nil {
		return err
	}
	body, err := c.body(config.MaxEntryBytes)
	if err != nil {
		return err
	}
	route, err := configfile.ParseRoute(name, intake.TrimBOM(body))
	if err != nil {
		return err
	}
	if c.caller.Narrowed() {
		return a.editRoute(c, func(*config.Route) (*config.Route, error) { return route, nil })
	}
	// An unrestricted token has no limits to check, so the write does not need the config's lock.
	if err := a.checkAddresses(route); err != nil {
		return err
	}
	old := a.env.Config.Current().Route(name)
	created, err := a.env.Config.PutRoute(c.ctx, name, route)
	if err != nil {
		return err
	}
	return answerStored(c, old, route, created)
}

func (a *routeEditAPI) checkAddresses(route *config.Route) error {
	if err := a.guard.CheckRoute(route); err != nil {
		return problem.New(wire.CodeInvalid, "%s", err)
	}
	return nil
}

// editRoute stores what edit makes of the path's route, which is nil if there is none, and answers with it.
func (a *routeEditAPI) editRoute(c *call, edit func(old *config.Route) (*config.Route, error)) error {
	name := c.r.PathValue("route")
	var old *config.Route
	route, created, err := a.env.Config.EditRoute(c.ctx, name, func(cfg *config.Snapshot) (*config.Route, error) {
		old = cfg.Route(name)
		route, err := edit(old)
		if err == nil {
			err = c.caller.Restrict(cfg, name, route)
		}
		if err != nil {
			return nil, err
		}
		return route, a.checkAddresses(route)
	})
	if err != nil {
		return err
	}
	return answerStored(c, old, route, created)
}

func answerStored(c *call, old, route *config.Route, created bool) error {
	name, status := c.r.PathValue("route"), http.StatusCreated
	c.detail = "made the route"
	if !created {
		status = http.StatusOK
	}
	if !created && old != nil {
		c.detail = "changed " + cmp.Or(strings.Join(configdiff.ChangedFields(old, route), ", "), "nothing")
	}
	return answer(c, status, wire.RouteStored{Name: name, Config: route.Redacted(), Notes: configdiff.RouteNotes(old, route)})
}

func (a *routeEditAPI) patchRoute(c *call) error {
	body, err := c.body(config.MaxEntryBytes)
	if err != nil {
		return err
	}
	name := c.r.PathValue("route")
	return a.editRoute(c, func(old *config.Route) (*config.Route, error) {
		if old == nil {
			return nil, a.routes.notFound(c, name)
		}
		return configstore.PatchRoute(name, old, intake.TrimBOM(body))
	})
}

func (a *routeEditAPI) rotateSecret(c *call) error {
	req, err := readSettings[wire.SecretRequest](c, `send {"overlap": "24h"}, or nothing`)
	if err != nil {
		return err
	}
	overlap, err := config.ParseDuration(cmp.Or(req.Overlap, "24h"))
	if err != nil {
		return problem.Field(wire.CodeInvalid, "overlap", "%s", err)
	} else if overlap > maxOverlap {
		return problem.Field(wire.CodeInvalid, "overlap", "is at most %s", maxOverlap)
	}
	key := make([]byte, signingKeyBytes)
	_, _ = rand.Read(key) // it never fails
	name, now := c.r.PathValue("route"), a.env.Clock.Now().UTC().Truncate(time.Millisecond)
	made := wire.NewSecret{Secret: "whsec_" + base64.StdEncoding.EncodeToString(key)}
	_, _, err = a.env.Config.EditRoute(c.ctx, name, func(cfg *config.Snapshot) (*config.Route, error) {
		if cfg.Route(name) == nil {
			return nil, a.routes.notFound(c, name)
		}
		route, kept, err := configstore.RotateSecret(name, cfg.Route(name), made.Secret, now, overlap.Std())
		if kept {
			made.OldValidUntil = now.Add(overlap.Std())
		}
		return route, err
	})
	if err != nil {
		return err
	}
	c.detail = "made a signing secret, with an overlap of " + overlap.String()
	return answer(c, http.StatusOK, made)
}

func (a *routeEditAPI) deleteRoute(c *call) error {
	backlog := c.query.Get("backlog")
	if backlog != "" && backlog != "keep" && backlog != "cancel" {
		return problem.Field(wire.CodeInvalid, "backlog", "must be keep or cancel")
	}
	if backlog == "cancel" {
		if err := access.OperateRoute.Check(c.caller); err != nil {
			return err
		}
	}
	name, err := a.routes.fromPath(c)
	if err != nil {
		return err
	}
	// The route goes first, so that nothing is accepted behind the cancel. One that is gone already still has its backlog.
	switch err := a.env.Config.DeleteRoute(c.ctx, name); {
	case errors.Is(err, configstore.ErrConflict) && c.caller.Narrowed(): // the error could name a route that the caller may not see
		return problem.New(wire.CodeConflict, "another setting names the route %s, such as another route's on_end or on_health: change that first", name)
	case err != nil && !errors.Is(err, configstore.ErrNotFound):
		return err
	}
	a.applied(c.ctx)
	done := wire.Done{Confirmed: true}
	if backlog == "cancel" {
		if done, err = a.controls.send(c.ctx, record.Control{Action: record.ControlCancel, Route: name, All: true}); err != nil {
			return err
		}
	}
	return answer(c, statusOf(done), done)
}
