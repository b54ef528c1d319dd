package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/sluice/sluice/pkg/wire"
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// API calls a Sluice over HTTP. It never retries. An answer other than 2xx is a *[wire.Problem].
type API struct {
	URL, Token string
}

// Message is a message as a sender writes it.
type Message struct {
	Route     string `json:"route"`
	To        string `json:"to,omitempty"`
	ID        string `json:"id,omitempty"`
	Priority  int    `json:"priority,omitempty"`
	Tag       string `json:"tag,omitempty"`
	Cost      int    `json:"cost,omitempty"`
	SendAt    string `json:"send_at,omitempty"`
	ExpiresAt string `json:"expires_at,omitempty"`
	// Payload is anything that encoding/json takes. Left nil it is {"id": ID}, which a [Receiver] reads.
	Payload any `json:"payload"`
}

// Call makes a request, and decodes a successful answer into out unless that is nil.
func (a API) Call(ctx context.Context, method, path string, body []byte, out any) error {
	request, err := http.NewRequestWithContext(ctx, method, a.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if a.Token != "" {
		request.Header.Set("Authorization", "Bearer "+a.Token)
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode/100 != 2:
		problem := &wire.Problem{Status: response.StatusCode}
		if response.Header.Get("Content-Type") != wire.ProblemType || json.Unmarshal(answer, problem) != nil {
			problem.Detail = string(bytes.TrimSpace(answer))
		}
		return fmt.Errorf("%s %s: %d: %w", method, path, response.StatusCode, problem)
	case out == nil:
		return nil
	}
	return json.Unmarshal(answer, out)
}

// Send posts the messages in one request, and returns their ids.
func (a API) Send(ctx context.Context, messages ...Message) ([]string, error) {
	filled := make([]Message, len(messages))
	for i, m := range messages {
		if m.Payload == nil {
			m.Payload = map[string]string{"id": m.ID}
		}
		filled[i] = m
	}
	return submit(ctx, a, "/v1/messages", filled)
}

// Command posts the ticket commands in one request.
func (a API) Command(ctx context.Context, commands ...wire.Command) error {
	_, err := submit(ctx, a, "/v1/tickets", commands)
	return err
}

func submit[T any](ctx context.Context, a API, path string, items []T) ([]string, error) {
	body, err := json.Marshal(items)
	if err != nil {
		return nil, err
	}
	var accepted wire.Accepted
	err = a.Call(ctx, http.MethodPost, path, body, &accepted)
	return accepted.IDs, err
}

func get[T any](ctx context.Context, a API, path string) (answer T, err error) {
	err = a.Call(ctx, http.MethodGet, path, nil, &answer)
	return answer, err
}

// Status describes the deployment.
func (a API) Status(ctx context.Context) (wire.Status, error) {
	return get[wire.Status](ctx, a, "/v1/status")
}

// Route returns a route's counts and health.
func (a API) Route(ctx context.Context, route string) (wire.RouteStatus, error) {
	return get[wire.RouteStatus](ctx, a, "/v1/routes/"+route)
}

// WaitRoute polls a route until its status satisfies ok, riding out errors.
func (a API) WaitRoute(ctx context.Context, route string, ok func(wire.RouteStatus) bool) (status wire.RouteStatus, err error) {
	err = Poll(ctx, func() (err error) {
		if status, err = a.Route(ctx, route); err == nil && !ok(status) {
			err = fmt.Errorf("the route is still at %+v", status)
		}
		return err
	})
	return status, err
}

// Message returns one message's story.
func (a API) Message(ctx context.Context, route, to, id string) (wire.MessageStatus, error) {
	return get[wire.MessageStatus](ctx, a, "/v1/routes/"+route+"/messages/"+wire.PathSegment(id)+"?to="+url.QueryEscape(to))
}

// Ticket returns one ticket.
func (a API) Ticket(ctx context.Context, policy, key string) (wire.Ticket, error) {
	return get[wire.Ticket](ctx, a, "/v1/tickets/"+policy+"/"+wire.PathSegment(key))
}

// Metrics returns the text of /metrics.
func (a API) Metrics(ctx context.Context) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL+"/metrics", nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}
