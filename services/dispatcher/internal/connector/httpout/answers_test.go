package httpout

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

// obey answers as the payload says.
func obey(w http.ResponseWriter, r *http.Request) {
	order := gjson.ParseBytes(ct.Must(io.ReadAll(r.Body)))
	w.Header()["Date"] = nil
	for name, value := range order.Get("header").Map() {
		w.Header().Set(name, value.Str)
	}
	ct.Reply(w, int(order.Get("status").Int()), order.Get("body").Str)
}

func TestOutcomeTable(t *testing.T) {
	r := ct.Receive(t, obey)
	c := openHTTP(t, config.HTTP{URL: config.Plain(r.URL)})
	sent := 0
	for want, statuses := range map[connector.Kind][]int{
		connector.Delivered: {200, 201, 202, 204}, connector.Throttled: {429}, connector.Dead: {400, 413, 422},
		connector.Retry: {301, 302, 303, 304, 307, 308, 404, 408, 409, 500, 502, 503, 504},
		connector.Fault: {401, 402, 403, 407}, connector.Disable: {410},
	} {
		for _, status := range statuses {
			out := ct.Expect(t, c, ct.Request("", `{"header":{"Location":"/elsewhere"},"status":`+strconv.Itoa(status)+`}`), want)
			sent++
			if out.Status != status || (out.Detail == "") != (want == connector.Delivered) {
				t.Errorf("%d: %+v", status, out)
			}
		}
	}
	if len(r.All()) != sent || r.Conns.Load() != 1 {
		t.Errorf("%d sends made %d requests on %d connections", sent, len(r.All()), r.Conns.Load())
	}
}

func TestRetryAfter(t *testing.T) {
	var clock ct.Clock
	c := ct.Open(t, New, config.Route{}, config.Connector{HTTP: &config.HTTP{URL: config.Plain(ct.Receive(t, obey).URL)}}, connector.Options{Now: clock.Now})
	date := func(d time.Duration) string { return clock.Now().Add(d).UTC().Format(http.TimeFormat) }
	for value, want := range map[string]time.Duration{
		"3": 3 * time.Second, "1.5": 1500 * time.Millisecond, date(3 * time.Second): 3 * time.Second,
		"0": 0, "-1": 0, "soon": 0, "NaN": 0, "Inf": 0, "1.2.3": 0, "": 0, date(-time.Hour): 0,
		"9223372037": connector.MaxHold, strings.Repeat("9", 400): connector.MaxHold, "Fri, 31 Dec 9999 23:59:59 GMT": connector.MaxHold,
		date(-time.Hour+5*time.Second) + `","Date":"` + date(-time.Hour): 5 * time.Second, // a receiver whose clock is behind
	} {
		for _, status := range []string{"429", "403", "500", "503"} {
			if out := ct.Expect(t, c, ct.Request("", `{"status":`+status+`,"header":{"Retry-After":"`+value+`"}}`), connector.Throttled); out.Hold != want {
				t.Errorf("%s with %.40q: hold %s, want %s", status, value, out.Hold, want)
			}
		}
	}
}

func TestOutcomeRules(t *testing.T) {
	c := openHTTP(t, config.HTTP{URL: config.Plain(ct.Receive(t, obey).URL), Outcomes: []config.Outcome{
		{Status: 200, BodyMatches: "slow", Then: config.ThenThrottled, Hold: config.Duration(2 * time.Hour)},
		{Status: 429, Then: config.ThenThrottled, Hold: config.Duration(30 * time.Second)},
		{BodyMatches: "no|slow", Then: config.ThenDead},
		{Status: 409, Then: config.ThenDelivered},
		{Status: 400, Then: config.ThenRetry},
	}})
	for order, want := range map[string]connector.Outcome{
		`{"status":200,"body":"slow"}`:                 {Kind: connector.Throttled, Hold: 2 * time.Hour},
		`{"status":429,"header":{"Retry-After":"1"}}`:  {Kind: connector.Throttled, Hold: 30 * time.Second},
		`{"status":429,"header":{"Retry-After":"60"}}`: {Kind: connector.Throttled, Hold: time.Minute},
		`{"status":201,"body":"slow"}`:                 {Kind: connector.Dead},
		`{"status":200,"body":"yes"}`:                  {Kind: connector.Delivered},
		`{"status":409}`:                               {Kind: connector.Delivered},
		`{"status":400}`:                               {Kind: connector.Retry},
	} {
		if out := ct.Expect(t, c, ct.Request("", order), want.Kind); out.Hold != want.Hold {
			t.Errorf("%s: %+v", order, out)
		}
	}
}

func TestEndlessAndStalledBodies(t *testing.T) {
	r := ct.Receive(t, func(w http.ResponseWriter, r *http.Request) {
		for err := error(nil); err == nil && r.URL.Path == "/endless"; {
			_, err = io.WriteString(w, strings.Repeat("é", 1000))
		}
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	rules := []config.Outcome{{Status: 200, BodyMatches: "error", Then: config.ThenDead}}
	never := config.Duration(config.MaxTimeout)
	for _, h := range []config.HTTP{
		{URL: config.Plain(r.URL + "/endless"), Timeout: never},
		{URL: config.Plain(r.URL + "/endless"), Timeout: never, Outcomes: rules},
		{URL: config.Plain(r.URL + "/stalled"), Timeout: never},
	} {
		if out := ct.Expect(t, openHTTP(t, h), ct.Hello(), connector.Delivered); len(out.Detail) > connector.MaxDetail {
			t.Errorf("%d bytes of detail", len(out.Detail))
		}
	}
	if len(r.All()) != 3 {
		t.Errorf("%d requests", len(r.All()))
	}
	c := openHTTP(t, config.HTTP{URL: config.Plain(r.URL + "/stalled"), Timeout: config.Duration(200 * time.Millisecond), Outcomes: rules})
	ct.Contains(t, ct.Expect(t, c, ct.Hello(), connector.Retry).Detail, "timed out")
}

func readRequest(r *bufio.Reader) bool {
	req, err := http.ReadRequest(r)
	if err == nil {
		_, err = io.Copy(io.Discard, req.Body)
	}
	return err == nil
}

const okAnswer = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func TestUnusualAnswers(t *testing.T) {
	for name, tc := range map[string]struct {
		answer string
		want   connector.Kind
		conns  int // that two requests take
	}{
		"interim":          {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: <a>\r\n\r\n" + okAnswer, connector.Delivered, 1},
		"chunked":          {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nTrailer: x\r\n\r\n", connector.Delivered, 1},
		"no content":       {"HTTP/1.1 204 No Content\r\nContent-Length: 9\r\n\r\n", connector.Delivered, 1},
		"not modified":     {"HTTP/1.1 304 Not Modified\r\nTransfer-Encoding: chunked\r\n\r\n", connector.Retry, 1},
		"switching":        {"HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\n\r\n", connector.Retry, 2},
		"HTTP/1.0":         {"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", connector.Delivered, 2},
		"two lengths":      {"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nContent-Length: 2\r\n\r\nok", connector.Delivered, 2},
		"chunked twice":    {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", connector.Delivered, 2},
		"bad header":       {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 429\r\nno colon\r\n\r\n", connector.Throttled, 2},
		"long status":      {"HTTP/1.1 2000 OK\r\n\r\n", connector.Retry, 2},
		"closing":          {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", connector.Delivered, 2},
		"short keep-alive": {"HTTP/1.1 200 OK\r\nKeep-Alive: timeout=0, max=9\r\nContent-Length: 0\r\n\r\n", connector.Delivered, 2},
		"one too many":     {"HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n" + okAnswer, connector.Retry, 2},
		"not HTTP":         {"220 ready\r\n", connector.Retry, 2},
		"endless header":   {"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 300<<10), connector.Delivered, 2},
		"endless interim":  {strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", 12000), connector.Retry, 2},
	} {
		t.Run(name, func(t *testing.T) {
			var conns ct.Inbox[net.Conn]
			c := openHTTP(t, config.HTTP{URL: config.Plain("http://" + ct.ServeRaw(t, func(conn net.Conn) {
				conns.Add(conn)
				for r := bufio.NewReader(conn); readRequest(r); {
					fmt.Fprint(conn, tc.answer)
				}
			}))})
			for range 2 {
				if out := ct.Expect(t, c, ct.Hello(), tc.want); strings.Contains(out.Detail, "timed out") {
					t.Error(out)
				}
			}
			if len(conns.All()) != tc.conns {
				t.Errorf("%d connections", len(conns.All()))
			}
		})
	}
}

func TestALostAnswerIsNotSentAgain(t *testing.T) {
	var requests ct.Inbox[bool]
	c := openHTTP(t, config.HTTP{Headers: map[string]config.Secret{"Idempotency-Key": config.Plain("{{.id}}")}, URL: config.Plain("http://" + ct.ServeRaw(t, func(conn net.Conn) {
		r := bufio.NewReader(conn)
		requests.Add(readRequest(r))
		fmt.Fprint(conn, okAnswer)
		requests.Add(readRequest(r))
	}))})
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	ct.Contains(t, ct.Expect(t, c, ct.Hello(), connector.Retry).Detail, "closed with no answer")
	if len(requests.All()) != 2 {
		t.Errorf("%d requests", len(requests.All()))
	}
}

func TestAConnectionClosedWhileIdleCostsNoAttempt(t *testing.T) {
	r := ct.Receive(t, nil)
	c := openHTTP(t, config.HTTP{URL: config.Plain(r.URL)})
	for range 3 {
		ct.Expect(t, c, ct.Hello(), connector.Delivered)
		r.CloseClientConnections()
	}
}

func TestAnAnswerBeforeTheBodyIsReadCounts(t *testing.T) {
	address := ct.ServeRaw(t, func(conn net.Conn) {
		ct.Must(http.ReadRequest(bufio.NewReader(conn)))
		fmt.Fprint(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
	})
	ct.Expect(t, openHTTP(t, config.HTTP{URL: config.Plain("http://" + address)}), ct.Request("", strings.Repeat("1", 8<<20)), connector.Dead)
}

func TestRulesSeeIntoACompressedAnswer(t *testing.T) {
	r := ct.Receive(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", r.URL.RawQuery)
		packed := gzip.NewWriter(w)
		defer packed.Close()
		_, _ = io.Copy(packed, r.Body)
	})
	c := openHTTP(t, config.HTTP{URL: config.Plain(r.URL + "?{{.to}}"), Outcomes: []config.Outcome{{BodyMatches: "x{99}refused", Then: config.ThenDead}}})
	padding := strings.Repeat("x", 200)
	ct.Contains(t, ct.Expect(t, c, ct.Request("gzip", `"`+padding+`refused"`), connector.Dead).Detail, "xrefused")
	ct.Expect(t, c, ct.Request("gzip", `"`+padding+`"`), connector.Delivered)
	if r.Conns.Load() != 1 {
		t.Errorf("%d connections", r.Conns.Load())
	}
	ct.Expect(t, c, ct.Request("gzip", `"`+strings.Repeat(padding, 2000)+`refused"`), connector.Delivered) // past what is unpacked
	ct.Contains(t, ct.Expect(t, c, ct.Request("br", `1`), connector.Retry).Detail, "compressed with br")
}

// corked sends all that was written in one piece, when it is next read from.
type corked struct {
	net.Conn
	held []byte
}

func (c *corked) Write(p []byte) (int, error) {
	c.held = append(c.held, p...)
	return len(p), nil
}

func (c *corked) Read(p []byte) (int, error) {
	_, _ = c.Conn.Write(c.held)
	c.held = nil
	return c.Conn.Read(p)
}

func TestAnAnswerTooManyIsNotTakenForTheNextUnderTLS(t *testing.T) {
	files, settings := ct.Certify(t)
	c := openHTTP(t, config.HTTP{TLS: &config.TLS{CA: files.CA}, URL: config.Plain("https://" + ct.ServeRaw(t, func(conn net.Conn) {
		secure := tls.Server(&corked{Conn: conn}, settings)
		for r := bufio.NewReader(secure); readRequest(r); {
			fmt.Fprint(secure, "HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n")
			fmt.Fprint(secure, okAnswer)
		}
	}))})
	for range 2 {
		ct.Expect(t, c, ct.Hello(), connector.Retry)
	}
}

func TestA410DisablesUnlessTheRequestNamesSomeone(t *testing.T) {
	r := ct.Receive(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) })
	for _, tc := range []struct {
		target, json string
		want         connector.Kind
	}{
		{"/in", `{"text":"{{.payload.text}}"}`, connector.Disable},
		{"/in", `{"to":"{{.to}}"}`, connector.Dead},
		{"/{{.payload.text}}", `{}`, connector.Dead},
	} {
		ct.Expect(t, openHTTP(t, config.HTTP{URL: config.Plain(r.URL + tc.target), JSON: []byte(tc.json)}), ct.Hello(), tc.want)
	}
}

func TestWhoseLimitAnAnswerReports(t *testing.T) {
	r := ct.Receive(t, obey)
	t.Setenv("TEST_URL", r.URL+"/{{.to}}")
	for _, tc := range []struct {
		url       config.Secret
		throttles config.Throttles
		recipient bool
	}{
		{config.Plain(r.URL), "", false},
		{config.Plain(r.URL), config.ThrottlesRecipient, true},
		{config.FromEnv("TEST_URL"), "", true},
		{config.FromEnv("TEST_URL"), config.ThrottlesConnector, false},
	} {
		c := ct.Open(t, New, config.Route{}, config.Connector{Throttles: tc.throttles, HTTP: &config.HTTP{URL: tc.url}}, connector.Options{})
		throttled := ct.Expect(t, c, ct.Request("a", `{"status":429}`), connector.Throttled)
		taken := ct.Expect(t, c, ct.Request("a", `{"status":200,"header":{"X-RateLimit-Remaining":"4","X-RateLimit-Reset-After":"2"}}`), connector.Delivered)
		if throttled.Recipient != tc.recipient || taken.Recipient != tc.recipient || taken.Allowance != (connector.Allowance{Known: true, Remaining: 4, Reset: 2 * time.Second}) {
			t.Errorf("%+v: %+v and %+v", tc, throttled, taken)
		}
	}
}

func TestARuleForTimeOutsMatchesOnlyARequestThatLeftWhole(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		open := func(address string) connector.Connector {
			return openHTTP(t, config.HTTP{
				URL: config.Plain(address), HTTP2: http2, Timeout: config.Duration(300 * time.Millisecond),
				Outcomes: []config.Outcome{{Timeout: true, Then: config.ThenDelivered}},
			})
		}
		silent := ct.Receive(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		ct.Contains(t, ct.Expect(t, open(silent.URL), ct.Hello(), connector.Delivered).Detail, "timed out")

		ctx, interrupt := context.WithCancel(t.Context())
		interrupting := ct.Receive(t, func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			interrupt()
			<-r.Context().Done()
		})
		if out := open(interrupting.URL).Send(ctx, ct.Hello(), &ct.Gate{}); out.Kind != connector.Delivered {
			t.Errorf("http2 %t, interrupted: %+v", http2, out)
		}

		done := make(chan struct{})
		deaf := ct.ServeRaw(t, func(net.Conn) { <-done })
		out := open("http://"+deaf).Send(t.Context(), ct.Request("", strings.Repeat("1", 16<<20)), &ct.Gate{})
		close(done)
		if out.Kind != connector.Retry {
			t.Errorf("http2 %t: %+v", http2, out)
		}
	}
}

func TestARuleIsNotPassedOverWhenTheHeaderIsUnreadable(t *testing.T) {
	address := ct.ServeRaw(t, func(conn net.Conn) {
		readRequest(bufio.NewReader(conn))
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nno colon\r\nX-Error: 1\r\n\r\n")
	})
	for _, rule := range []config.Outcome{{Header: map[string]string{"X-Error": ""}}, {BodyMatches: "error"}} {
		rule.Then = config.ThenDead
		c := openHTTP(t, config.HTTP{URL: config.Plain("http://" + address), Outcomes: []config.Outcome{rule}})
		ct.Contains(t, ct.Expect(t, c, ct.Hello(), connector.Retry).Detail, "could not be read")
	}
}
