// Package client calls Sluice's HTTP API. It tries a call again after a 503 or a broken connection,
// so whatever it is given to send must be safe to repeat: messages need their ids. Only a resend is never repeated.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

const (
	maxAnswer = 64 << 20
	// attemptTimeout bounds one request, and is longer than any that the server itself allows.
	attemptTimeout = time.Minute
	firstPause     = 100 * time.Millisecond
	maxPause       = 5 * time.Second
)

// Options configure a [Client].
type Options struct {
	// Server is the API's URL; with no scheme, http is taken.
	Server string
	Token  string
	// Patience is how long one call may take, with all of its attempts. It must be above 0.
	Patience time.Duration
	// Retrying, if set, is told why a call is about to be tried again.
	Retrying func(cause error)
}

// Client is safe for concurrent use. An error that the server gave is a [*wire.Problem].
type Client struct {
	options Options
	base    *url.URL
	http    *http.Client
	// reached is set by the first connection. Until then a failure is far likelier a wrong address
	// than a restart, and is not worth waiting for.
	reached *atomic.Bool
}

// UnreachableError reports that no answer came.
type UnreachableError struct {
	Server string
	// Sent says whether the request may have arrived.
	Sent bool
	Err  error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("no answer from %s: %v", e.Server, e.Err)
}
func (e *UnreachableError) Unwrap() error { return e.Err }

// New returns a client. It makes no connection yet.
func New(options Options) (*Client, error) {
	server := strings.TrimRight(strings.TrimSpace(options.Server), "/")
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	base, err := url.Parse(server)
	if err != nil || base.Host == "" || base.RawQuery != "" || base.Fragment != "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the server must be the URL of Sluice's HTTP API, such as http://127.0.0.1:8420")
	}
	if options.Token = strings.TrimSpace(options.Token); strings.ContainsFunc(options.Token, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return nil, errors.New("the token holds a line break or another control character")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	return &Client{options: options, base: base, reached: new(atomic.Bool), http: &http.Client{
		Transport: transport,
		Timeout:   attemptTimeout,
		// Following a redirect would turn a POST into a GET, whose success would mean nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// WithPatience returns a client like c, on the same connections, with another [Options.Patience].
func (c *Client) WithPatience(patience time.Duration) *Client {
	other := *c
	other.options.Patience = patience
	return &other
}

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// request is one call of the API. Its path is escaped already.
type request struct {
	method, path string
	query        url.Values
	contentType  string
	body         []byte
	// once is for a call that is not safe to repeat.
	once bool
}

// params builds a query from names and values, leaving out those that are empty.
func params(pairs ...string) url.Values {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return query
}

func call[T any](ctx context.Context, c *Client, r request) (answer T, err error) {
	body, err := c.persist(ctx, r)
	if err == nil && json.Unmarshal(body, &answer) != nil {
		err = c.foreign("an answer that is not Sluice's")
	}
	return answer, err
}

// persist makes attempts until one gets a final answer, or patience runs out.
func (c *Client) persist(ctx context.Context, r request) ([]byte, error) {
	patient, cancel := context.WithTimeout(ctx, c.options.Patience)
	defer cancel()
	var cause error
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		body, wait, err := c.attempt(patient, r)
		switch {
		case err == nil:
			return body, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case patient.Err() != nil && cause != nil:
			return nil, cause
		case wait == never || r.once || patient.Err() != nil:
			return nil, err
		}
		if cause = err; c.options.Retrying != nil {
			c.options.Retrying(cause)
		}
		select {
		case <-time.After(max(wait, pause)):
		case <-patient.Done():
		}
	}
}

// never is the wait after a failure that another attempt would not mend.
const never time.Duration = -1

// attempt makes one request. With an error it says how long to wait at least before the next.
func (c *Client) attempt(ctx context.Context, r request) (body []byte, wait time.Duration, err error) {
	target := c.base.String() + r.path
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { c.reached.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(r.body))
	if err != nil {
		return nil, never, err
	}
	if r.contentType != "" {
		req.Header.Set("Content-Type", r.contentType)
	}
	if c.options.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.options.Token)
	}
	resp, err := c.http.Do(req)
	if err == nil {
		defer resp.Body.Close()
		body, err = io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	}
	if err != nil {
		wait, err = c.unreachable(err)
		return nil, wait, err
	}
	switch resp.StatusCode {
	case http.StatusOK, http.StatusCreated, http.StatusAccepted:
		return body, 0, nil
	case http.StatusServiceUnavailable, http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusGatewayTimeout:
		seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
		wait = time.Duration(min(max(seconds, 0), 60)) * time.Second
	default:
		wait = never
	}
	var problem wire.Problem
	if json.Unmarshal(body, &problem) != nil || problem.Code == "" || problem.Detail == "" {
		return nil, wait, c.foreign(fmt.Sprintf("%d %s", resp.StatusCode, http.StatusText(resp.StatusCode)))
	}
	return nil, wait, &problem
}

func (c *Client) unreachable(cause error) (wait time.Duration, err error) {
	if outer, ok := errors.AsType[*url.Error](cause); ok {
		cause = outer.Err
	}
	if errors.Is(cause, context.DeadlineExceeded) {
		cause = errors.New("it took too long")
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](cause); untrusted || !c.reached.Load() {
		wait = never
	}
	return wait, &UnreachableError{Server: c.base.Redacted(), Sent: c.reached.Load(), Err: cause}
}

// foreign reports an answer from something other than Sluice, such as a proxy.
func (c *Client) foreign(what string) error {
	return fmt.Errorf("%s gave %s; check that this is the address of Sluice's HTTP API", c.base.Redacted(), what)
}
