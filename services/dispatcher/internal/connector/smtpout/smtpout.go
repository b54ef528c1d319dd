// Package smtpout is the smtp connector: it mails each request to its `to`, through a relay.
package smtpout

import (
	"context"
	"errors"
	"fmt"
	"net/textproto"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

type smtpConnector struct {
	spec   *connector.Spec
	config *config.SMTP
	relay  credentials.Reloader[*relay]
}

// New returns the connector of a config's smtp section.
func New(s *connector.Spec) connector.Connector {
	c := &smtpConnector{spec: s, config: s.Config.SMTP}
	c.relay.Secrets, c.relay.Files = []config.Secret{c.config.User, c.config.Password}, c.config.TLS
	c.relay.Build = func(values credentials.Values) (*relay, error) { return newRelay(c.config, values, s.AddressGuard()) }
	return c
}

func (c *smtpConnector) Send(ctx context.Context, r *connector.Request, g connector.Gate) connector.Outcome {
	captured := c.spec.NewCapture(r)
	e := email{id: r.WebhookID, date: c.spec.Now()}
	var err error
	if e.from, err = parseMailbox(c.config.From); err != nil {
		r.Messages = nil
		return connector.Failure(connector.Fault, fmt.Errorf("smtp.from: %w", err), connector.NoSecrets)
	}
	var data []byte
	if out, ok := body.Fit(c.spec, r, func(messages []connector.Message) (size int, err error) {
		if e.to, err = parseRecipient(r.To); err != nil {
			return 0, err
		}
		if e.content, err = digest(messages); err != nil {
			return 0, err
		}
		data, err = e.encode()
		return len(data), err
	}); !ok {
		return out
	}
	if captured != nil {
		captured.Method, captured.URL = "MAIL", "smtp://"+c.config.Address
		captured.Header, captured.Body = e.preview()
		return c.spec.SendCapture(ctx, g, captured)
	}
	return c.deliver(ctx, g, path(e.from), path(e.to), data)
}

func (c *smtpConnector) deliver(ctx context.Context, g connector.Gate, from, to string, data []byte) connector.Outcome {
	relay, err := c.relay.Get(c.spec.Now())
	if err != nil {
		return connector.Failure(connector.Fault, err, connector.NoSecrets)
	}
	conn, err := relay.connect(ctx, c.spec.Deadline())
	if err != nil {
		kind := connector.Retry
		if _, ours := errors.AsType[*setupError](err); ours {
			kind = connector.Fault
			c.relay.Invalidate()
		}
		out := c.spec.FailedBeforeGate(ctx, kind, err, relay.secrets)
		out.Status = replyCode(err)
		return out
	}
	defer relay.release(conn)
	if utf8, _ := conn.client.Extension("SMTPUTF8"); !utf8 && !transport.IsASCII(to) {
		return connector.Failure(connector.Dead, fmt.Errorf("the relay does not offer SMTPUTF8, which the address %s needs", to), connector.NoSecrets)
	}
	if err := connector.Pass(ctx, g); err != nil {
		return connector.Failure(connector.NotSent, err, connector.NoSecrets)
	}
	reused := conn.used
	step, reply, err := conn.submit(from, to, data, g.Wrote)
	if err == nil {
		return connector.Outcome{Kind: connector.Delivered, Status: replyOK, Detail: relay.secrets.Line([]byte(reply), connector.MaxDetail)}
	}
	code := replyCode(err)
	kind := replyKind(step, code)
	if reused && step == stepMail && (code == replyClosing || code == 0) && !connector.IsTimeout(err) && ctx.Err() == nil {
		kind = connector.Again // the relay has had enough of this connection, and has seen nothing of the mail
	}
	out := connector.Failure(kind, fmt.Errorf("%s: %w", step, c.spec.Explain(ctx, err)), relay.secrets)
	out.Status = code
	return out
}

func (c *smtpConnector) Close() { c.relay.Close() }

// Reply codes of RFC 5321 and RFC 4954.
const (
	replyOK           = 250
	replySendData     = 354
	replyClosing      = 421
	replyLoginNeeded  = 530
	replyOverCapacity = 552
)

// replyKind judges a failure at a step; code is 0 if there was no reply.
func replyKind(at step, code int) connector.Kind {
	switch {
	case code/100 != 5:
		return connector.Retry
	case at == stepMail, code == replyLoginNeeded:
		return connector.Fault // the sender and the login are the connector's
	case at == stepRecipient && code == replyOverCapacity:
		return connector.Retry // RFC 5321, 4.5.3.1.10
	}
	return connector.Dead
}

func replyCode(err error) int {
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return reply.Code
	}
	return 0
}
