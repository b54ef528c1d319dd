package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// operateAPI pauses, resumes and enables routes, and acts on selections of their messages.
type operateAPI struct {
	env      *service.Env
	routes   routeFinder
	controls *controlSender
}

// operate answers a call that applies an action to the path's route.
func (a *operateAPI) operate(c *call, action record.ControlAction, which wire.Selection) error {
	route, err := a.routes.fromPath(c)
	if err != nil {
		return err
	}
	done, err := a.controls.send(c.ctx, controlsFor(action, route, which)...)
	if err != nil {
		return err
	}
	c.detail = describeOperation(which, done)
	return answer(c, statusOf(done), done)
}

// describeOperation tells the audit log what was selected, and with what effect.
func describeOperation[T wire.Selection | wire.RoutesSelection](which T, done wire.Done) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // a person reads it
	_ = encoder.Encode(which)    // it was read from JSON or a query
	selected := strings.TrimSpace(text.String())
	switch {
	case selected == "{}":
		return ""
	case !done.Confirmed:
		return "selected " + selected
	}
	return fmt.Sprintf("affected %d of %s", done.Affected, selected)
}

func (a *operateAPI) pauseRoute(c *call) error {
	return a.operate(c, record.ControlPause, wire.Selection{})
}

func (a *operateAPI) resumeRoute(c *call) error {
	return a.operate(c, record.ControlResume, wire.Selection{})
}

func (a *operateAPI) enableRoute(c *call) error {
	return a.operate(c, record.ControlEnable, wire.Selection{})
}

func (a *operateAPI) cancelMessages(c *call) error {
	which, err := c.querySelection()
	if err != nil {
		return err
	}
	return a.operate(c, record.ControlCancel, which)
}

func (a *operateAPI) retryNow(c *call) error { return a.operateOnSelection(c, record.ControlRetry) }

func (a *operateAPI) replayDead(c *call) error { return a.operateOnSelection(c, record.ControlReplay) }

func (a *operateAPI) dropDead(c *call) error { return a.operateOnSelection(c, record.ControlDrop) }

// operateOnSelection answers a call whose body is a selection. No body means all, except for a drop, which cannot be undone.
func (a *operateAPI) operateOnSelection(c *call, action record.ControlAction) error {
	body, err := c.body(maxSelection)
	if err != nil {
		return err
	}
	which := wire.Selection{All: true}
	if len(body) > 0 || action == record.ControlDrop {
		if which, err = parseSelection(body); err != nil {
			return err
		}
	}
	return a.operate(c, action, which)
}

// replayRoutes replays the dead letters of every route in the config that matches a pattern, a tenant or both.
func (a *operateAPI) replayRoutes(c *call) error {
	body, err := c.body(maxSelection)
	if err != nil {
		return err
	}
	which, err := parseRoutesSelection(body)
	if err != nil {
		return err
	}
	if err := a.env.Config.Sync(c.ctx); err != nil {
		return err
	}
	var controls []record.Control
	var replayed wire.Replayed
	pattern, scope := cmp.Or(which.Routes, "*"), c.caller.Scope(which.Tenant)
	for route, r := range a.env.Config.Current().Routes() {
		if scope.Has(route, r.Tenant) && (wire.Patterns{pattern}).Match(route) {
			controls = append(controls, controlsFor(record.ControlReplay, route, which.Selection)...)
			replayed.Routes++
		}
	}
	if replayed.Routes == 0 && which.Tenant != "" {
		return problem.Field(wire.CodeUnknownRoute, "tenant", "no route of %s matches %q", which.Tenant, pattern)
	} else if replayed.Routes == 0 {
		return problem.Field(wire.CodeUnknownRoute, "routes", "no route matches %q", which.Routes)
	}
	if replayed.Done, err = a.controls.send(c.ctx, controls...); err != nil {
		return err
	}
	c.detail = describeOperation(which, replayed.Done)
	return answer(c, statusOf(replayed.Done), replayed)
}
