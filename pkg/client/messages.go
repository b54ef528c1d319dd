package client

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// Watch asks after a message at intervals that double from firstPoll to maxPoll.
const (
	firstPoll = 10 * time.Millisecond
	maxPoll   = time.Second
)

// Messages has the calls that look at and act on a route's messages. A message is named by its route, recipient and id.
type Messages struct{ api *api }

func messagePath(route string, ref wire.Ref) string {
	return routePath(route) + "/messages/" + wire.PathSegment(ref.ID)
}

// Get returns a message's status, its history, and its payload if that is held.
func (m Messages) Get(ctx context.Context, route string, ref wire.Ref) (wire.MessageStatus, error) {
	return get[wire.MessageStatus](ctx, m.api, messagePath(route, ref), "to", ref.To)
}

// Status is [Messages.Get] without the history and the payload, which is cheaper.
func (m Messages) Status(ctx context.Context, route string, ref wire.Ref) (wire.MessageStatus, error) {
	return get[wire.MessageStatus](ctx, m.api, messagePath(route, ref), "to", ref.To, "brief", "true")
}

// Watch yields a message's status again and again, less and less often, until it has ended or there is an error.
func (m Messages) Watch(ctx context.Context, route string, ref wire.Ref) iter.Seq2[wire.MessageStatus, error] {
	return func(yield func(wire.MessageStatus, error) bool) {
		for pause := firstPoll; ; pause = min(2*pause, maxPoll) {
			status, err := m.Status(ctx, route, ref)
			if !yield(status, err) || err != nil || status.State != wire.MessageWaiting {
				return
			}
			sleep(ctx, pause)
		}
	}
}

// MessageFilter narrows a list of messages. An empty field matches all.
type MessageFilter struct{ To, Tag, ID string }

// Waiting yields a route's waiting messages, oldest first: at most limit, unless that is 0.
func (m Messages) Waiting(ctx context.Context, route string, f MessageFilter, limit int) iter.Seq2[wire.MessageStatus, error] {
	filter := []string{"to", f.To, "tag", f.Tag, "id", f.ID}
	return list(ctx, m.api, routePath(route)+"/messages", filter, limit, func(p wire.MessageList) ([]wire.MessageStatus, string) { return p.Messages, p.Next })
}

// Cancel cancels one message, unless it has ended.
func (m Messages) Cancel(ctx context.Context, route string, ref wire.Ref) (wire.Cancelled, error) {
	return call[wire.Cancelled](ctx, m.api, request{method: http.MethodDelete, path: messagePath(route, ref), query: params("to", ref.To)})
}

// CancelSelected cancels a route's waiting messages. The selection cannot name messages: for that there is [Messages.Cancel].
func (m Messages) CancelSelected(ctx context.Context, route string, which wire.Selection) (wire.Done, error) {
	if len(which.Messages) > 0 {
		return wire.Done{}, invalid(errors.New("this selection cannot name messages: cancel each by itself"))
	}
	query := params("all", flagParam(which.All), "tag", which.Tag, "to", which.To, "since", timeParam(which.Since), "until", timeParam(which.Until))
	return call[wire.Done](ctx, m.api, request{method: http.MethodDelete, path: routePath(route) + "/messages", query: query})
}

// Retry ends the delay of messages that wait for a retry.
func (m Messages) Retry(ctx context.Context, route string, which wire.Selection) (wire.Done, error) {
	return post[wire.Done](ctx, m.api, routePath(route)+"/retry", which)
}

// Resend sends a message that has ended once more, under a new webhook id. Each request that arrives may deliver
// a copy, so it makes only one. After an error that is not [ErrUnconfirmed], it is safe to call again.
func (m Messages) Resend(ctx context.Context, route string, ref wire.Ref) (wire.Accepted, error) {
	return call[wire.Accepted](ctx, m.api, request{method: http.MethodPost, path: messagePath(route, ref) + "/resend", query: params("to", ref.To), once: true})
}

// SendLines is [Client.SendBatch] for messages that are JSON lines already. Each must have its id, or a retry could deliver it twice.
func (m Messages) SendLines(ctx context.Context, lines []byte) (wire.Accepted, error) {
	return submit(ctx, m.api, messagesPath, lines)
}

// CheckLines refuses the first of the messages, as JSON lines, that could become a dead letter without being sent. It stores nothing.
func (m Messages) CheckLines(ctx context.Context, lines []byte) error {
	_, err := call[wire.Checked](ctx, m.api, request{method: http.MethodPost, path: messagesPath + "/check", contentType: jsonLines, body: lines})
	return err
}
