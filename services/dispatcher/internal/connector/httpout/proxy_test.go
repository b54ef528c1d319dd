package httpout

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	ct "github.com/sluice/sluice/services/dispatcher/internal/connectortest"
)

// acceptConnect plays an HTTP proxy up to the start of the tunnel, and returns what it was asked.
func acceptConnect(conn net.Conn) string {
	r := ct.Must(http.ReadRequest(bufio.NewReader(conn)))
	r.Header["Authorization"] = r.Header["Proxy-Authorization"]
	user, password, _ := r.BasicAuth()
	fmt.Fprint(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
	return user + ":" + password + "@" + r.RequestURI
}

// acceptSOCKS is the same for SOCKS5 (RFC 1928) with a password (RFC 1929), asked for a name.
func acceptSOCKS(conn net.Conn) string {
	read := func(n int) []byte {
		b := make([]byte, n)
		ct.Must(io.ReadFull(conn, b))
		return b
	}
	counted := func(skip int) string { return string(read(int(read(skip + 1)[skip]))) }
	counted(1)
	fmt.Fprint(conn, "\x05\x02")
	user, password := counted(1), counted(0)
	fmt.Fprint(conn, "\x01\x00")
	host, port := counted(4), read(2)
	fmt.Fprint(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
	return fmt.Sprintf("%s:%s@%s:%d", user, password, host, int(port[0])<<8|int(port[1]))
}

func TestTLSThroughATunnel(t *testing.T) {
	files, settings := ct.Certify(t)
	for scheme, accept := range map[string]func(net.Conn) string{"http": acceptConnect, "socks5": acceptSOCKS} {
		t.Run(scheme, func(t *testing.T) {
			// The proxy dials nothing: it plays the far end of each tunnel itself.
			var tunnels ct.Inbox[string]
			t.Setenv("HTTPS_PROXY", scheme+"://u:p@"+ct.ServeRaw(t, func(conn net.Conn) {
				tunnels.Add(accept(conn))
				secure := tls.Server(conn, settings)
				for r := bufio.NewReader(secure); readRequest(r); {
					fmt.Fprint(secure, okAnswer)
				}
			}))
			trusted := &config.TLS{CA: files.CA}
			c := openHTTP(t, config.HTTP{URL: config.Plain("https://receiver.test/in"), TLS: trusted})
			ct.Expect(t, c, ct.Hello(), connector.Delivered)
			ct.Expect(t, c, ct.Hello(), connector.Delivered)
			c = openHTTP(t, config.HTTP{URL: config.Plain("https://Ärzte.test:8443"), TLS: trusted})
			ct.Contains(t, ct.Expect(t, c, ct.Hello(), connector.Retry).Detail, "certificate")
			if want := []string{"u:p@receiver.test:443", "u:p@xn--rzte-koa.test:8443"}; !slices.Equal(tunnels.All(), want) {
				t.Errorf("got the tunnels %q, want %q", tunnels.All(), want)
			}
		})
	}
}
