package connector

import (
	"bufio"
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/config"
)

// obey answers as the payload says.
func obey(w http.ResponseWriter, r *http.Request) {
	order := gjson.ParseBytes(must(io.ReadAll(r.Body)))
	w.Header()["Date"] = nil
	for name, value := range order.Get("header").Map() {
		w.Header().Set(name, value.Str)
	}
	reply(w, int(order.Get("status").Int()), order.Get("body").Str)
}

func TestOutcomeTable(t *testing.T) {
	r := receive(t, obey)
	c := openHTTP(t, config.HTTP{URL: plain(r.URL)})
	sent := 0
	for want, statuses := range map[Kind][]int{
		Delivered: {200, 201, 202, 204}, Throttled: {429}, Dead: {400, 413, 422},
		Retry: {301, 302, 303, 304, 307, 308, 401, 403, 404, 408, 409, 500, 502, 503, 504}, Disable: {410},
	} {
		for _, status := range statuses {
			out := expect(t, c, request("", `{"header":{"Location":"/elsewhere"},"status":`+strconv.Itoa(status)+`}`), want)
			if sent++; out.Status != status || (out.Detail == "") != (want == Delivered) {
				t.Errorf("%d: %+v", status, out)
			}
		}
	}
	if len(r.all()) != sent || r.conns.Load() != 1 {
		t.Errorf("%d sends made %d requests on %d connections", sent, len(r.all()), r.conns.Load())
	}
}

func TestRetryAfter(t *testing.T) {
	var clock testClock
	c := open(t, config.Route{}, config.Connector{HTTP: &config.HTTP{URL: plain(receive(t, obey).URL)}}, Options{Now: clock.now})
	date := func(d time.Duration) string { return clock.now().Add(d).UTC().Format(http.TimeFormat) }
	for value, want := range map[string]time.Duration{
		"3": 3 * time.Second, "1.5": 1500 * time.Millisecond, date(3 * time.Second): 3 * time.Second,
		"0": 0, "-1": 0, "soon": 0, "NaN": 0, "Inf": 0, "1.2.3": 0, "": 0, date(-time.Hour): 0,
		"9223372037": MaxHold, strings.Repeat("9", 400): MaxHold, "Fri, 31 Dec 9999 23:59:59 GMT": MaxHold,
		date(-time.Hour+5*time.Second) + `","Date":"` + date(-time.Hour): 5 * time.Second, // a receiver whose clock is behind
	} {
		for _, status := range []string{"429", "503"} {
			if out := expect(t, c, request("", `{"status":`+status+`,"header":{"Retry-After":"`+value+`"}}`), Throttled); out.Hold != want {
				t.Errorf("%s with %.40q: hold %s, want %s", status, value, out.Hold, want)
			}
		}
	}
}

func TestOutcomeRules(t *testing.T) {
	c := openHTTP(t, config.HTTP{URL: plain(receive(t, obey).URL), Outcomes: []config.Outcome{
		{Status: 200, BodyMatches: "slow", Then: config.ThenThrottled, Hold: config.Duration(2 * time.Hour)},
		{Status: 429, Then: config.ThenThrottled, Hold: config.Duration(30 * time.Second)},
		{BodyMatches: "no|slow", Then: config.ThenDead},
		{Status: 409, Then: config.ThenDelivered},
		{Status: 400, Then: config.ThenRetry},
	}})
	for order, want := range map[string]Outcome{
		`{"status":200,"body":"slow"}`:                 {Kind: Throttled, Hold: 2 * time.Hour},
		`{"status":429,"header":{"Retry-After":"1"}}`:  {Kind: Throttled, Hold: 30 * time.Second},
		`{"status":429,"header":{"Retry-After":"60"}}`: {Kind: Throttled, Hold: time.Minute},
		`{"status":201,"body":"slow"}`:                 {Kind: Dead},
		`{"status":200,"body":"yes"}`:                  {Kind: Delivered},
		`{"status":409}`:                               {Kind: Delivered},
		`{"status":400}`:                               {Kind: Retry},
	} {
		if out := expect(t, c, request("", order), want.Kind); out.Hold != want.Hold {
			t.Errorf("%s: %+v", order, out)
		}
	}
}

func TestEndlessAndStalledBodies(t *testing.T) {
	r := receive(t, func(w http.ResponseWriter, r *http.Request) {
		for err := error(nil); err == nil && r.URL.Path == "/endless"; {
			_, err = io.WriteString(w, strings.Repeat("é", 1000))
		}
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	rules := []config.Outcome{{Status: 200, BodyMatches: "error", Then: config.ThenDead}}
	never := config.Duration(config.MaxTimeout)
	for _, h := range []config.HTTP{
		{URL: plain(r.URL + "/endless"), Timeout: never},
		{URL: plain(r.URL + "/endless"), Timeout: never, Outcomes: rules},
		{URL: plain(r.URL + "/stalled"), Timeout: never},
	} {
		if out := expect(t, openHTTP(t, h), hello(), Delivered); len(out.Detail) > MaxDetail {
			t.Errorf("%d bytes of detail", len(out.Detail))
		}
	}
	if len(r.all()) != 3 {
		t.Errorf("%d requests", len(r.all()))
	}
	c := openHTTP(t, config.HTTP{URL: plain(r.URL + "/stalled"), Timeout: config.Duration(200 * time.Millisecond), Outcomes: rules})
	contains(t, expect(t, c, hello(), Retry).Detail, "timed out")
}

// serveRaw hands each connection to serve, and closes it afterwards.
func serveRaw(t *testing.T, serve func(net.Conn)) (address string) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	var wg sync.WaitGroup
	wg.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			wg.Go(func() {
				defer conn.Close()
				serve(conn)
			})
		}
	})
	t.Cleanup(func() { l.Close(); wg.Wait() })
	return l.Addr().String()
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
		want   Kind
		conns  int // that two requests take
	}{
		"interim":          {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: <a>\r\n\r\n" + okAnswer, Delivered, 1},
		"chunked":          {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nTrailer: x\r\n\r\n", Delivered, 1},
		"no content":       {"HTTP/1.1 204 No Content\r\nContent-Length: 9\r\n\r\n", Delivered, 1},
		"not modified":     {"HTTP/1.1 304 Not Modified\r\nTransfer-Encoding: chunked\r\n\r\n", Retry, 1},
		"switching":        {"HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\n\r\n", Retry, 2},
		"HTTP/1.0":         {"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", Delivered, 2},
		"two lengths":      {"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nContent-Length: 2\r\n\r\nok", Retry, 2},
		"closing":          {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", Delivered, 2},
		"short keep-alive": {"HTTP/1.1 200 OK\r\nKeep-Alive: timeout=0, max=9\r\nContent-Length: 0\r\n\r\n", Delivered, 2},
		"one too many":     {"HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n" + okAnswer, Retry, 2},
		"not HTTP":         {"220 ready\r\n", Retry, 2},
		"endless header":   {"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 300<<10), Retry, 2},
		"endless interim":  {strings.Repeat("HTTP/1.1 102 Processing\r\n\r\n", 12000), Retry, 2},
	} {
		t.Run(name, func(t *testing.T) {
			var conns inbox[net.Conn]
			c := openHTTP(t, config.HTTP{URL: plain("http://" + serveRaw(t, func(conn net.Conn) {
				conns.add(conn)
				for r := bufio.NewReader(conn); readRequest(r); {
					fmt.Fprint(conn, tc.answer)
				}
			}))})
			for range 2 {
				if out := expect(t, c, hello(), tc.want); strings.Contains(out.Detail, "timed out") {
					t.Error(out)
				}
			}
			if len(conns.all()) != tc.conns {
				t.Errorf("%d connections", len(conns.all()))
			}
		})
	}
}

func TestALostAnswerIsNotSentAgain(t *testing.T) {
	var requests inbox[bool]
	c := openHTTP(t, config.HTTP{Headers: map[string]config.Secret{"Idempotency-Key": plain("{{.id}}")}, URL: plain("http://" + serveRaw(t, func(conn net.Conn) {
		r := bufio.NewReader(conn)
		requests.add(readRequest(r))
		fmt.Fprint(conn, okAnswer)
		requests.add(readRequest(r))
	}))})
	expect(t, c, hello(), Delivered)
	contains(t, expect(t, c, hello(), Retry).Detail, "closed with no answer")
	if len(requests.all()) != 2 {
		t.Errorf("%d requests", len(requests.all()))
	}
}

func TestAConnectionClosedWhileIdleCostsNoAttempt(t *testing.T) {
	r := receive(t, nil)
	c := openHTTP(t, config.HTTP{URL: plain(r.URL)})
	for range 3 {
		expect(t, c, hello(), Delivered)
		r.CloseClientConnections()
	}
}

func TestAnAnswerBeforeTheBodyIsReadCounts(t *testing.T) {
	address := serveRaw(t, func(conn net.Conn) {
		must(http.ReadRequest(bufio.NewReader(conn)))
		fmt.Fprint(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
	})
	expect(t, openHTTP(t, config.HTTP{URL: plain("http://" + address)}), request("", strings.Repeat("1", 8<<20)), Dead)
}

func TestRulesSeeIntoACompressedAnswer(t *testing.T) {
	r := receive(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", r.URL.RawQuery)
		packed := gzip.NewWriter(w)
		defer packed.Close()
		_, _ = io.Copy(packed, r.Body)
	})
	c := openHTTP(t, config.HTTP{URL: plain(r.URL + "?{{.to}}"), Outcomes: []config.Outcome{{BodyMatches: "x{99}refused", Then: config.ThenDead}}})
	padding := strings.Repeat("x", 200)
	contains(t, expect(t, c, request("gzip", `"`+padding+`refused"`), Dead).Detail, "xrefused")
	expect(t, c, request("gzip", `"`+padding+`"`), Delivered)
	if r.conns.Load() != 1 {
		t.Errorf("%d connections", r.conns.Load())
	}
	expect(t, c, request("gzip", `"`+strings.Repeat(padding, 2000)+`refused"`), Delivered) // past what is unpacked
	contains(t, expect(t, c, request("br", `1`), Retry).Detail, "compressed with br")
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
	files, settings := certify(t)
	c := openHTTP(t, config.HTTP{TLS: &config.TLS{CA: files.CA}, URL: plain("https://" + serveRaw(t, func(conn net.Conn) {
		secure := tls.Server(&corked{Conn: conn}, settings)
		for r := bufio.NewReader(secure); readRequest(r); {
			fmt.Fprint(secure, "HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n")
			fmt.Fprint(secure, okAnswer)
		}
	}))})
	for range 2 {
		expect(t, c, hello(), Retry)
	}
}
