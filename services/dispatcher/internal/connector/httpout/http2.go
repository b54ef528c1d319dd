package httpout

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/services/dispatcher/internal/connector/httpout/http1"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

// errNotProcessed means that a server which has answered on this connection before says that it did not look at the request.
var errNotProcessed = errors.New("the receiver did not take the request on this connection")

var errNoHTTP2 = errors.New("the receiver does not offer HTTP/2: remove http2: true")

// http2Client makes and keeps HTTP/2 connections to one origin.
type http2Client struct {
	origin *url.URL
	dialer transport.Dialer
	tls    *tls.Config // nil in the clear
	opener *http.Transport
	// multiplex lets requests share a connection. Under a limit they must not: one can then wait behind
	// another's body, leave long after its gate, and arrive together with those that followed it.
	multiplex bool
	idle      transport.Pool[*http2Conn]
	now       func() time.Time // ages connections

	mu     sync.Mutex
	shared []*http2Conn // those in use that other requests may join
}

// http2Conn is one connection. The client's lock guards its fields.
type http2Conn struct {
	*http.ClientConn
	expiry  time.Time
	streams int
	// answered means that the server has answered on it, and so has said how many streams it takes.
	answered bool
	failed   bool // it gets no more requests, as it may be dead
}

// reserve takes a stream for one more request, if the connection can be given one.
func (c *http2Conn) reserve(now time.Time) bool {
	return !c.failed && now.Before(c.expiry) && c.Reserve() == nil
}

func newHTTP2Client(origin *url.URL, d transport.Dialer, settings *tls.Config, multiplex bool, now func() time.Time) *http2Client {
	c := &http2Client{origin: origin, dialer: d, tls: transport.OriginTLS(origin, settings, "h2"), multiplex: multiplex, now: now}
	if c.tls != nil {
		c.tls.Renegotiation = tls.RenegotiateNever // RFC 9113, 9.2.1
	}
	// dial does any TLS itself, so net/http is told to speak HTTP/2 on what it is given.
	c.opener = &http.Transport{DialContext: c.dial, Protocols: new(http.Protocols), DisableCompression: true, MaxResponseHeaderBytes: http1.MaxHead}
	c.opener.Protocols.SetUnencryptedHTTP2(true)
	return c
}

func (c *http2Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	tcp, err := c.dialer.DialContext(ctx, network, address)
	if err != nil || c.tls == nil {
		return tcp, err
	}
	secure := tls.Client(tcp, c.tls)
	err = secure.HandshakeContext(ctx)
	if err == nil && secure.ConnectionState().NegotiatedProtocol != "h2" || err != nil && transport.RefusedProtocol(err) {
		err = errNoHTTP2
	}
	if err != nil {
		tcp.Close()
		return nil, err
	}
	return secure, nil
}

func (c *http2Client) Connect(ctx context.Context, deadline time.Time) (conn, error) {
	s := &http2Stream{client: c}
	s.ctx, s.cancel = context.WithDeadline(ctx, deadline)
	s.conn, s.reused = c.reuse()
	if s.conn != nil {
		return s, nil
	}
	opened, err := c.opener.NewClientConn(s.ctx, "http", transport.Address(c.origin))
	if err != nil {
		s.cancel()
		return nil, err
	}
	s.conn = &http2Conn{ClientConn: opened, expiry: transport.Expiry(c.now()), streams: 1}
	return s, nil
}

// reuse reserves a stream on an open connection, or returns nil.
func (c *http2Client) reuse() (_ *http2Conn, answered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, open := range c.shared {
		if open.reserve(c.now()) {
			open.streams++
			return open, true
		}
	}
	for open, ok := c.idle.Take(); ok; open, ok = c.idle.Take() {
		if !open.reserve(c.now()) {
			open.Close()
			continue
		}
		open.streams = 1
		if c.multiplex && open.answered {
			c.shared = append(c.shared, open)
		}
		return open, open.answered
	}
	return nil, false
}

func (c *http2Client) release(open *http2Conn, answered, failed bool) {
	c.mu.Lock()
	open.answered, open.failed = open.answered || answered, open.failed || failed
	open.streams--
	unused, failed := open.streams == 0, open.failed
	if unused {
		c.shared = slices.DeleteFunc(c.shared, func(other *http2Conn) bool { return other == open })
	}
	c.mu.Unlock()
	switch {
	case unused && failed:
		open.Close()
	case unused:
		c.idle.Put(open)
	}
}

func (c *http2Client) Close() { c.idle.Close() }

// http2Stream is one request on an http2Conn.
type http2Stream struct {
	client *http2Client
	conn   *http2Conn
	reused bool // the server had answered on conn before
	ctx    context.Context
	cancel context.CancelFunc

	done  chan struct{} // nil before Write; closed once resp or err is set
	resp  *http.Response
	err   error
	whole atomic.Bool // the whole request has left
	stop  *time.Timer // set by ShortenWait
}

// Write returns once the request has left, or has been answered or has failed before that.
func (s *http2Stream) Write(r *http1.Request) {
	written := make(chan struct{})
	trace := &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) {
		s.whole.Store(info.Err == nil)
		close(written)
	}}
	req := (&http.Request{Method: r.Method, Header: r.Header(), ContentLength: int64(len(r.Body))}).WithContext(httptrace.WithClientTrace(s.ctx, trace))
	req.Host = req.Header.Get("Host")
	req.URL = &url.URL{Scheme: s.client.origin.Scheme, Host: req.Host, Opaque: "//" + req.Host + r.Target} // so that the target goes as it is
	if len(r.Body) > 0 {
		req.Body = io.NopCloser(bytes.NewReader(bytes.Clone(r.Body))) // after an early answer, net/http may still read it
	}
	s.done = make(chan struct{})
	go func() {
		defer close(s.done)
		s.resp, s.err = s.conn.RoundTrip(req) //nolint:bodyclose // Release does it
	}()
	select {
	case <-written:
	case <-s.done:
	}
}

func (s *http2Stream) ReadHead() (*http.Response, error) {
	<-s.done
	switch {
	case s.err == nil:
		return s.resp, nil
	case s.reused && notProcessed.MatchString(s.err.Error()):
		return nil, fmt.Errorf("%w: %w", errNotProcessed, s.err)
	case !s.reused && s.client.tls == nil && s.ctx.Err() == nil:
		return nil, fmt.Errorf("%w; if the receiver does not speak HTTP/2 without TLS, remove http2: true", s.err)
	case !s.whole.Load():
		return nil, fmt.Errorf("%w: %w", http1.ErrNotWritten, s.err)
	}
	return nil, s.err
}

// notProcessed matches the errors after which net/http's own client sends a request again. It does not export them.
var notProcessed = regexp.MustCompile(`graceful shutdown GOAWAY|REFUSED_STREAM|client conn not usable`)

func (s *http2Stream) ShortenWait() { s.stop = time.AfterFunc(http1.ShortWait, s.cancel) }

func (s *http2Stream) Release(bool) {
	if s.done == nil {
		s.conn.Release() // the reservation
	}
	if s.resp != nil {
		s.resp.Body.Close()
	}
	if s.stop != nil {
		s.stop.Stop()
	}
	s.cancel()
	s.client.release(s.conn, s.resp != nil, s.err != nil)
}
