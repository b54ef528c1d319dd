package httpout

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/answer"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/httpout/http1"
)

// maxAnswerBody is how much of an answer's body is read. An HTTP/1.1 connection with more to give is closed.
const maxAnswerBody = 64 << 10

var answerBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// exchange is what lasts from writing a request to classifying its answer.
type exchange struct {
	*endpoint
	spec    *connector.Spec
	conn    conn
	token   *credentials.Token
	secrets redact.Redactor // the endpoint's, and the token
}

// write renders r, connects, and sends it through the gate. If ok, read must follow.
func (x *exchange) write(ctx context.Context, r *connector.Request, g connector.Gate) (out connector.Outcome, ok bool) {
	req := requestBuffers.Get().(*requestBuffer)
	defer req.release()
	if out, ok := x.template.fit(req, x.spec, r); !ok {
		return out, false
	}
	var err error
	if x.tokens != nil {
		x.token, err = x.tokens.Get(ctx, x.spec.Deadline())
		if err != nil {
			return x.spec.FailedBeforeGate(ctx, connector.Fault, err, x.secrets), false
		}
		x.secrets = x.token.Secrets
		// Whatever token_type says: endpoints put all sorts there, and no other scheme takes a bare token.
		req.Fields = http1.AppendField(req.Fields, "Authorization", "Bearer "+x.token.Value)
	}
	x.conn, err = x.Connect(ctx, x.spec.Deadline())
	if err != nil {
		return x.spec.FailedBeforeGate(ctx, connector.Retry, err, x.secrets), false
	}
	now := x.spec.Now()
	req.sign(r.WebhookID, now, x.signingKeys.at(now))
	if err := connector.Pass(ctx, g); err != nil {
		x.conn.Release(false)
		return connector.Failure(connector.NotSent, err, connector.NoSecrets), false
	}
	x.conn.Write(&req.Request)
	g.Wrote()
	return connector.Outcome{}, true
}

// read waits for the answer, releases the connection, and classifies the answer.
func (x *exchange) read(ctx context.Context, webhookID string) connector.Outcome {
	resp, err := x.conn.ReadHead() //nolint:bodyclose // Release does it
	if err != nil {
		x.conn.Release(false)
		return x.unanswered(ctx, err)
	}
	buf := answerBuffers.Get().(*bytes.Buffer)
	defer answerBuffers.Put(buf)
	buf.Reset()
	a := connector.Answer{Status: resp.StatusCode, Header: resp.Header}
	needed := x.classifier.NeedsRest(a)
	if resp.Body != http.NoBody {
		if !needed && !x.capture.Uses("answer") {
			x.conn.ShortenWait()
		}
		err = readBody(buf, resp)
	}
	x.conn.Release(err == nil && buf.Len() < maxAnswerBody)
	a.Body = buf.Bytes()

	out, rule := x.classifier.Decide(a, answer.StatusKind(a, x.template.addressed()), x.spec.Now())
	out.Detail, out.Captured = x.detail(a, out.Kind, rule != nil), x.capture.Take(a, x.secrets)
	if err != nil && needed && (rule == nil || rule.Body == nil) {
		// What is missing may be just what a rule looks for.
		out = x.unanswered(ctx, fmt.Errorf("the answer could not be read: %w", err))
		out.Status = a.Status
	}
	// A rule for 401 itself takes the place of the new token. One that names no status does not.
	if x.token != nil && (rule == nil || rule.Status != http.StatusUnauthorized) && x.tokens.Answered(x.token, webhookID, a.Status) {
		out.Kind = connector.Again
	}
	return out
}

// unanswered is the outcome of a request that passed the gate, and got no answer that can be classified.
func (x *exchange) unanswered(ctx context.Context, err error) connector.Outcome {
	out := connector.Outcome{Kind: connector.Retry}
	switch {
	case errors.Is(err, errNotProcessed):
		out.Kind = connector.Again
	case connector.TimedOut(ctx, err) && !errors.Is(err, http1.ErrNotWritten):
		out, _ = x.classifier.Decide(connector.Answer{TimedOut: true}, connector.Retry, x.spec.Now())
	}
	out.Detail = connector.Failure(out.Kind, x.spec.Explain(ctx, err), x.secrets).Detail
	return out
}

// detail returns the start of the body, or what explains the status better.
func (x *exchange) detail(a connector.Answer, kind connector.Kind, byRule bool) string {
	text := x.secrets.Line(a.Body, connector.MaxDetail)
	switch {
	case kind == connector.Delivered:
		return text
	case a.Status/100 == 3 && !byRule:
		return http.StatusText(a.Status) + ": redirects are not followed"
	case a.Status == http.StatusHTTPVersionNotSupported, a.Status == http.StatusUpgradeRequired:
		return http.StatusText(a.Status) + "; " + http1.HTTP2Advice
	}
	return cmp.Or(text, http.StatusText(a.Status))
}

// readBody appends the body, up to maxAnswerBody. It undoes gzip, which a server may use unasked (RFC 9110, 12.5.3).
func readBody(buf *bytes.Buffer, resp *http.Response) (err error) {
	var r io.Reader = resp.Body
	// Other values are ignored, as some servers put a character set there.
	switch coding := strings.ToLower(resp.Header.Get("Content-Encoding")); coding {
	case "gzip", "x-gzip":
		r, err = gzip.NewReader(r)
		if err != nil {
			return err
		}
	case "br", "compress", "deflate", "zstd":
		return fmt.Errorf("it is compressed with %s, and only gzip is understood", coding)
	}
	_, err = buf.ReadFrom(io.LimitReader(r, maxAnswerBody))
	return err
}
