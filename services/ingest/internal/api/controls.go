package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// controlWait is how long a call waits for its stored controls to be carried out. That is time for
	// millions of messages, and less than the CLI and the console wait for an answer.
	controlWait = 10 * time.Second
	// maxControlQueries bounds the questions that one call has open with the dispatchers.
	maxControlQueries = 128
)

var errResultUnknown = errors.New("another owner carried the control out")

// control stores controls, and then asks what they did in all. An error means that they may not be stored.
func (s *Server) control(ctx context.Context, controls ...record.Control) (wire.Done, error) {
	batch := s.controls.Batch()
	defer batch.Release()
	for i := range controls {
		controls[i].Token = rand.Text()
		batch.Control(&controls[i])
	}
	if err := batch.Commit(ctx, false); err != nil {
		return wire.Done{}, err
	}
	return s.awaitControls(ctx, controls), nil
}

// awaitControls adds up what stored controls did. The answer is unconfirmed unless each is known to be done in time.
func (s *Server) awaitControls(ctx context.Context, controls []record.Control) wire.Done {
	ctx, cancel := context.WithTimeout(ctx, controlWait)
	defer cancel()
	results := make([]protocol.ControlResult, len(controls))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxControlQueries)
	for i, control := range controls {
		group.Go(func() (err error) {
			results[i], err = query.Ask(ctx, s.env.Broker, protocol.QueryControl, s.shardOf(control.Route), control.Token)
			if err == nil && !results[i].Known {
				return errResultUnknown
			}
			return err
		})
	}
	if group.Wait() != nil {
		return wire.Done{}
	}
	done := wire.Done{Confirmed: true}
	for _, result := range results {
		done.Affected += result.Affected
		done.Underway += result.Underway
	}
	return done
}

// controlsFor returns the controls that apply an action to a selection: one, unless it names more messages than one can hold.
func controlsFor(action record.ControlAction, route string, which wire.Selection) (controls []record.Control) {
	for refs := range slices.Chunk(which.Messages, record.MaxControlRefs) {
		controls = append(controls, record.Control{Action: action, Route: route, Refs: refs})
	}
	if len(controls) > 0 {
		return controls
	}
	return []record.Control{{Action: action, Route: route, All: which.All, Tag: which.Tag, To: which.To, Since: which.Since, Until: which.Until}}
}

func statusOf(done wire.Done) int {
	if done.Confirmed {
		return http.StatusOK
	}
	return http.StatusAccepted
}

// order answers a call that applies an action to the path's route.
func (s *Server) order(c *call, action record.ControlAction, which wire.Selection) error {
	route, err := s.route(c)
	if err != nil {
		return err
	}
	done, err := s.control(c.ctx, controlsFor(action, route, which)...)
	if err != nil {
		return err
	}
	c.detail = describeOrder(which, done)
	return answer(c, statusOf(done), done)
}

// describeOrder tells the audit log what was selected, and with what effect.
func describeOrder[T wire.Selection | wire.RoutesSelection](which T, done wire.Done) string {
	selected, _ := json.Marshal(which) // it was read from JSON or a query
	switch {
	case string(selected) == "{}":
		return ""
	case !done.Confirmed:
		return "selected " + string(selected)
	}
	return fmt.Sprintf("affected %d of %s", done.Affected, selected)
}

func (s *Server) pauseRoute(c *call) error { return s.order(c, record.ControlPause, wire.Selection{}) }

func (s *Server) resumeRoute(c *call) error {
	return s.order(c, record.ControlResume, wire.Selection{})
}

func (s *Server) enableRoute(c *call) error {
	return s.order(c, record.ControlEnable, wire.Selection{})
}

func (s *Server) cancelMessages(c *call) error {
	which, err := c.querySelection()
	if err != nil {
		return err
	}
	return s.order(c, record.ControlCancel, which)
}

func (s *Server) cancelMessage(c *call) error {
	req, err := s.messageRequest(c)
	if err != nil {
		return err
	}
	if _, err := s.route(c); err != nil {
		return err
	}
	done, err := s.control(c.ctx, record.Control{Action: record.ControlCancel, Route: req.Route, Refs: []wire.Ref{req.Ref}})
	if err != nil {
		return err
	}
	cancelled := wire.Cancelled{Done: done}
	if done.Confirmed {
		switch status, err := s.askMessage(c, req, false); {
		case err == nil:
			cancelled.State = status.State
		case problem.Of(err).Status == http.StatusNotFound && done.Affected == 0:
			return err
		case done.Affected > 0:
			cancelled.State = wire.MessageCancelled
		default:
			cancelled.Confirmed = false
		}
	}
	return answer(c, statusOf(cancelled.Done), cancelled)
}

func (s *Server) retryNow(c *call) error { return s.orderSelected(c, record.ControlRetry) }

func (s *Server) replayDead(c *call) error { return s.orderSelected(c, record.ControlReplay) }

func (s *Server) dropDead(c *call) error { return s.orderSelected(c, record.ControlDrop) }

// orderSelected answers a call whose body is a selection. No body means all, except for a drop, which cannot be undone.
func (s *Server) orderSelected(c *call, action record.ControlAction) error {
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
	return s.order(c, action, which)
}

// replayRoutes replays the dead letters of every route in the config that matches a pattern, a tenant or both.
func (s *Server) replayRoutes(c *call) error {
	body, err := c.body(maxSelection)
	if err != nil {
		return err
	}
	which, err := parseRoutesSelection(body)
	if err != nil {
		return err
	}
	if err := s.env.Config.Sync(c.ctx); err != nil {
		return err
	}
	var controls []record.Control
	var replayed wire.Replayed
	pattern, scope := cmp.Or(which.Routes, "*"), c.caller.Scope(which.Tenant)
	for route, r := range s.env.Config.Current().Routes() {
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
	if replayed.Done, err = s.control(c.ctx, controls...); err != nil {
		return err
	}
	c.detail = describeOrder(which, replayed.Done)
	return answer(c, statusOf(replayed.Done), replayed)
}
