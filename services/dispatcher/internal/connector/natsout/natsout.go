// Package natsout is the nats connector: it sends each request on Sluice's own NATS connection, and judges the reply.
package natsout

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/answer"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
)

// headerRoom is what the headers may take of the server's payload limit.
const headerRoom = 2 << 10

type natsConnector struct {
	spec    *connector.Spec
	conn    *nats.Conn
	subject string
}

// New returns the connector of a config's nats section.
func New(s *connector.Spec) connector.Connector {
	return &natsConnector{s, s.NATS, s.Config.NATS.Subject}
}

func (c *natsConnector) Send(ctx context.Context, r *connector.Request, g connector.Gate) connector.Outcome {
	captured := c.spec.NewCapture(r)
	if captured == nil && (c.conn == nil || !c.conn.IsConnected()) {
		// The client would keep the request and send it on reconnecting, long after the gate.
		r.Messages = nil
		return c.spec.FailedBeforeGate(ctx, connector.Fault, errors.New("not connected to NATS"), connector.NoSecrets)
	}
	msg := nats.NewMsg(c.subject)
	if out, ok := body.Fit(c.spec, r, func(messages []connector.Message) (int, error) {
		msg.Data = body.AppendDefault(msg.Data[:0], c.spec, r.To, messages)
		if captured == nil && int64(len(msg.Data)) > c.conn.MaxPayload()-headerRoom {
			return 0, body.TooLargeError(fmt.Sprintf("the body would be %d bytes, too large for the NATS server's max_payload", len(msg.Data)))
		}
		return len(msg.Data), nil
	}); !ok {
		return out
	}
	msg.Header.Set(nats.MsgIdHdr, r.WebhookID)
	if r.To != "" {
		msg.Header.Set("Sluice-To", render.OneLine(r.To))
	}
	if captured != nil {
		captured.Method, captured.URL, captured.Header, captured.Body = "REQUEST", "nats:"+c.subject, msg.Header, string(msg.Data)
		return c.spec.SendCapture(ctx, g, captured)
	}
	return c.request(ctx, g, msg)
}

func (c *natsConnector) request(ctx context.Context, g connector.Gate, msg *nats.Msg) connector.Outcome {
	// Conn.Request cannot tell when it has published. The inbox's limit lets it take only the first reply.
	msg.Reply = c.conn.NewInbox()
	replies := make(chan *nats.Msg, 1)
	inbox, err := c.conn.ChanSubscribe(msg.Reply, replies)
	if err != nil {
		return c.spec.FailedBeforeGate(ctx, connector.Fault, err, connector.NoSecrets)
	}
	defer inbox.Unsubscribe() //nolint:errcheck // it is gone already if a reply came
	if err := inbox.AutoUnsubscribe(1); err != nil {
		return c.spec.FailedBeforeGate(ctx, connector.Fault, err, connector.NoSecrets)
	}
	if err := connector.Pass(ctx, g); err != nil {
		return connector.Failure(connector.NotSent, err, connector.NoSecrets)
	}
	err = c.conn.PublishMsg(msg)
	g.Wrote()
	if err != nil {
		return connector.Failure(connector.Fault, err, connector.NoSecrets)
	}
	limited, cancel := context.WithDeadline(ctx, c.spec.Deadline())
	defer cancel()
	select {
	case reply := <-replies:
		out := judgeReply(reply, msg.Header.Get("Sluice-To") != "")
		out.Recipient = out.Kind == connector.Throttled && c.spec.Config.Throttles == config.ThrottlesRecipient
		return out
	case <-limited.Done():
		return connector.Failure(connector.Retry, c.spec.Explain(ctx, limited.Err()), connector.NoSecrets)
	}
}

// judgeReply takes any reply for success, but for those by which NATS's own conventions report a failure.
func judgeReply(reply *nats.Msg, addressed bool) connector.Outcome {
	if len(reply.Data) == 0 && reply.Header.Get("Status") == "503" {
		return connector.Failure(connector.Retry, nats.ErrNoResponders, connector.NoSecrets)
	}
	if text, code := reply.Header.Get(micro.ErrorHeader), reply.Header.Get(micro.ErrorCodeHeader); text != "" || code != "" {
		out := connector.Failure(connector.Retry, errors.New(text), connector.NoSecrets)
		if out.Status, _ = strconv.Atoi(code); out.Status >= http.StatusBadRequest {
			out.Kind = answer.StatusKind(out.Status, false, addressed)
		}
		return out
	}
	out := connector.Outcome{Kind: connector.Delivered, Detail: connector.NoSecrets.Line(reply.Data, connector.MaxDetail)}
	if refusal := gjson.GetBytes(reply.Data, "error"); refusal.Get("code").Type == gjson.Number && refusal.Get("description").Exists() {
		out.Kind, out.Status = connector.Retry, int(refusal.Get("code").Int()) // JetStream's: the stream did not store it
	}
	return out
}

func (*natsConnector) Close() {}
