// Package httpout is the http connector: it sends each request to one URL, over HTTP/1.1 or HTTP/2.
package httpout

import (
	"context"
	"net/http"
	"sync"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
)

// BodyFunc appends the body for these messages.
type BodyFunc func(dst []byte, to string, messages []connector.Message) ([]byte, error)

// Service describes an HTTP receiver. Other kinds of connector that speak HTTP supply their own.
type Service struct {
	Config *config.HTTP
	// Body serves unless the config has a template for the body.
	Body BodyFunc
	// Forwards says that Body is the payload or the envelope, and that a message's content type and headers are sent on.
	Forwards bool
	// SecretURL says that the URL is a credential, even where the config has it as plain text.
	SecretURL bool
}

type httpConnector struct {
	spec     *connector.Spec
	service  Service
	endpoint credentials.Reloader[*endpoint]
	// dryEndpoint takes its place in a dry run.
	dryEndpoint func() (*endpoint, error)
}

// New returns the connector of a config's http section.
func New(s *connector.Spec) connector.Connector {
	return NewFor(s, Service{Config: s.Config.HTTP, Forwards: true, Body: func(dst []byte, to string, messages []connector.Message) ([]byte, error) {
		return body.AppendDefault(dst, s, to, messages), nil
	}})
}

// NewFor returns a connector that sends to the service.
func NewFor(s *connector.Spec, service Service) connector.Connector {
	c := &httpConnector{spec: s, service: service}
	c.endpoint.Secrets, c.endpoint.Files, c.endpoint.Build = configuredSecrets(service.Config), service.Config.TLS, c.newEndpoint
	c.dryEndpoint = sync.OnceValues(c.newDryEndpoint)
	return c
}

func (c *httpConnector) Close() { c.endpoint.Close() }

func (c *httpConnector) Send(ctx context.Context, r *connector.Request, g connector.Gate) connector.Outcome {
	if c.spec.DryRun != nil {
		return c.sendDry(ctx, r, g)
	}
	e, err := c.endpoint.Get(c.spec.Now())
	if err != nil {
		r.Messages = nil
		return connector.Failure(connector.Fault, err, connector.NoSecrets)
	}
	x := exchange{endpoint: e, spec: c.spec, secrets: e.secrets}
	if out, ok := x.write(ctx, r, g); !ok {
		return out
	}
	out := x.read(ctx, r.WebhookID)
	if out.Kind == connector.Fault || out.Status == http.StatusUnauthorized {
		c.endpoint.Invalidate()
	}
	return out
}
