package client

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// DefaultTimeout is the default of [Options.Timeout].
const DefaultTimeout = 30 * time.Second

// Options configure a [Client]. The zero value suits a server that has no token.
type Options struct {
	Token string
	// Timeout is how long one call may take, with all of its attempts. In a list it applies to each page.
	Timeout time.Duration
	// FailFast gives up at once on a server that this client has never reached, as the address is then likely to be
	// wrong. Without it, a call waits for a server that is still starting.
	FailFast bool
	// OnRetry, if set, is told why a call is about to be tried again. It is called on that call's goroutine.
	OnRetry func(cause error)
	// Transport, if set, makes the requests: for a private authority, say, or for tracing.
	Transport http.RoundTripper
}

// Client is a connection to one Sluice. It is safe for concurrent use.
type Client struct {
	Messages Messages
	Dead     DeadLetters
	History  History
	Routes   Routes
	Tickets  Tickets
	OnCall   OnCall
	Tokens   Tokens

	api   *api
	sends *gatherer
}

// New returns a client of the API at server, a URL whose scheme is http if it has none. It makes no connection yet.
func New(server string, options Options) (*Client, error) {
	if options.Timeout < 0 {
		return nil, errors.New("the timeout must not be negative")
	}
	e, err := newEndpoint(server, options)
	if err != nil {
		return nil, err
	}
	policy := retryPolicy{timeout: cmp.Or(options.Timeout, DefaultTimeout), onRetry: options.OnRetry}
	return newClient(&api{e, policy}, &gatherer{post: e.postPartial}), nil
}

func newClient(a *api, sends *gatherer) *Client {
	return &Client{
		Messages: Messages{a}, Dead: DeadLetters{a}, History: History{a}, Routes: Routes{a}, Tickets: Tickets{a}, OnCall: OnCall{a}, Tokens: Tokens{a},
		api: a, sends: sends,
	}
}

// WithTimeout returns a client like c, on the same connections, with another [Options.Timeout].
func (c *Client) WithTimeout(timeout time.Duration) *Client {
	a := *c.api
	a.retries.timeout = cmp.Or(timeout, DefaultTimeout)
	return newClient(&a, c.sends)
}

// Close closes the idle connections, which are all that an idle client holds.
func (c *Client) Close() { c.api.endpoint.http.CloseIdleConnections() }

// Status describes the deployment.
func (c *Client) Status(ctx context.Context) (wire.Status, error) {
	return get[wire.Status](ctx, c.api, "/v1/status")
}

// Apply stores the text of a config file, or with dryRun only says what that would change. Errors name it as file.
func (c *Client) Apply(ctx context.Context, file string, text []byte, dryRun bool) (wire.Applied, error) {
	return call[wire.Applied](ctx, c.api, request{
		method: http.MethodPut, path: "/v1/config", query: params("file", file, "dry_run", strconv.FormatBool(dryRun)), contentType: "application/yaml", body: text,
	})
}
