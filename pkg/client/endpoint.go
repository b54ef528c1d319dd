package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/sluice/sluice/pkg/wire"
)

const (
	maxAnswer = 64 << 20
	// attemptTimeout bounds one request, and is longer than any that the server itself allows.
	attemptTimeout = time.Minute
	maxRetryAfter  = time.Minute
	maxIdleConns   = 64
	idleTimeout    = 90 * time.Second
	// pingAfter finds an HTTP/2 connection that has died in silence, which would otherwise take every retry too.
	pingAfter = 10 * time.Second
)

// endpoint makes single requests of one server, and says what each failure means.
type endpoint struct {
	url, name string // name is the URL without its password
	token     string
	http      *http.Client
	failFast  bool
	reached   atomic.Bool
}

func newEndpoint(server string, o Options) (*endpoint, error) {
	if server = strings.TrimRight(strings.TrimSpace(server), "/"); !strings.Contains(server, "://") {
		server = "http://" + server
	}
	base, err := url.Parse(server)
	if err != nil || base.Host == "" || base.RawQuery != "" || base.Fragment != "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the server must be the URL of Sluice's HTTP API, such as http://127.0.0.1:8420")
	}
	token := strings.TrimSpace(o.Token)
	if strings.ContainsFunc(token, unicode.IsControl) {
		return nil, errors.New("the token holds a line break or another control character")
	}
	if o.Transport == nil {
		o.Transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: idleTimeout,
			HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingAfter},
		}
	}
	return &endpoint{url: base.String(), name: base.Redacted(), token: token, failFast: o.FailFast, http: &http.Client{
		Transport: o.Transport,
		// Following a redirect would turn a POST into a GET, whose success would mean nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// request is one call of the API. Its path is escaped already.
type request struct {
	method, path string
	query        url.Values
	contentType  string
	body         []byte
	// once is for a call that is not safe to repeat.
	once bool
}

// response is a success. retryAfter is for the items that it refuses, if it answers each.
type response struct {
	status     int
	body       []byte
	retryAfter time.Duration
}

// failure is an attempt that did not succeed.
type failure struct {
	err error
	// temporary says that another attempt may succeed, once retryAfter has passed.
	temporary  bool
	retryAfter time.Duration
	// unconfirmed says that it may have taken effect.
	unconfirmed bool
}

// do makes one request.
func (e *endpoint) do(ctx context.Context, r request) (response, *failure) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	var connecting atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connecting.Store(false); e.reached.Store(true) },
	})
	target := e.url + r.path
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(r.body))
	if err != nil {
		return response{}, &failure{err: err}
	}
	if r.contentType != "" {
		req.Header.Set("Content-Type", r.contentType)
	}
	if e.token != "" {
		req.Header.Set("Authorization", "Bearer "+e.token)
	}
	resp, err := e.http.Do(req)
	if err != nil {
		return response{}, e.unreachable(err, !connecting.Load())
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return response{}, e.unreachable(err, true)
	}
	seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
	answer := response{status: resp.StatusCode, body: body, retryAfter: min(time.Duration(seconds)*time.Second, maxRetryAfter)}
	if answer.status/100 == 2 {
		return answer, nil
	}
	problem := new(wire.Problem)
	if json.Unmarshal(body, problem) != nil || problem.Code == "" || problem.Detail == "" {
		return response{}, e.foreign(answer)
	}
	return response{}, refusal(problem, answer.retryAfter)
}

func (e *endpoint) unreachable(cause error, sent bool) *failure {
	if outer, ok := errors.AsType[*url.Error](cause); ok {
		cause = outer.Err
	}
	if errors.Is(cause, context.DeadlineExceeded) {
		cause = errTimeout
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](cause)
	hopeless := untrusted || errors.Is(cause, http.ErrSchemeMismatch) || e.failFast && !sent && !e.reached.Load()
	return &failure{err: &UnreachableError{Server: e.name, Err: cause}, temporary: !hopeless, unconfirmed: sent}
}

// foreign is for an answer that Sluice did not write. A proxy gives a 4xx before it passes the request on.
func (e *endpoint) foreign(r response) *failure {
	return &failure{
		err: &ForeignError{Server: e.name, Status: r.status}, temporary: isTemporary(r.status), retryAfter: r.retryAfter, unconfirmed: r.status/100 != 4,
	}
}

func refusal(p *wire.Problem, retryAfter time.Duration) *failure {
	return &failure{
		err: p, temporary: isTemporary(p.Status), retryAfter: retryAfter, unconfirmed: p.Code == wire.CodeUnconfirmed || p.Code == wire.CodeUnavailable,
	}
}

func isTemporary(status int) bool {
	switch status {
	case http.StatusServiceUnavailable, http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// postPartial sends count messages, as JSON lines, to be answered each for itself.
func (e *endpoint) postPartial(ctx context.Context, lines []byte, count int) batchAnswer {
	resp, failed := e.do(ctx, request{method: http.MethodPost, path: messagesPath, query: params("partial", "true"), contentType: jsonLines, body: lines})
	if failed != nil {
		return batchAnswer{failure: failed}
	}
	answer := wire.Results{Results: make([]wire.Result, 0, count)}
	if json.Unmarshal(resp.body, &answer) != nil || len(answer.Results) != count {
		return batchAnswer{failure: e.foreign(resp)}
	}
	return batchAnswer{results: answer.Results, retryAfter: resp.retryAfter}
}
