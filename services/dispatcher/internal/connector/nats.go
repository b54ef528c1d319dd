package connector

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
)

// natsHeaderRoom is what the headers may take of the server's payload limit.
const natsHeaderRoom = 2 << 10

// natsConnector sends a request on Sluice's own NATS connection.
type natsConnector struct {
	base
	subject string
}

func (c *natsConnector) Send(ctx context.Context, r *Request, g Gate) Outcome {
	shown := c.describe(r)
	if shown == nil && (c.NATS == nil || !c.NATS.IsConnected()) {
		// The client would keep the request and send it on reconnecting, long after the gate.
		r.Messages = nil
		return c.unready(ctx, scrubber{}, Fault, errors.New("not connected to NATS"))
	}
	msg := nats.NewMsg(c.subject)
	if out, ok := c.fit(r, func(messages []Message) (int, error) {
		msg.Data = c.appendPlain(msg.Data[:0], r.To, messages)
		if shown == nil && int64(len(msg.Data)) > c.NATS.MaxPayload()-natsHeaderRoom {
			return 0, excess(fmt.Sprintf("the body would be %d bytes, too large for the NATS server's max_payload", len(msg.Data)))
		}
		return len(msg.Data), nil
	}); !ok {
		return out
	}
	msg.Header.Set(nats.MsgIdHdr, r.WebhookID)
	if r.To != "" {
		msg.Header.Set("Sluice-To", oneLine(r.To))
	}
	if shown != nil {
		shown.Method, shown.URL, shown.Header, shown.Body = "REQUEST", "nats:"+c.subject, msg.Header, string(msg.Data)
		return c.capture(ctx, g, shown)
	}
	return c.request(ctx, g, msg)
}

func (c *natsConnector) request(ctx context.Context, g Gate, msg *nats.Msg) Outcome {
	// Conn.Request cannot tell when it has published. The inbox's limit lets it take only the first reply.
	msg.Reply = c.NATS.NewInbox()
	replies := make(chan *nats.Msg, 1)
	inbox, err := c.NATS.ChanSubscribe(msg.Reply, replies)
	if err != nil {
		return c.unready(ctx, scrubber{}, Fault, err)
	}
	defer inbox.Unsubscribe() //nolint:errcheck // it is gone already if a reply came
	if err := inbox.AutoUnsubscribe(1); err != nil {
		return c.unready(ctx, scrubber{}, Fault, err)
	}
	if err := pass(ctx, g); err != nil {
		return failure(NotSent, err)
	}
	err = c.NATS.PublishMsg(msg)
	g.Wrote()
	if err != nil {
		return failure(Fault, err)
	}
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	select {
	case reply := <-replies:
		out := judgeReply(reply, msg.Header.Get("Sluice-To") != "")
		out.Recipient = out.Kind == Throttled && c.throttles == config.ThrottlesRecipient
		return out
	case <-limited.Done():
		return failure(Retry, c.explain(ctx, limited.Err()))
	}
}

// judgeReply takes any reply for success, but for those by which NATS's own conventions report a failure.
func judgeReply(reply *nats.Msg, addressed bool) Outcome {
	if len(reply.Data) == 0 && reply.Header.Get("Status") == "503" {
		return failure(Retry, nats.ErrNoResponders)
	}
	if text, code := reply.Header.Get(micro.ErrorHeader), reply.Header.Get(micro.ErrorCodeHeader); text != "" || code != "" {
		out := failure(Retry, errors.New(text))
		if out.Status, _ = strconv.Atoi(code); out.Status >= http.StatusBadRequest {
			out.Kind = statusKind(out.Status, false, addressed)
		}
		return out
	}
	out := Outcome{Kind: Delivered, Detail: scrubber{}.detail(reply.Data)}
	if refusal := gjson.GetBytes(reply.Data, "error"); refusal.Get("code").Type == gjson.Number && refusal.Get("description").Exists() {
		out.Kind, out.Status = Retry, int(refusal.Get("code").Int()) // JetStream's: the stream did not store it
	}
	return out
}

func (*natsConnector) Close() {}
