package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/access"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// Veto refuses the removal of a policy that has unresolved tickets.
func Veto(b *broker.Broker) configstore.Veto {
	return func(ctx context.Context, policy string) error {
		counts, err := ticketCounts(ctx, b)
		switch n := counts[policy].Unresolved(); {
		case err != nil:
			return fmt.Errorf("its open tickets cannot be counted: %w", err)
		case n == 1:
			return errors.New("it has 1 open ticket: resolve that first")
		case n > 1:
			return fmt.Errorf("it has %d open tickets: resolve them first", n)
		}
		return nil
	}
}

func (s *Server) putConfig(c *call) error {
	dryRun, err := c.flag("dry_run")
	if err != nil {
		return err
	}
	body, err := c.body(config.MaxFileBytes)
	if err != nil {
		return err
	}
	if len(body) == 0 {
		return problem.New(wire.CodeInvalid, "the body is empty: send the text of the config file, or {} to remove everything")
	}
	cfg, err := s.parseConfig(cmp.Or(wire.Clip(c.query.Get("file"), 200), "config"), body)
	if err != nil {
		return err
	}
	var changes configdiff.Changes
	if dryRun {
		changes, err = s.env.Config.Plan(c.ctx, cfg, Veto(s.env.Broker))
	} else if changes, err = s.env.Config.Apply(c.ctx, cfg, Veto(s.env.Broker)); err == nil {
		s.Applied(c.ctx)
		s.env.Log.Info("applied a config", "changes", len(changes))
	}
	if err != nil {
		return err
	}
	if c.detail = changes.String(); dryRun {
		c.succeeded = nil
	}
	applied := wire.Applied{DryRun: dryRun, Changes: []wire.ConfigChange{}, Text: changes.String()}
	for _, change := range changes {
		shown := wire.ConfigChange{Action: string(change.Action), Kind: string(change.Kind), Name: change.Name, Notes: change.Notes}
		for _, field := range change.Fields {
			shown.Fields = append(shown.Fields, wire.FieldChange(field))
		}
		applied.Changes = append(applied.Changes, shown)
	}
	return answer(c, http.StatusOK, applied)
}

func (s *Server) parseConfig(name string, data []byte) (*config.Config, error) {
	s.parsing.Lock()
	defer s.parsing.Unlock()
	return configfile.Parse(name, data)
}

func (s *Server) deleteRoute(c *call) error {
	backlog := c.query.Get("backlog")
	if backlog != "" && backlog != "keep" && backlog != "cancel" {
		return problem.Field(wire.CodeInvalid, "backlog", "must be keep or cancel")
	}
	if backlog == "cancel" {
		if err := access.OperateRoute.Check(c.caller); err != nil {
			return err
		}
	}
	name, err := s.route(c)
	if err != nil {
		return err
	}
	// The route goes first, so that nothing is accepted behind the cancel. One that is gone already still has its backlog.
	switch err := s.env.Config.DeleteRoute(c.ctx, name); {
	case errors.Is(err, configstore.ErrConflict) && c.caller.Narrowed(): // what names it may be none of the caller's
		return problem.New(wire.CodeConflict, "another setting names the route %s, such as another route's on_end or on_health: change that first", name)
	case err != nil && !errors.Is(err, configstore.ErrNotFound):
		return err
	}
	s.Applied(c.ctx)
	done := wire.Done{Confirmed: true}
	if backlog == "cancel" {
		if done, err = s.control(c.ctx, record.Control{Action: record.ControlCancel, Route: name, All: true}); err != nil {
			return err
		}
	}
	return answer(c, statusOf(done), done)
}
