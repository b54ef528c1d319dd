package httpout

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

func TestAHeadersNameLeavesAsTyped(t *testing.T) {
	var heads ct.Inbox[string]
	address := ct.ServeRaw(t, func(conn net.Conn) {
		var head strings.Builder
		readRequest(bufio.NewReader(io.TeeReader(conn, &head)))
		heads.Add(head.String())
		fmt.Fprint(conn, okAnswer)
	})
	ct.Expect(t, openHTTP(t, config.HTTP{URL: config.Plain("http://" + address), Headers: map[string]config.Secret{
		"SOAPAction": config.Plain("a"), "x-ID": config.Plain("{{.id}}"), "content-type": config.Plain("text/xml"),
	}}), ct.Hello(), connector.Delivered)
	ct.Contains(t, heads.Last(), "\nSOAPAction: a\r", "\nx-ID: m0\r", "\ncontent-type: text/xml\r")
	if strings.Contains(heads.Last(), "Content-Type") {
		t.Error(heads.Last())
	}
}

func TestAConnectionIsNotUsedNearTheServersIdleTimeOut(t *testing.T) {
	const ms = time.Millisecond
	for name, tc := range map[string]struct {
		keepAlive string
		gaps      []time.Duration
		conns     int32
	}{
		"well within any time-out":  {"", []time.Duration{1000 * ms, 1000 * ms}, 1},
		"near one of two seconds":   {"", []time.Duration{1990 * ms, 1990 * ms}, 3},
		"near one of five seconds":  {"", []time.Duration{4990 * ms, 4990 * ms}, 3},
		"within what was seen":      {"", []time.Duration{20000 * ms, 5000 * ms, 14000 * ms}, 2},
		"within what was announced": {"timeout=30", []time.Duration{20000 * ms, 20000 * ms}, 1},
		"near what was announced":   {"timeout=1, max=9", []time.Duration{990 * ms, 990 * ms}, 3},
	} {
		var clock ct.Clock
		r := ct.Receive(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Keep-Alive", tc.keepAlive) })
		c := ct.Open(t, New, config.Route{}, config.Connector{HTTP: &config.HTTP{URL: config.Plain(r.URL)}}, connector.Options{Now: clock.Now})
		ct.Expect(t, c, ct.Hello(), connector.Delivered)
		for _, gap := range tc.gaps {
			clock.Advance(gap)
			ct.Expect(t, c, ct.Hello(), connector.Delivered)
		}
		if r.Conns.Load() != tc.conns {
			t.Errorf("%s: %d connections", name, r.Conns.Load())
		}
	}
}

func TestARequestThatIsTakenBackLeavesItsConnectionIdle(t *testing.T) {
	var clock ct.Clock
	r := ct.Receive(t, nil)
	c := ct.Open(t, New, config.Route{}, config.Connector{HTTP: &config.HTTP{URL: config.Plain(r.URL)}}, connector.Options{Now: clock.Now})
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	clock.Advance(time.Second)
	if out := c.Send(t.Context(), ct.Hello(), &ct.Gate{Decide: func() error { return context.Canceled }}); out.Kind != connector.NotSent {
		t.Fatal(out)
	}
	clock.Advance(990 * time.Millisecond)
	ct.Expect(t, c, ct.Hello(), connector.Delivered)
	if n := r.Conns.Load(); n != 2 {
		t.Errorf("%d connections: one was used near the server's idle time-out", n)
	}
}

func TestABusyConnectionIsReplaced(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		var clock ct.Clock
		r := ct.Receive(t, nil)
		c := ct.Open(t, New, config.Route{}, config.Connector{HTTP: &config.HTTP{URL: config.Plain(r.URL), HTTP2: http2}}, connector.Options{Now: clock.Now})
		for range transport.MaxAge/time.Second + 1 {
			ct.Expect(t, c, ct.Hello(), connector.Delivered)
			clock.Advance(time.Second)
		}
		if n := r.Conns.Load(); n != 2 {
			t.Errorf("http2 %t: %d connections", http2, n)
		}
	}
}

// Go's server cannot renegotiate, so OpenSSL's plays the receiver: it prints what it reads, and sends what it is typed.
func TestAServerAsksForTheCertificateByRenegotiating(t *testing.T) {
	if _, err := exec.LookPath("openssl"); err != nil {
		t.Skip("openssl is not installed")
	}
	files, _ := ct.Certify(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	server := exec.CommandContext(ctx, "openssl", "s_server", "-accept", "127.0.0.1:0", "-tls1_2", "-cert", files.Cert, "-key", files.Key, "-CAfile", files.CA)
	keys, lines := ct.Must(server.StdinPipe()), bufio.NewScanner(ct.Must(server.StdoutPipe()))
	server.Stderr = server.Stdout
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { cancel(); _ = server.Wait() }()
	await := func(start string) (rest string, found bool) {
		for !found && lines.Scan() {
			_, rest, found = strings.Cut(lines.Text(), start)
		}
		return rest, found
	}
	address, ok := await("ACCEPT ")
	if !ok {
		t.Skip("this openssl does not say where it listens")
	}
	c := openHTTP(t, config.HTTP{URL: config.Plain("https://" + address), TLS: files, Timeout: config.Duration(time.Minute)})
	outcomes := make(chan connector.Outcome, 1)
	go func() { outcomes <- c.Send(ctx, ct.Request("", "1\n"), &ct.Gate{}) }()
	await("Content-Length")
	fmt.Fprint(keys, "R\n")
	if _, sent := await("verify return:1"); !sent {
		t.Error("the server got no certificate")
	}
	fmt.Fprint(keys, okAnswer)
	if out := <-outcomes; out.Kind != connector.Delivered {
		t.Error(out)
	}
}
