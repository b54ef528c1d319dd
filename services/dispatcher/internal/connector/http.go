package connector

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/http1"
)

// httpConnector sends each request to one URL.
type httpConnector struct {
	base
	config   *config.HTTP
	plain    bodyFunc // the body, unless the config has a template for it
	urlIsKey bool     // the URL is a credential, wherever it is written
	endpoint rotating[*endpoint]
}

func newHTTP(b base, h *config.HTTP) *httpConnector {
	c := &httpConnector{base: b, config: h}
	c.plain = func(body []byte, to string, messages []Message) ([]byte, error) {
		return c.appendPlain(body, to, messages), nil
	}
	c.endpoint.secrets, c.endpoint.files, c.endpoint.build = httpSecrets(h), h.TLS, c.build
	return c
}

func httpSecrets(h *config.HTTP) []config.Secret {
	secrets := append([]config.Secret{h.URL}, h.Secret...)
	secrets = slices.AppendSeq(slices.AppendSeq(secrets, maps.Values(h.Headers)), maps.Values(h.Form))
	if h.BasicAuth != nil {
		secrets = append(secrets, h.BasicAuth.User, h.BasicAuth.Password)
	}
	if h.OAuth2 != nil {
		secrets = append(secrets, h.OAuth2.ClientID, h.OAuth2.ClientSecret)
	}
	return secrets
}

// endpoint is all that an http connector makes from one reading of its secrets.
type endpoint struct {
	*shape
	client   *http1.Client
	keys     [][]byte // for signing
	tokens   *tokens  // nil without oauth2
	rules    rules
	scrubber scrubber
}

func (c *httpConnector) build(values resolved) (_ *endpoint, err error) {
	e := &endpoint{}
	if e.shape, err = c.compile(values); err != nil {
		return nil, err
	}
	if e.rules, err = compileRules(c.config.Outcomes); err != nil {
		return nil, err
	}
	for _, secret := range c.config.Secret {
		key, err := config.SigningKey(values[secret])
		if err != nil {
			return nil, fmt.Errorf("secret: %w", err)
		}
		e.keys = append(e.keys, key)
	}
	settings, err := loadTLS(c.config.TLS)
	if err != nil {
		return nil, err
	}
	dialer, err := c.dialer(e.address.origin)
	if err != nil {
		return nil, err
	}
	e.client = http1.NewClient(e.address.origin, dialer, settings)
	e.scrubber = scrubber{}.with(c.credentials(e.address, dialer, values)...)
	if c.config.OAuth2 != nil {
		e.tokens, err = c.newTokens(c.config.OAuth2, values, settings, e.scrubber)
	}
	return e, err
}

func (e *endpoint) close() { e.client.Close() }

func (c *httpConnector) Close() { c.endpoint.close() }

func (c *httpConnector) Send(ctx context.Context, r *Request, g Gate) Outcome {
	if c.Capture != nil {
		return c.show(ctx, r, g)
	}
	e, err := c.endpoint.get(c.Now())
	if err != nil {
		r.Messages = nil
		return failure(Fault, err)
	}
	x := exchange{endpoint: e, scrubber: e.scrubber}
	if out, ok := c.write(ctx, &x, r, g); !ok {
		return out
	}
	defer x.conn.Release()
	return c.read(ctx, &x, r.WebhookID)
}

// exchange is what lasts from writing a request to judging its answer.
type exchange struct {
	*endpoint
	conn     *http1.Conn
	token    *token
	scrubber scrubber
}

// write renders r, connects, and sends it through the gate. If ok, x.conn must be released.
func (c *httpConnector) write(ctx context.Context, x *exchange, r *Request, g Gate) (out Outcome, ok bool) {
	d := drafts.Get().(*draft)
	defer d.release()
	if out, ok := c.draft(d, x.shape, r); !ok {
		return out, false
	}
	var err error
	if x.tokens != nil {
		if x.token, err = x.tokens.get(ctx, time.Now().Add(c.timeout)); err != nil {
			return c.unready(ctx, x.scrubber, Fault, err), false
		}
		x.scrubber = x.token.scrubber
		d.Fields = http1.AppendField(d.Fields, "Authorization", x.token.authorization)
	}
	if x.conn, err = x.client.Connect(ctx, time.Now().Add(c.timeout)); err != nil {
		return c.unready(ctx, x.scrubber, connectKind(err), err), false
	}
	d.stamp(r.WebhookID, c.Now(), x.keys)
	if err := pass(ctx, g); err != nil {
		x.conn.Release()
		return failure(NotSent, err), false
	}
	x.conn.Write(&d.Request)
	g.Wrote()
	return Outcome{}, true
}

func (c *httpConnector) draft(d *draft, s *shape, r *Request) (Outcome, bool) {
	return c.fit(r, func(messages []Message) (int, error) {
		err := s.render(d, r, messages, c.isBundle(messages))
		return len(d.Body), err
	})
}

var answers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// read waits for the answer, and judges it.
func (c *httpConnector) read(ctx context.Context, x *exchange, webhookID string) Outcome {
	resp, err := x.conn.ReadHead() //nolint:bodyclose // Release closes the connection if the body is not read to its end
	if err != nil {
		return x.scrubber.failure(Retry, c.explain(ctx, err))
	}
	body := answers.Get().(*bytes.Buffer)
	defer answers.Put(body)
	body.Reset()
	status := resp.StatusCode
	needed := x.rules.needBody(status)
	err = x.conn.ReadBody(body, resp, needed)

	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		c.endpoint.doubt()
	}
	out := Outcome{Kind: statusKind(status, resp.Header["Retry-After"] != nil, isTemplate(x.address.target) || x.reads["to"]), Status: status, Detail: x.scrubber.detail(body.Bytes())}
	rule, ruled := x.rules.match(status, body.Bytes())
	switch {
	case err != nil && needed && rule.body == nil:
		// What is missing may be just what a rule looks for.
		out.Kind, out.Detail = Retry, x.scrubber.failure(Retry, fmt.Errorf("the answer could not be read: %w", c.explain(ctx, err))).Detail
	case ruled:
		out.Kind = rule.then
	}
	// A rule for 401 itself takes the place of the new token. One that names no status does not.
	if x.token != nil && (status != http.StatusUnauthorized || rule.status == 0) && x.tokens.answered(x.token, webhookID, status) {
		out.Kind = Again
	}
	if out.Kind == Throttled {
		out.Hold = max(retryAfter(resp.Header, c.Now()), rule.hold)
		out.Recipient = c.throttles == config.ThrottlesRecipient || c.throttles == "" && x.address.template.Uses("to")
	}
	switch {
	case out.Kind == Delivered:
	case status/100 == 3 && !ruled:
		out.Detail = http.StatusText(status) + ": redirects are not followed"
	default:
		out.Detail = cmp.Or(out.Detail, http.StatusText(status))
	}
	return out
}

// connectKind judges a failure to connect. An address that the guard refuses is no message's fault.
func connectKind(err error) Kind {
	if _, refused := errors.AsType[*guard.RefusedError](err); refused {
		return Fault
	}
	return Retry
}
