package httpout

import (
	"context"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/answer"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/httpout/http1"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

// client makes and keeps the connections to one origin.
type client interface {
	// Connect returns a connection that is ready for a request, and must be released. The deadline and ctx
	// bound this call and all that is then done with the connection.
	Connect(ctx context.Context, deadline time.Time) (conn, error)
	// Close closes the idle connections, and the others as they are released.
	Close()
}

// conn carries one request and its answer. [http1.Conn] describes the methods.
type conn interface {
	Write(*http1.Request)
	ReadHead() (*http.Response, error)
	ShortenWait()
	Release(bodyRead bool)
}

type http1Client struct{ *http1.Client }

func (c http1Client) Connect(ctx context.Context, deadline time.Time) (conn, error) {
	return c.Client.Connect(ctx, deadline)
}

// endpoint is all that an http connector makes from one reading of its secrets.
type endpoint struct {
	client
	template    *requestTemplate
	signingKeys signingKeys
	tokens      *credentials.Tokens // nil without oauth2
	classifier  answer.Classifier
	capture     answer.Capture
	secrets     redact.Redactor
}

// endpointFor returns an endpoint that has all that needs no secret.
func (c *httpConnector) endpointFor(template *requestTemplate) (e *endpoint, err error) {
	h, e := c.service.Config, &endpoint{template: template}
	e.classifier, err = answer.NewClassifier(h.Outcomes, c.spec.Config.Throttles, template.url.template.Uses("to"))
	if err != nil {
		return nil, err
	}
	e.capture, err = answer.NewCapture(h.Capture)
	return e, err
}

func (c *httpConnector) newEndpoint(values credentials.Values) (*endpoint, error) {
	h := c.service.Config
	template, err := compile(c.service, values)
	if err != nil {
		return nil, err
	}
	e, err := c.endpointFor(template)
	if err != nil {
		return nil, err
	}
	e.signingKeys, err = newSigningKeys(h, values)
	if err != nil {
		return nil, err
	}
	settings, err := credentials.LoadTLS(h.TLS)
	if err != nil {
		return nil, err
	}
	origin := e.template.url.origin
	dialer, err := transport.NewDialer(origin, c.spec.AddressGuard())
	if err != nil {
		return nil, err
	}
	if h.HTTP2 {
		e.client = newHTTP2Client(origin, dialer, settings, !c.spec.Route.HasLimit(c.spec.Config), c.spec.Now)
	} else {
		e.client = http1Client{http1.NewClient(origin, dialer, settings, c.spec.Now)}
	}
	e.secrets = redact.Redactor{}.With(secretValues(c.service, e.template.url, dialer, values)...)
	if h.OAuth2 != nil {
		e.tokens, err = credentials.NewTokens(c.spec, h.OAuth2, values, settings, e.secrets)
	}
	return e, err
}
