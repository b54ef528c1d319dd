package api

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// This file has the calls that make or change one route.

const (
	signingKeyBytes = 32
	maxOverlap      = config.Duration(30 * day)
)

func (s *Server) putRoute(c *call) error {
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
		return s.editRoute(c, func(*config.Route) (*config.Route, error) { return route, nil })
	}
	// With nothing to confine, it need not wait its turn.
	if err := s.checkAddresses(route); err != nil {
		return err
	}
	old := s.env.Config.Current().Route(name)
	created, err := s.env.Config.PutRoute(c.ctx, name, route)
	if err != nil {
		return err
	}
	return answerStored(c, old, route, created)
}

func (s *Server) checkAddresses(route *config.Route) error {
	if err := s.Guard.CheckRoute(route); err != nil {
		return problem.New(wire.CodeInvalid, "%s", err)
	}
	return nil
}

// editRoute stores what edit makes of the path's route, which is nil if there is none, and answers with it.
func (s *Server) editRoute(c *call, edit func(old *config.Route) (*config.Route, error)) error {
	name := c.r.PathValue("route")
	var old *config.Route
	route, created, err := s.env.Config.EditRoute(c.ctx, name, func(cfg *config.Snapshot) (*config.Route, error) {
		old = cfg.Route(name)
		route, err := edit(old)
		if err == nil {
			err = c.caller.Confine(cfg, name, route)
		}
		if err != nil {
			return nil, err
		}
		return route, s.checkAddresses(route)
	})
	if err != nil {
		return err
	}
	return answerStored(c, old, route, created)
}

func answerStored(c *call, old, route *config.Route, created bool) error {
	name, status := c.r.PathValue("route"), http.StatusCreated
	if c.detail = "made the route"; !created && old != nil {
		status, c.detail = http.StatusOK, "changed "+cmp.Or(strings.Join(configdiff.ChangedFields(old, route), ", "), "nothing")
	} else if !created {
		status = http.StatusOK
	}
	return answer(c, status, wire.RouteStored{Name: name, Config: route.Redacted(), Notes: configdiff.QuotaNotes(old, route)})
}

func (s *Server) patchRoute(c *call) error {
	body, err := c.body(config.MaxEntryBytes)
	if err != nil {
		return err
	}
	name := c.r.PathValue("route")
	return s.editRoute(c, func(old *config.Route) (*config.Route, error) {
		if old == nil {
			return nil, s.unknownRoute(c, name)
		}
		return configstore.PatchRoute(name, old, intake.TrimBOM(body))
	})
}

func (s *Server) rotateSecret(c *call) error {
	req, err := settings[wire.SecretRequest](c, `send {"overlap": "24h"}, or nothing`)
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
	name, now := c.r.PathValue("route"), s.env.Clock.Now().UTC().Truncate(time.Millisecond)
	made := wire.NewSecret{Secret: "whsec_" + base64.StdEncoding.EncodeToString(key)}
	_, _, err = s.env.Config.EditRoute(c.ctx, name, func(cfg *config.Snapshot) (*config.Route, error) {
		if cfg.Route(name) == nil {
			return nil, s.unknownRoute(c, name)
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
