// Package http1 is an HTTP/1.1 client whose steps are separate calls: connect, write, read.
//
// It exists for speed. net/http's ClientConn can also stop between connecting and writing, which is where a rate is
// checked, but it passes each request between three goroutines. Measured side by side, a request takes 14 µs here
// against 20 there, and 17 against 48 with a body of 26 KB. net/http still parses the answers.
package http1

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

// Client makes and keeps connections to one origin. It is safe for concurrent use.
type Client struct {
	origin    *url.URL
	dialer    transport.Dialer
	tls       *tls.Config // nil for plain HTTP
	prefix    string      // what precedes the path in a request line
	fields    []byte      // the header lines meant for the proxy
	idle      transport.Pool[*Conn]
	keepAlive keepAlive
	now       func() time.Time // ages connections
}

// NewClient returns a client for the scheme and host of origin, which must be ASCII.
// The TLS settings serve an https origin.
func NewClient(origin *url.URL, d transport.Dialer, settings *tls.Config, now func() time.Time) *Client {
	c := &Client{origin: origin, dialer: d, now: now, tls: transport.OriginTLS(origin, settings, "http/1.1")}
	if d.Forwards(origin) {
		c.prefix = "http://" + origin.Host
		if auth := d.ProxyAuthorization(); auth != "" {
			c.fields = AppendField(c.fields, "Proxy-Authorization", auth)
		}
	}
	return c
}

// Connect returns a connection that is ready for a request, and must be released. The deadline and ctx
// bound this call and all that is then done with the connection.
func (c *Client) Connect(ctx context.Context, deadline time.Time) (*Conn, error) {
	for conn, ok := c.idle.Take(); ok; conn, ok = c.idle.Take() {
		if now := c.now(); now.Before(conn.expiry) && conn.stillIdle() && c.keepAlive.allows(now.Sub(conn.idleSince)) {
			conn.socket.Bind(ctx, deadline)
			return conn, nil
		}
		conn.Close()
	}
	conn, err := c.dial(ctx, deadline)
	if err != nil {
		return nil, err
	}
	conn.socket.Bind(ctx, deadline)
	return conn, nil
}

func (c *Client) dial(ctx context.Context, deadline time.Time) (*Conn, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var stream net.Conn
	var err error
	if c.prefix != "" {
		stream, err = c.dialer.DialProxy(ctx)
	} else {
		stream, err = c.dialer.DialContext(ctx, "tcp", transport.Address(c.origin))
	}
	if err != nil {
		return nil, err
	}
	conn := &Conn{client: c, socket: transport.NewSocket(stream), expiry: transport.Expiry(c.now()), idleSince: c.now()}
	if c.tls != nil {
		secure := tls.Client(stream, c.tls)
		if err := secure.HandshakeContext(ctx); err != nil {
			conn.Close()
			if transport.RefusedProtocol(err) {
				err = fmt.Errorf("%w; %s", err, HTTP2Advice)
			}
			return nil, err
		}
		stream, conn.speaksHTTP1 = secure, secure.ConnectionState().NegotiatedProtocol != ""
	}
	conn.stream, conn.budget.R = stream, stream
	conn.reader = bufio.NewReader(&conn.budget)
	return conn, nil
}

// Close closes the idle connections, and the others as they are released.
func (c *Client) Close() { c.idle.Close() }
