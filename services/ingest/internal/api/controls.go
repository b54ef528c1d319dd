package api

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// maxSelection is the size of a body that names [wire.MaxPage] messages by the longest ids.
const maxSelection = 4 << 20

// control stores an order, and then asks what it did. An error means that it may not be stored.
func (s *Server) control(ctx context.Context, order record.Control) (wire.Done, error) {
	batch := s.controls.Batch()
	defer batch.Release()
	parts := slices.Collect(slices.Chunk(order.Refs, record.MaxControlRefs))
	if len(parts) == 0 {
		parts = [][]wire.Ref{nil}
	}
	for _, refs := range parts {
		order.Refs, order.Token = refs, rand.Text()
		batch.Control(&order)
	}
	if err := batch.Commit(ctx, false); err != nil {
		return wire.Done{}, err
	}
	done := wire.Done{Confirmed: true}
	for _, item := range batch.Items {
		result, err := query.Ask(ctx, s.env.Broker, wire.QueryControl, s.shardOf(order.Route), item.ID)
		if err != nil || !result.Known {
			return wire.Done{}, nil //nolint:nilerr // it is stored, and will be carried out
		}
		done.Affected, done.Underway = done.Affected+result.Affected, done.Underway+result.Underway
	}
	return done, nil
}

func statusOf(done wire.Done) int {
	if done.Confirmed {
		return http.StatusOK
	}
	return http.StatusAccepted
}

// order answers a call that is one control for the path's route.
func (s *Server) order(c *call, order record.Control) (err error) {
	if order.Route, err = s.route(c); err != nil {
		return err
	}
	done, err := s.control(c.ctx, order)
	if err != nil {
		return err
	}
	return answer(c, statusOf(done), done)
}

func (s *Server) pauseRoute(c *call) error {
	return s.order(c, record.Control{Action: record.ControlPause})
}

func (s *Server) resumeRoute(c *call) error {
	return s.order(c, record.Control{Action: record.ControlResume})
}

func (s *Server) cancelTag(c *call) error {
	tag := c.query.Get("tag")
	if tag == "" {
		return problem.Field(wire.CodeInvalid, "tag", "is required, unless the path ends in a message's id")
	}
	if err := wire.CheckText("tag", tag); err != nil {
		return err
	}
	return s.order(c, record.Control{Action: record.ControlCancel, Tag: tag})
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
		switch status, err := s.askMessage(c, req); {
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

func (s *Server) replayDead(c *call) error { return s.orderDead(c, record.ControlReplay) }

func (s *Server) dropDead(c *call) error { return s.orderDead(c, record.ControlDrop) }

func (s *Server) orderDead(c *call, action record.ControlAction) error {
	body, err := c.body(maxSelection)
	if err != nil {
		return err
	}
	selection := wire.Selection{All: true}
	if len(body) > 0 || action != record.ControlReplay {
		if selection, err = parseSelection(body); err != nil {
			return err
		}
	}
	return s.order(c, record.Control{Action: action, All: selection.All, Tag: selection.Tag, Refs: selection.Messages})
}

// parseSelection is strict, so that a slip never selects more than was meant.
func parseSelection(body []byte) (wire.Selection, error) {
	const forms = `send one of {"all": true}, {"tag": "..."} and {"messages": [{"id": "...", "to": "..."}]}`
	var given struct {
		All      *bool       `json:"all"`
		Tag      *string     `json:"tag"`
		Messages *[]wire.Ref `json:"messages"`
	}
	body = intake.TrimBOM(body)
	err := wire.CheckJSON(body)
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&given)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("a JSON %s is out of place", strings.Fields(wrong.Value)[0])
	}
	switch all, tag, messages := given.All != nil && *given.All, given.Tag != nil, given.Messages != nil; {
	case err != nil && len(body) > 0:
		return wire.Selection{}, problem.New(wire.CodeInvalid, "%s; %s", wire.Clip(strings.TrimPrefix(err.Error(), "json: "), 200), forms)
	case all && !tag && !messages:
		return wire.Selection{All: true}, nil
	case tag && !all && !messages && *given.Tag != "":
		return wire.Selection{Tag: *given.Tag}, wire.CheckText("tag", *given.Tag)
	case messages && !all && !tag && len(*given.Messages) > 0:
		return wire.Selection{Messages: *given.Messages}, checkRefs(*given.Messages)
	}
	return wire.Selection{}, problem.New(wire.CodeInvalid, "the body does not say which dead letters; %s", forms)
}

func checkRefs(refs []wire.Ref) error {
	if len(refs) > wire.MaxPage {
		return problem.Field(wire.CodeInvalid, "messages", "may name %d at most", wire.MaxPage)
	}
	for i, ref := range refs {
		if wrong, ok := errors.AsType[*wire.FieldError](checkRef(ref)); ok {
			return problem.Field(wire.CodeInvalid, fmt.Sprintf("messages[%d].%s", i, wrong.Field), "%s", wrong.Reason)
		}
	}
	return nil
}
