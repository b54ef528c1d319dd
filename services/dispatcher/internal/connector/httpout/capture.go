package httpout

import (
	"context"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
)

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

// capture is Send with Capture set.
func (c *httpConnector) capture(ctx context.Context, r *connector.Request, g connector.Gate) connector.Outcome {
	h, captured := c.service.Config, c.spec.NewCapture(r)
	t, err := c.masked()
	if err != nil {
		r.Messages = nil
		return connector.Failure(connector.Fault, err, connector.NoSecrets)
	}
	var req requestBuffer
	if out, ok := t.fit(&req, c.spec, r); !ok {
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
	captured.Method, captured.URL, captured.Header, captured.Body = req.Method, t.url.origin.String()+req.Target, header, string(req.Body)
	if c.service.SecretURL || !h.URL.IsPlain() {
		captured.URL = wire.Masked
		header.Del("Host")
	}
	return c.spec.SendCapture(ctx, g, captured)
}
