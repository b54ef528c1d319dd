package api

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// This file has the calls that show what has become of messages, and the one that sends a message again.

// messageRequest reads the message that the path and ?to= name. Its route need not exist any more: how a message ended is remembered for longer.
func (s *Server) messageRequest(c *call) (protocol.MessageRequest, error) {
	req := protocol.MessageRequest{Route: c.r.PathValue("route"), Ref: wire.Ref{To: c.query.Get("to"), ID: c.r.PathValue("id")}}
	if !wire.ValidName(req.Route) {
		return req, s.unknownRoute(c, req.Route)
	}
	return req, checkRef(req.Ref)
}

func checkRef(ref wire.Ref) error {
	if ref.ID == "" {
		return &wire.FieldError{Field: "id", Reason: "is required"}
	}
	if err := wire.CheckText("id", ref.ID); err != nil {
		return err
	}
	return wire.CheckText("to", ref.To)
}

// askStatus returns nil for a message that its dispatcher does not know.
func (s *Server) askStatus(ctx context.Context, req protocol.MessageRequest) (*wire.MessageStatus, error) {
	return query.Ask(ctx, s.env.Broker, protocol.QueryMessage, s.shardOf(req.Route), req)
}

// askMessage returns how a message stands, and with story its history. One whose id has been forgotten is known by that alone.
func (s *Server) askMessage(c *call, req protocol.MessageRequest, story bool) (*wire.MessageStatus, error) {
	status, err := s.askStatus(c.ctx, req)
	if err != nil || status != nil && !story {
		return status, err
	}
	history, err := s.latestHistory(c.ctx, wire.HistoryFilter{Route: req.Route, To: req.To, NoTo: req.To == "", ID: req.ID}, wire.DefaultPage)
	if err != nil {
		return nil, err
	}
	if status == nil && len(history.Entries) > 0 {
		status = lastEnding(req, history.Entries[0])
	}
	if status == nil {
		return nil, s.unknownMessage(c, req)
	}
	if story {
		status.History = history.Entries
	}
	return status, nil
}

// lastEnding returns nil unless the entry tells how the message ended.
func lastEnding(req protocol.MessageRequest, e wire.HistoryEntry) *wire.MessageStatus {
	state, ended := e.Outcome.Ending()
	if e.Outcome == wire.OutcomeDropped {
		state, ended, e.Reason = wire.MessageDead, true, wire.DroppedReason
	}
	if !ended {
		return nil
	}
	return &wire.MessageStatus{Route: req.Route, To: req.To, ID: req.ID, State: state, Attempts: e.Attempts, EndedAt: e.At, Reason: e.Reason}
}

func (s *Server) unknownMessage(c *call, req protocol.MessageRequest) error {
	if _, err := s.route(c); err != nil {
		return err
	}
	if req.To == "" {
		return problem.New(wire.CodeNotFound, "the route %s knows no message %q without a recipient; if it was sent with a \"to\", give that too", req.Route, req.ID)
	}
	hint := ""
	if strings.Contains(req.To, " ") && strings.Contains(c.r.URL.RawQuery, "+") {
		hint = "; " + plusHint
	}
	return problem.New(wire.CodeNotFound, "the route %s knows no message %q to %q%s", req.Route, req.ID, req.To, hint)
}

// askBody returns a message whole, or nil if neither its route nor history holds it.
func (s *Server) askBody(c *call, req protocol.MessageRequest) (*wire.Message, error) {
	rec, err := query.Ask(c.ctx, s.env.Broker, protocol.QueryBody, s.shardOf(req.Route), req)
	if err != nil || len(rec) < record.RecordOverhead {
		return nil, err
	}
	m := new(wire.Message)
	return m, record.DecodeMessage(record.NewDecoder(record.Record(rec).Body()), m)
}

func (s *Server) getMessage(c *call) error {
	req, err := s.messageRequest(c)
	if err != nil {
		return err
	}
	brief, err := c.flag("brief")
	if err != nil {
		return err
	}
	status, err := s.askMessage(c, req, !brief)
	if err != nil {
		return err
	}
	if !brief {
		m, err := s.askBody(c, req)
		if err != nil {
			return err
		}
		if m != nil {
			status.Content, status.Tag, status.AcceptedAt = m.Content(), m.Tag, m.AcceptedAt
		}
	}
	return answer(c, http.StatusOK, status)
}

// resendMessage accepts a copy of a message that has ended. Being a new acceptance, it gets a new webhook id.
func (s *Server) resendMessage(c *call) error {
	req, err := s.messageRequest(c)
	if err != nil {
		return err
	}
	status, err := s.askMessage(c, req, false)
	if err != nil {
		return err
	}
	if status.State == wire.MessageWaiting {
		return problem.New(wire.CodeConflict, "the message %q is still waiting; retry sends it now", req.ID)
	}
	m, err := s.askBody(c, req)
	if err != nil {
		return err
	}
	if m == nil {
		return problem.New(wire.CodeConflict, "the payload of the message %q is not kept; a route keeps payloads under history: { payloads: true }", req.ID)
	}
	m.Resend, m.Fault, m.SendAt, m.ExpiresAt = true, "", time.Time{}, time.Time{}
	if err := s.submit(c, m); err != nil {
		return err
	}
	return answer(c, http.StatusAccepted, wire.Accepted{IDs: []string{req.ID}})
}

// submit stores one valid message for a route.
func (s *Server) submit(c *call, m *wire.Message) error {
	batch := s.messages.BatchFor(c.caller)
	defer batch.Release()
	if err := batch.Message(c.ctx, m); err != nil {
		return err
	}
	return batch.Commit(c.ctx, false)
}

func (s *Server) listMessages(c *call) error {
	state := wire.MessageState(c.query.Get("state"))
	if state != "" && state != wire.MessageWaiting && state != wire.MessageDead {
		return problem.Field(wire.CodeInvalid, "state", "must be waiting or dead; /v1/history has the messages that have ended otherwise")
	}
	list, err := s.askMessages(c, state == wire.MessageDead)
	if err != nil {
		return err
	}
	return answer(c, http.StatusOK, list)
}

func (s *Server) listDead(c *call) error {
	list, err := s.askMessages(c, true)
	if err != nil {
		return err
	}
	return answer(c, http.StatusOK, wire.DeadList{Dead: list.Messages, Next: list.Next})
}

func (s *Server) askMessages(c *call, dead bool) (list wire.MessageList, err error) {
	which, err := c.searchFilter()
	if err != nil {
		return list, err
	}
	req := protocol.MessagesRequest{Dead: dead, To: which.To, Tag: which.Tag, ID: c.query.Get("id")}
	if err := wire.CheckText("id", req.ID); err != nil {
		return list, err
	}
	if req.Limit, err = c.limit(); err != nil {
		return list, err
	}
	if after := c.query.Get("after"); after != "" {
		data, err := base64.RawURLEncoding.DecodeString(after)
		if n, bad := binary.Decode(data, binary.BigEndian, &req.After); err != nil || bad != nil || n != len(data) {
			return list, errCursor
		}
	}
	if req.Route, err = s.route(c); err != nil {
		return list, err
	}
	page, err := query.Ask(c.ctx, s.env.Broker, protocol.QueryMessages, s.shardOf(req.Route), req)
	if list.Messages = append([]wire.MessageStatus{}, page.Messages...); page.Next != nil {
		data, _ := binary.Append(nil, binary.BigEndian, page.Next) // it has a fixed size
		list.Next = base64.RawURLEncoding.EncodeToString(data)
	}
	return list, err
}
