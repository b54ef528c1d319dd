// Package smtpout is the smtp connector: it mails each request to its `to`, through a relay.
package smtpout

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/answer"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
)

type smtpConnector struct {
	spec       *connector.Spec
	composer   *composer
	classifier answer.Classifier
	invalid    error // why the config cannot be used; a checked one always can
	relay      credentials.Reloader[*relay]
}

// New returns the connector of a config's smtp section.
func New(s *connector.Spec) connector.Connector {
	c, settings := &smtpConnector{spec: s}, s.Config.SMTP
	c.composer, c.invalid = newComposer(settings)
	if c.invalid == nil {
		c.classifier, c.invalid = answer.NewClassifier(settings.Outcomes, s.Config.Throttles, false)
	}
	c.relay.Secrets, c.relay.Files = []config.Secret{settings.User, settings.Password}, settings.TLS
	if settings.OAuth2 != nil {
		c.relay.Secrets = append(c.relay.Secrets, settings.OAuth2.ClientID, settings.OAuth2.ClientSecret)
	}
	c.relay.Build = func(values credentials.Values) (*relay, error) { return newRelay(s, values) }
	return c
}

func (c *smtpConnector) Close() { c.relay.Close() }

func (c *smtpConnector) Send(ctx context.Context, r *connector.Request, g connector.Gate) connector.Outcome {
	if c.invalid != nil {
		r.Messages = nil
		return connector.Failure(connector.Fault, c.invalid, connector.NoSecrets)
	}
	dry := c.spec.Describe(r)
	var e *email
	var data []byte
	if out, ok := body.Fit(c.spec, r, func(messages []connector.Message) (size int, err error) {
		e, err = c.composer.compose(r, messages, c.spec.Now())
		if err == nil {
			data, err = e.encode()
		}
		return len(data), err
	}); !ok {
		return out
	}
	if dry != nil {
		dry.Method, dry.URL = "MAIL", "smtp://"+c.spec.Config.SMTP.Address
		dry.Header, dry.Body = e.preview()
		return c.spec.SendDry(ctx, g, dry, func(a connector.Answer) connector.Outcome {
			return c.outcome(ctx, dryReply(a, r.To), false, connector.NoSecrets)
		})
	}
	return c.deliver(ctx, g, e.envelope(), data)
}

func (c *smtpConnector) deliver(ctx context.Context, g connector.Gate, env envelope, data []byte) connector.Outcome {
	relay, err := c.relay.Get(c.spec.Now())
	if err != nil {
		return connector.Failure(connector.Fault, err, connector.NoSecrets)
	}
	s, err := relay.connect(ctx)
	if err != nil {
		return c.notConnected(ctx, err, s.secrets)
	}
	defer relay.release(s)
	if offered, _ := s.client.Extension("SMTPUTF8"); !offered && env.needsUTF8 != "" {
		kind := connector.Dead
		if env.needsUTF8 == env.from {
			kind = connector.Fault
		}
		return connector.Failure(kind, fmt.Errorf("the relay does not offer SMTPUTF8, which the address %s needs", env.needsUTF8), s.secrets)
	}
	if err := connector.Pass(ctx, g); err != nil {
		return connector.Failure(connector.NotSent, err, connector.NoSecrets)
	}
	reused := s.used
	return c.outcome(ctx, s.submit(env, data, g.Wrote), reused, s.secrets)
}

func (c *smtpConnector) notConnected(ctx context.Context, err error, secrets redact.Redactor) connector.Outcome {
	kind, refusal := connector.Retry, replyOf(stepConnect, err)
	if _, ours := errors.AsType[*setupError](err); ours || refusal.code != 0 {
		kind = connector.Fault
		c.relay.Invalidate()
	}
	if refusal.throttles() {
		kind = connector.Throttled
	}
	out := c.spec.FailedBeforeGate(ctx, kind, err, secrets)
	out.Status = refusal.code
	return out
}

// outcome classifies the last reply of a transaction; reused says that its session had carried another.
func (c *smtpConnector) outcome(ctx context.Context, r reply, reused bool, secrets redact.Redactor) connector.Outcome {
	out, kind := connector.Outcome{Kind: connector.Retry}, r.kind()
	timedOut := connector.TimedOut(ctx, r.err)
	switch closed := r.code == 0 && !timedOut; {
	case reused && r.step == stepMail && (closed || r.code == replyClosing && kind != connector.Throttled):
		// The relay takes no more on this session, and has seen nothing of the mail.
		out = connector.Outcome{Kind: connector.Again, Status: r.code}
	case r.code != 0:
		out, _ = c.classifier.Decide(connector.Answer{Status: r.code, Body: []byte(r.text)}, kind, c.spec.Now())
	case timedOut && r.step == stepEnd:
		out, _ = c.classifier.Decide(connector.Answer{TimedOut: true}, connector.Retry, c.spec.Now())
	}
	detail := r.text
	if r.err != nil {
		detail = fmt.Sprintf("%s: %v", strings.TrimSpace(string(r.step)+" "+r.recipient), c.spec.Explain(ctx, r.err))
	}
	out.Detail = secrets.Line([]byte(detail), connector.MaxDetail)
	return out
}
