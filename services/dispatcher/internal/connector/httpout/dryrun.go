package httpout

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"os"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/httpout/http1"
)

// newDryEndpoint returns an endpoint that renders and classifies, but has no connections and no credentials.
func (c *httpConnector) newDryEndpoint() (*endpoint, error) {
	template, err := c.compileMasked()
	if err != nil {
		return nil, err
	}
	return c.endpointFor(template)
}

// compileMasked returns the request's template with its secrets masked. It reads no variable and no file.
func (c *httpConnector) compileMasked() (*requestTemplate, error) {
	h := *c.service.Config
	values := credentials.Values{}
	for _, secret := range c.endpoint.Secrets {
		values[secret] = wire.Masked
	}
	for _, fields := range []map[string]config.Secret{h.Headers, h.Form} {
		for name, secret := range fields {
			if secret.IsPlain() {
				plain, _ := secret.Resolve()
				values[secret], _ = redact.Mask(name, plain)
			}
		}
	}
	values[h.URL] = anyOrigin
	if h.URL.IsPlain() {
		values[h.URL], _ = h.URL.Resolve()
	}
	h.JSON, _ = redact.MaskJSON(h.JSON)
	t, err := compile(Service{Config: &h, Body: c.service.Body, Forwards: c.service.Forwards}, values)
	if err != nil {
		return nil, err
	}
	target, _ := redact.Mask("", t.url.target)
	t.url, err = parseURL(t.url.origin.String() + target)
	return t, err
}

// sendDry is Send in a dry run.
func (c *httpConnector) sendDry(ctx context.Context, r *connector.Request, g connector.Gate) connector.Outcome {
	h, dry := c.service.Config, c.spec.Describe(r)
	e, err := c.dryEndpoint()
	if err != nil {
		r.Messages = nil
		return connector.Failure(connector.Fault, err, connector.NoSecrets)
	}
	var req requestBuffer
	if out, ok := e.template.fit(&req, c.spec, r); !ok {
		return out
	}
	req.sign(r.WebhookID, c.spec.Now(), nil)
	header := req.Header()
	if len(h.Secret) > 0 {
		header.Set("Webhook-Signature", wire.Masked)
	}
	if h.OAuth2 != nil || header.Get("Authorization") != "" {
		header.Set("Authorization", wire.Masked)
	}
	dry.Method, dry.URL, dry.Header, dry.Body = req.Method, e.template.url.origin.String()+req.Target, header, string(req.Body)
	if c.service.SecretURL || !h.URL.IsPlain() {
		dry.URL = wire.Masked
		header.Del("Host")
	}
	return c.spec.SendDry(ctx, g, dry, func(a connector.Answer) connector.Outcome {
		x := exchange{endpoint: e, spec: c.spec, conn: dryConn{a}}
		return x.read(ctx, r.WebhookID)
	})
}

// dryConn gives a dry run's answer as a connection would. Its status is 200 if it has none.
type dryConn struct{ answer connector.Answer }

func (c dryConn) ReadHead() (*http.Response, error) {
	if c.answer.TimedOut {
		return nil, os.ErrDeadlineExceeded
	}
	resp := &http.Response{StatusCode: cmp.Or(c.answer.Status, http.StatusOK), Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(c.answer.Body))}
	maps.Copy(resp.Header, c.answer.Header)
	return resp, nil
}

func (dryConn) Write(*http1.Request) {}
func (dryConn) ShortenWait()         {}
func (dryConn) Release(bool)         {}
