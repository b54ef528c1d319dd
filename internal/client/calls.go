package client

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"strconv"

	"github.com/sluice/sluice/pkg/wire"
)

const jsonLines = "application/x-ndjson"

// Send submits messages, as JSON lines, and returns their ids once all are on disk.
func (c *Client) Send(ctx context.Context, lines []byte) ([]string, error) {
	return c.submit(ctx, "/v1/messages", lines)
}

// Publish submits events, as JSON lines, and says what became of them once all are on disk.
func (c *Client) Publish(ctx context.Context, lines []byte) (wire.Accepted, error) {
	accepted, err := call[wire.Accepted](ctx, c, request{method: http.MethodPost, path: "/v1/messages", contentType: jsonLines, body: lines})
	if err == nil && len(accepted.Copies) == 0 {
		err = c.foreign("an answer with no copies")
	}
	return accepted, err
}

// Check finds out whether messages, as JSON lines, could be sent. It stores nothing.
func (c *Client) Check(ctx context.Context, lines []byte) error {
	_, err := call[wire.Checked](ctx, c, request{method: http.MethodPost, path: "/v1/messages/check", contentType: jsonLines, body: lines})
	return err
}

// Command submits ticket commands, as JSON lines, and returns their keys once all are on disk.
func (c *Client) Command(ctx context.Context, lines []byte) ([]string, error) {
	return c.submit(ctx, "/v1/tickets", lines)
}

func (c *Client) submit(ctx context.Context, path string, lines []byte) ([]string, error) {
	accepted, err := call[wire.Accepted](ctx, c, request{method: http.MethodPost, path: path, contentType: jsonLines, body: lines})
	if err == nil && len(accepted.IDs) == 0 {
		err = c.foreign("an answer with no ids")
	}
	return accepted.IDs, err
}

// Status describes the deployment.
func (c *Client) Status(ctx context.Context) (wire.Status, error) {
	return call[wire.Status](ctx, c, request{method: http.MethodGet, path: "/v1/status"})
}

// Apply stores the text of a config file, or with dryRun only says what that would change.
func (c *Client) Apply(ctx context.Context, file string, text []byte, dryRun bool) (wire.Applied, error) {
	return call[wire.Applied](ctx, c, request{method: http.MethodPut, path: "/v1/config",
		query: params("file", file, "dry_run", strconv.FormatBool(dryRun)), contentType: "application/yaml", body: text})
}

func routePath(route string) string { return "/v1/routes/" + wire.PathSegment(route) }

// Routes yields the routes by name: all, or with trouble only those that are [wire.RouteStatus.InTrouble].
func (c *Client) Routes(ctx context.Context, trouble bool) iter.Seq2[wire.RouteStatus, error] {
	var filter []string
	if trouble {
		filter = []string{"trouble", "true"}
	}
	return list(ctx, c, "/v1/routes", filter, 0, func(p wire.RouteList) ([]wire.RouteStatus, string) { return p.Routes, p.Next })
}

// Route describes one route.
func (c *Client) Route(ctx context.Context, route string) (wire.RouteDetail, error) {
	return call[wire.RouteDetail](ctx, c, request{method: http.MethodGet, path: routePath(route)})
}

// Pause stops a route from sending.
func (c *Client) Pause(ctx context.Context, route string) (wire.Done, error) {
	return call[wire.Done](ctx, c, request{method: http.MethodPost, path: routePath(route) + "/pause"})
}

// Resume undoes [Client.Pause].
func (c *Client) Resume(ctx context.Context, route string) (wire.Done, error) {
	return call[wire.Done](ctx, c, request{method: http.MethodPost, path: routePath(route) + "/resume"})
}

// Enable puts a route's disabled connectors back in use.
func (c *Client) Enable(ctx context.Context, route string) (wire.Done, error) {
	return call[wire.Done](ctx, c, request{method: http.MethodPost, path: routePath(route) + "/enable"})
}

func messageRequest(method, route string, ref wire.Ref) request {
	return request{method: method, path: routePath(route) + "/messages/" + wire.PathSegment(ref.ID), query: params("to", ref.To)}
}

// Message tells one message's story.
func (c *Client) Message(ctx context.Context, route string, ref wire.Ref) (wire.MessageStatus, error) {
	return call[wire.MessageStatus](ctx, c, messageRequest(http.MethodGet, route, ref))
}

// MessageState is [Client.Message] without the history and the payload, which is cheaper to poll.
func (c *Client) MessageState(ctx context.Context, route string, ref wire.Ref) (wire.MessageStatus, error) {
	r := messageRequest(http.MethodGet, route, ref)
	r.query.Set("brief", "true")
	return call[wire.MessageStatus](ctx, c, r)
}

// Cancel cancels one message.
func (c *Client) Cancel(ctx context.Context, route string, ref wire.Ref) (wire.Cancelled, error) {
	return call[wire.Cancelled](ctx, c, messageRequest(http.MethodDelete, route, ref))
}

// CancelSelected cancels a route's waiting messages. The selection cannot name messages: for that there is [Client.Cancel].
func (c *Client) CancelSelected(ctx context.Context, route string, which wire.Selection) (wire.Done, error) {
	query := params("tag", which.Tag, "to", which.To, "since", timeParam(which.Since), "until", timeParam(which.Until))
	if which.All {
		query.Set("all", "true")
	}
	return call[wire.Done](ctx, c, request{method: http.MethodDelete, path: routePath(route) + "/messages", query: query})
}

// Retry ends the delay of messages that wait for a retry.
func (c *Client) Retry(ctx context.Context, route string, which wire.Selection) (wire.Done, error) {
	return postJSON[wire.Done](ctx, c, routePath(route)+"/retry", which)
}

// Dead yields a route's dead letters, oldest first: at most limit, unless that is 0.
func (c *Client) Dead(ctx context.Context, route string, limit int) iter.Seq2[wire.MessageStatus, error] {
	return list(ctx, c, routePath(route)+"/dead", nil, limit, func(p wire.DeadList) ([]wire.MessageStatus, string) { return p.Dead, p.Next })
}

// Replay sends dead letters again.
func (c *Client) Replay(ctx context.Context, route string, which wire.Selection) (wire.Done, error) {
	return postJSON[wire.Done](ctx, c, routePath(route)+"/dead/replay", which)
}

// ReplayRoutes is [Client.Replay] for every route that matches a pattern.
func (c *Client) ReplayRoutes(ctx context.Context, which wire.RoutesSelection) (wire.Replayed, error) {
	return postJSON[wire.Replayed](ctx, c, "/v1/dead/replay", which)
}

// Drop deletes dead letters.
func (c *Client) Drop(ctx context.Context, route string, which wire.Selection) (wire.Done, error) {
	return postJSON[wire.Done](ctx, c, routePath(route)+"/dead/drop", which)
}

func postJSON[Answer, Body any](ctx context.Context, c *Client, path string, value Body) (answer Answer, err error) {
	body, err := json.Marshal(value)
	if err != nil {
		return answer, err
	}
	return call[Answer](ctx, c, request{method: http.MethodPost, path: path, contentType: "application/json", body: body})
}

// Policies lists every policy.
func (c *Client) Policies(ctx context.Context) ([]wire.PolicyStatus, error) {
	answer, err := call[wire.PolicyList](ctx, c, request{method: http.MethodGet, path: "/v1/policies"})
	return answer.Policies, err
}

// Ticket shows one ticket, with its data and history.
func (c *Client) Ticket(ctx context.Context, policy, key string) (wire.Ticket, error) {
	return call[wire.Ticket](ctx, c, request{method: http.MethodGet, path: "/v1/tickets/" + wire.PathSegment(policy) + "/" + wire.PathSegment(key)})
}

// TicketFilter narrows a list of tickets. An empty field matches all.
type TicketFilter struct{ Policy, State, Level string }

// Tickets yields tickets, most urgent first: at most limit, unless that is 0.
func (c *Client) Tickets(ctx context.Context, f TicketFilter, limit int) iter.Seq2[wire.Ticket, error] {
	filter := []string{"policy", f.Policy, "state", f.State, "level", f.Level}
	return list(ctx, c, "/v1/tickets", filter, limit, func(p wire.TicketList) ([]wire.Ticket, string) { return p.Tickets, p.Next })
}

// list yields the items of one page after another, and ends at the first error.
func list[Page, Item any](ctx context.Context, c *Client, path string, filter []string, limit int, open func(Page) ([]Item, string)) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		query := params(filter...)
		for count := 0; limit == 0 || count < limit; {
			size := wire.MaxPage
			if limit > 0 {
				size = min(size, limit-count)
			}
			query.Set("limit", strconv.Itoa(size))
			page, err := call[Page](ctx, c, request{method: http.MethodGet, path: path, query: query})
			if err != nil {
				yield(*new(Item), err)
				return
			}
			items, next := open(page)
			for _, item := range items {
				if count++; !yield(item, nil) {
					return
				}
			}
			if next == "" {
				return
			}
			query.Set("after", next)
		}
	}
}
