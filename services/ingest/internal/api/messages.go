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
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

// messagesAPI shows what has become of messages, and cancels or resends one.
type messagesAPI struct {
	env      *service.Env
	routes   routeFinder
	history  *historyAPI
	controls *controlSender
	batches  *intake.BatchPool
}

// messageRequest reads the message that the path and ?to= name. Its route need not exist any more, as endings outlive
// their route.
func (a *messagesAPI) messageRequest(c *call) (protocol.MessageRequest, error) {
	req := protocol.MessageRequest{Route: c.r.PathValue("route"), Ref: wire.Ref{To: c.query.Get("to"), ID: c.r.PathValue("id")}}
	if !wire.ValidName(req.Route) {
		return req, a.routes.notFound(c, req.Route)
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
func (a *messagesAPI) askStatus(ctx context.Context, req protocol.MessageRequest) (*wire.MessageStatus, error) {
	return query.Ask(ctx, a.env.Broker, protocol.QueryMessage, a.routes.shardOf(req.Route), req)
}

// askMessage returns how a message stands, and its history if withHistory is set. If the dispatcher has forgotten the
// id, history alone answers.
func (a *messagesAPI) askMessage(c *call, req protocol.MessageRequest, withHistory bool) (*wire.MessageStatus, error) {
	status, err := a.askStatus(c.ctx, req)
	if err != nil || status != nil && !withHistory {
		return status, err
	}
	history, err := a.history.ofMessage(c.ctx, req.Route, req.Ref)
	if err != nil {
		return nil, err
	}
	if status == nil && len(history.Entries) > 0 {
		status = lastEnding(req, history.Entries[0])
	}
	if status == nil {
		return nil, a.unknownMessage(c, req)
	}
	if withHistory {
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

func (a *messagesAPI) unknownMessage(c *call, req protocol.MessageRequest) error {
	if _, err := a.routes.fromPath(c); err != nil {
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
func (a *messagesAPI) askBody(c *call, req protocol.MessageRequest) (*wire.Message, error) {
	rec, err := query.Ask(c.ctx, a.env.Broker, protocol.QueryBody, a.routes.shardOf(req.Route), req)
	if err != nil || len(rec) < record.RecordOverhead {
		return nil, err
	}
	m := new(wire.Message)
	return m, record.DecodeMessage(record.NewDecoder(record.Record(rec).Body()), m)
}

func (a *messagesAPI) getMessage(c *call) error {
	req, err := a.messageRequest(c)
	if err != nil {
		return err
	}
	brief, err := c.flag("brief")
	if err != nil {
		return err
	}
	status, err := a.askMessage(c, req, !brief)
	if err != nil {
		return err
	}
	if !brief {
		m, err := a.askBody(c, req)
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
func (a *messagesAPI) resendMessage(c *call) error {
	req, err := a.messageRequest(c)
	if err != nil {
		return err
	}
	status, err := a.askMessage(c, req, false)
	if err != nil {
		return err
	}
	if status.State == wire.MessageWaiting {
		return problem.New(wire.CodeConflict, "the message %q is still waiting; retry sends it now", req.ID)
	}
	m, err := a.askBody(c, req)
	if err != nil {
		return err
	}
	if m == nil {
		return problem.New(wire.CodeConflict, "the payload of the message %q is not kept; a route keeps payloads under history: { payloads: true }", req.ID)
	}
	m.Resend, m.Fault, m.SendAt, m.ExpiresAt = true, "", time.Time{}, time.Time{}
	m.Origin = "" // a notice's copy counts against its own route: the caller may have no rights over the one that it tells of
	if err := a.submit(c, m); err != nil {
		return err
	}
	return answer(c, http.StatusAccepted, wire.Accepted{IDs: []string{req.ID}})
}

// submit stores one valid message for a route.
func (a *messagesAPI) submit(c *call, m *wire.Message) error {
	batch := a.batches.BatchFor(c.caller)
	defer batch.Release()
	if err := batch.Message(c.ctx, m); err != nil {
		return err
	}
	return batch.Commit(c.ctx, false)
}

func (a *messagesAPI) listMessages(c *call) error {
	state := wire.MessageState(c.query.Get("state"))
	if state != "" && state != wire.MessageWaiting && state != wire.MessageDead {
		return problem.Field(wire.CodeInvalid, "state", "must be waiting or dead; /v1/history has the messages that have ended otherwise")
	}
	list, err := a.askMessages(c, state == wire.MessageDead)
	if err != nil {
		return err
	}
	return answer(c, http.StatusOK, list)
}

func (a *messagesAPI) listDead(c *call) error {
	list, err := a.askMessages(c, true)
	if err != nil {
		return err
	}
	return answer(c, http.StatusOK, wire.DeadList{Dead: list.Messages, Next: list.Next})
}

func (a *messagesAPI) askMessages(c *call, dead bool) (list wire.MessageList, err error) {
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
	if req.Route, err = a.routes.fromPath(c); err != nil {
		return list, err
	}
	page, err := query.Ask(c.ctx, a.env.Broker, protocol.QueryMessages, a.routes.shardOf(req.Route), req)
	list.Messages = append([]wire.MessageStatus{}, page.Messages...)
	if page.Next != nil {
		data, _ := binary.Append(nil, binary.BigEndian, page.Next) // it has a fixed size
		list.Next = base64.RawURLEncoding.EncodeToString(data)
	}
	return list, err
}

func (a *messagesAPI) cancelMessage(c *call) error {
	req, err := a.messageRequest(c)
	if err != nil {
		return err
	}
	if _, err := a.routes.fromPath(c); err != nil {
		return err
	}
	done, err := a.controls.send(c.ctx, record.Control{Action: record.ControlCancel, Route: req.Route, Refs: []wire.Ref{req.Ref}})
	if err != nil {
		return err
	}
	cancelled := wire.Cancelled{Done: done}
	if done.Confirmed {
		switch status, err := a.askMessage(c, req, false); {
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
