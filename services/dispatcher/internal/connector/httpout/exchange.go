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

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/answer"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/httpout/http1"
)

// maxAnswerBody is how much of an answer's body is read. An HTTP/1.1 connection with more to give is closed.
const maxAnswerBody = 64 << 10

var answerBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// exchange is what lasts from writing a request to judging its answer.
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
		if x.token, err = x.tokens.Get(ctx, x.spec.Deadline()); err != nil {
			return x.spec.FailedBeforeGate(ctx, connector.Fault, err, x.secrets), false
		}
		x.secrets = x.token.Secrets
		// Whatever token_type says: endpoints put all sorts there, and no other scheme takes a bare token.
		req.Fields = http1.AppendField(req.Fields, "Authorization", "Bearer "+x.token.Value)
	}
	if x.conn, err = x.Connect(ctx, x.spec.Deadline()); err != nil {
		return x.spec.FailedBeforeGate(ctx, connector.Retry, err, x.secrets), false
	}
	req.sign(r.WebhookID, x.spec.Now(), x.signingKeys)
	if err := connector.Pass(ctx, g); err != nil {
		x.conn.Release(false)
		return connector.Failure(connector.NotSent, err, connector.NoSecrets), false
	}
	x.conn.Write(&req.Request)
	g.Wrote()
	return connector.Outcome{}, true
}

// read waits for the answer, releases the connection, and judges the answer.
func (x *exchange) read(ctx context.Context, webhookID string) connector.Outcome {
	resp, err := x.conn.ReadHead() //nolint:bodyclose // Release does it
	if err != nil {
		x.conn.Release(false)
		kind := connector.Retry
		if errors.Is(err, errNotProcessed) {
			kind = connector.Again
		}
		return connector.Failure(kind, x.spec.Explain(ctx, err), x.secrets)
	}
	buf := answerBuffers.Get().(*bytes.Buffer)
	defer answerBuffers.Put(buf)
	buf.Reset()
	status := resp.StatusCode
	needed := x.rules.NeedBody(status)
	if resp.Body != http.NoBody {
		if !needed {
			x.conn.ShortenWait()
		}
		err = readBody(buf, resp)
	}
	x.conn.Release(err == nil && buf.Len() < maxAnswerBody)

	kind := answer.StatusKind(status, resp.Header["Retry-After"] != nil, x.template.addressed())
	out := connector.Outcome{Kind: kind, Status: status, Detail: x.secrets.Line(buf.Bytes(), connector.MaxDetail)}
	rule, ruled := x.rules.Match(status, buf.Bytes())
	switch {
	case err != nil && needed && rule.Body == nil:
		// What is missing may be just what a rule looks for.
		out = connector.Failure(connector.Retry, fmt.Errorf("the answer could not be read: %w", x.spec.Explain(ctx, err)), x.secrets)
		out.Status = status
	case ruled:
		out.Kind = rule.Then
	}
	// A rule for 401 itself takes the place of the new token. One that names no status does not.
	if x.token != nil && (status != http.StatusUnauthorized || rule.Status == 0) && x.tokens.Answered(x.token, webhookID, status) {
		out.Kind = connector.Again
	}
	if out.Kind == connector.Throttled {
		out.Hold = max(answer.RetryAfter(resp.Header, x.spec.Now()), rule.Hold)
		throttles := x.spec.Config.Throttles
		out.Recipient = throttles == config.ThrottlesRecipient || throttles == "" && x.template.url.template.Uses("to")
	}
	switch {
	case out.Kind == connector.Delivered:
	case status/100 == 3 && !ruled:
		out.Detail = http.StatusText(status) + ": redirects are not followed"
	case status == http.StatusHTTPVersionNotSupported, status == http.StatusUpgradeRequired:
		out.Detail = http.StatusText(status) + "; " + http1.HTTP2Advice
	default:
		out.Detail = cmp.Or(out.Detail, http.StatusText(status))
	}
	return out
}

// readBody appends the body, up to maxAnswerBody. It undoes gzip, which a server may use unasked (RFC 9110, 12.5.3).
func readBody(buf *bytes.Buffer, resp *http.Response) (err error) {
	var r io.Reader = resp.Body
	// Other values are ignored, as some servers put a character set there.
	switch coding := strings.ToLower(resp.Header.Get("Content-Encoding")); coding {
	case "gzip", "x-gzip":
		if r, err = gzip.NewReader(r); err != nil {
			return err
		}
	case "br", "compress", "deflate", "zstd":
		return fmt.Errorf("it is compressed with %s, and only gzip is understood", coding)
	}
	_, err = buf.ReadFrom(io.LimitReader(r, maxAnswerBody))
	return err
}
