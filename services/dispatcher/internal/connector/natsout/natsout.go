// Package natsout is the nats connector: it sends each request on Sluice's own NATS connection, and classifies the reply.
package natsout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/answer"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
)

// errCodeMessageTooLarge is JetStream's err_code for a message over a stream's max_msg_size.
const errCodeMessageTooLarge = 10054

type natsConnector struct {
	spec       *connector.Spec
	conn       *nats.Conn
	composer   composer
	classifier answer.Classifier
	capture    answer.Capture
	invalid    error // why the config cannot be used; a checked one always can
	// unreachable is the outcome where nobody listens on the subject, or it may not be used. If messages
	// choose the subject, that says nothing about the connector.
	unreachable connector.Kind
}

// New returns the connector of a config's nats section, whose requests go on conn. A dry run needs none.
func New(s *connector.Spec, conn *nats.Conn) connector.Connector {
	c := &natsConnector{spec: s, conn: conn, unreachable: connector.Fault}
	c.composer, c.invalid = newComposer(s)
	if c.composer.template != nil {
		c.unreachable = connector.Retry
	}
	if c.invalid == nil {
		c.capture, c.invalid = answer.NewCapture(s.Config.NATS.Capture)
	}
	c.classifier, _ = answer.NewClassifier(nil, s.Config.Throttles, c.composer.inputs.To) // only a rule can fail
	return c
}

func (c *natsConnector) Send(ctx context.Context, r *connector.Request, g connector.Gate) connector.Outcome {
	if c.invalid != nil {
		r.Messages = nil
		return connector.Failure(connector.Fault, c.invalid, connector.NoSecrets)
	}
	dry := c.spec.Describe(r)
	if dry == nil && (c.conn == nil || !c.conn.IsConnected()) {
		// The client would keep the request and send it on reconnecting, long after the gate.
		r.Messages = nil
		return c.spec.FailedBeforeGate(ctx, connector.Fault, errors.New("not connected to NATS"), connector.NoSecrets)
	}
	var msg *nats.Msg
	if out, ok := body.Fit(c.spec, r, func(messages []connector.Message) (_ int, err error) {
		msg, err = c.composer.compose(r, messages)
		if err != nil {
			return 0, err
		}
		if size := msg.Size() - len(msg.Subject); dry == nil && int64(size) > c.conn.MaxPayload() {
			return 0, body.TooLargeError(fmt.Sprintf("the request would be %d bytes, too large for the NATS server's max_payload", size))
		}
		return len(msg.Data), nil
	}); !ok {
		return out
	}
	if dry != nil {
		dry.Method, dry.URL, dry.Header, dry.Body = "REQUEST", "nats:"+msg.Subject, canonical(msg.Header), string(msg.Data)
		return c.spec.SendDry(ctx, g, dry, func(a connector.Answer) connector.Outcome { return c.classifyDry(ctx, a, msg) })
	}
	return c.request(ctx, g, msg)
}

func canonical(h nats.Header) http.Header {
	header := make(http.Header, len(h))
	for name, values := range h {
		name = http.CanonicalHeaderKey(name)
		header[name] = append(header[name], values...)
	}
	return header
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
	earlier := c.conn.LastError()
	err = c.conn.PublishMsg(msg)
	g.Wrote()
	if err != nil {
		return connector.Failure(connector.Fault, err, connector.NoSecrets)
	}
	limited, cancel := context.WithDeadline(ctx, c.spec.Deadline())
	defer cancel()
	select {
	case reply := <-replies:
		return c.classifyReply(reply, msg)
	case <-limited.Done():
	}
	// The server drops a publish that the account may not make, and tells only the connection.
	if err := c.conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) && !errors.Is(err, earlier) &&
		strings.Contains(err.Error(), fmt.Sprintf("Publish to %q", msg.Subject)) {
		return connector.Failure(c.unreachable, err, connector.NoSecrets)
	}
	return connector.Failure(connector.Retry, c.spec.Explain(ctx, limited.Err()), connector.NoSecrets)
}

// classifyDry takes a dry run's answer for a reply, and a status that is no success for a service's error code.
func (c *natsConnector) classifyDry(ctx context.Context, a connector.Answer, request *nats.Msg) connector.Outcome {
	if a.TimedOut {
		return connector.Failure(connector.Retry, c.spec.Explain(ctx, context.DeadlineExceeded), connector.NoSecrets)
	}
	reply := &nats.Msg{Header: nats.Header{}, Data: a.Body}
	maps.Copy(reply.Header, a.Header)
	if !a.Succeeded() {
		reply.Header.Set(micro.ErrorCodeHeader, strconv.Itoa(a.Status))
		reply.Header.Set(micro.ErrorHeader, string(a.Body))
	}
	return c.classifyReply(reply, request)
}

// classifyReply takes any reply for success, but for those by which NATS's own conventions report a failure.
func (c *natsConnector) classifyReply(reply, request *nats.Msg) connector.Outcome {
	if len(reply.Data) == 0 && reply.Header.Get("Status") == "503" {
		return connector.Failure(c.unreachable, nats.ErrNoResponders, connector.NoSecrets)
	}
	a := connector.Answer{Header: canonical(reply.Header), Body: reply.Data}
	kind := connector.Delivered
	text, code := reply.Header.Get(micro.ErrorHeader), reply.Header.Get(micro.ErrorCodeHeader)
	switch refusal := gjson.GetBytes(reply.Data, "error"); {
	case text != "" || code != "": // a service's error
		kind, a.Body = connector.Retry, []byte(text)
		a.Status, _ = strconv.Atoi(code)
		if a.Status >= http.StatusBadRequest {
			kind = answer.StatusKind(a, c.composer.template != nil || request.Header.Get(wire.HeaderTo) != "")
		}
	case refusal.Get("code").Type == gjson.Number && refusal.Get("description").Exists():
		kind, a.Status = refusalKind(refusal.Get("err_code")), int(refusal.Get("code").Int())
	}
	// A service's codes need not be HTTP's, so any failure that may pass can ask for a wait.
	if kind == connector.Retry && a.Header["Retry-After"] != nil {
		kind = connector.Throttled
	}
	out, _ := c.classifier.Decide(a, kind, c.spec.Now())
	out.Detail, out.Captured = connector.NoSecrets.Line(a.Body, connector.MaxDetail), c.capture.Take(a, connector.NoSecrets)
	return out
}

// refusalKind classifies a reply in the form of a JetStream error.
func refusalKind(errCode gjson.Result) connector.Kind {
	switch {
	case !errCode.Exists(): // some other responder's
		return connector.Retry
	case errCode.Int() == errCodeMessageTooLarge:
		return connector.Dead
	}
	return connector.Fault // the stream or its account is full, sealed or unavailable
}

func (*natsConnector) Close() {}
