package http1

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

const (
	// MaxHead bounds an answer's status line and header, with any interim answers before them.
	MaxHead = 256 << 10
	// maxFramedBody bounds what is read of a body, with room for the framing of the smallest chunks.
	maxFramedBody = 512 << 10
	// maxJoined is the largest body that is copied behind the head, so that both leave in one write.
	maxJoined = 8 << 10
	// ShortWait is how long to wait for bytes that are welcome but not needed.
	ShortWait = time.Second
	// HTTP2Advice follows an error that a receiver without HTTP/1.1 would cause.
	HTTP2Advice = "if the receiver speaks only HTTP/2, set http2: true"
)

// ErrNotWritten marks the error of a request that did not leave whole.
var ErrNotWritten = errors.New("the request could not be written")

// Request is what Write sends. The caller vouches that nothing in it needs escaping.
type Request struct {
	Method string
	Target string // the path and query
	Fields []byte // header lines from AppendField, with Host and without Content-Length
	Body   []byte
}

// Header returns the header lines as net/http has them.
func (r *Request) Header() http.Header {
	header := http.Header{}
	for line := range strings.Lines(string(r.Fields)) {
		name, value, _ := strings.Cut(line, ":")
		header.Add(name, strings.TrimSpace(value))
	}
	return header
}

// AppendField appends one header line.
func AppendField(fields []byte, name, value string) []byte {
	fields = append(append(fields, name...), ": "...)
	return append(append(fields, value...), "\r\n"...)
}

// Conn carries one request at a time: Write, ReadHead, reading the body, then Release, which may come at any step.
type Conn struct {
	client            *Client
	socket            *transport.Socket
	stream            net.Conn         // the socket, or TLS over it
	budget            io.LimitedReader // what may still be read from stream
	reader            *bufio.Reader    // over budget
	out               []byte
	request           http.Request // tells http.ReadResponse the method
	writeErr          error
	expiry, idleSince time.Time
	written           bool // it carries a request
	reusable          bool // it can carry another once the answer's body is read
	speaksHTTP1       bool // the server has agreed to HTTP/1.1, or answered in it
}

// Write sends r. A failure shows in ReadHead, because a server may answer and close without reading it all.
func (c *Conn) Write(r *Request) {
	c.written, c.reusable, c.request.Method = true, false, r.Method
	out := append(append(c.out[:0], r.Method...), ' ')
	out = append(append(out, c.client.prefix...), r.Target...)
	out = append(out, " HTTP/1.1\r\n"...)
	out = append(append(out, r.Fields...), c.client.fields...)
	if len(r.Body) > 0 || (r.Method != http.MethodGet && r.Method != http.MethodHead) {
		out = append(out, "Content-Length: "...)
		out = append(strconv.AppendInt(out, int64(len(r.Body)), 10), "\r\n"...)
	}
	out = append(out, "\r\n"...)
	if len(r.Body) <= maxJoined {
		out = append(out, r.Body...)
		_, c.writeErr = c.stream.Write(out)
	} else {
		_, c.writeErr = (&net.Buffers{out, r.Body}).WriteTo(c.stream)
	}
	if cap(out) <= 2*maxJoined {
		c.out = out
	}
}

// ReadHead returns the final answer, with its body still to be read. If only its status line can be
// understood, its Header is nil, and reading its body gives the reason.
func (c *Conn) ReadHead() (*http.Response, error) {
	resp, err := c.readHead()
	if err != nil {
		if !c.speaksHTTP1 && !errors.Is(err, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("%w; %s", err, HTTP2Advice)
		}
		return nil, err
	}
	c.budget.N, c.speaksHTTP1 = maxFramedBody, true
	c.reusable = c.writeErr == nil && !resp.Close && resp.StatusCode >= 200
	if hint := resp.Header["Keep-Alive"]; len(hint) > 0 {
		c.client.keepAlive.read(hint[0])
	}
	return resp, nil
}

func (c *Conn) readHead() (*http.Response, error) {
	if c.writeErr != nil {
		c.ShortenWait()
	}
	c.budget.N = MaxHead
	for {
		status := c.peekStatus()
		resp, err := http.ReadResponse(c.reader, &c.request)
		switch {
		case err == nil && resp.StatusCode/100 == 1 && resp.StatusCode != http.StatusSwitchingProtocols:
			continue
		case err == nil:
			return resp, nil
		case c.budget.N <= 0:
			err = errors.New("the answer's header is too long")
		case errors.Is(err, io.ErrUnexpectedEOF):
			err = errors.New("the connection was closed with no answer")
		}
		switch {
		case status >= http.StatusOK:
			// The server has acted on the request, however badly it says so.
			return &http.Response{StatusCode: status, Body: unreadable{err}, Close: true}, nil
		case c.writeErr != nil:
			return nil, fmt.Errorf("%w: %w", ErrNotWritten, c.writeErr)
		}
		return nil, err
	}
}

// peekStatus waits for an answer to start, and returns the code in its status line, or 0.
func (c *Conn) peekStatus() int {
	const start = "HTTP/1.1 200 "
	_, _ = c.reader.Peek(1) // an error comes again with the next read
	line, _ := c.reader.Peek(min(c.reader.Buffered(), len(start)))
	if len(line) < len(start) || string(line[:7]) != start[:7] || line[8] != ' ' || line[12] > ' ' {
		return 0
	}
	status, _ := strconv.Atoi(string(line[9:12]))
	return status
}

// unreadable is the body of an answer whose header could not be read.
type unreadable struct{ err error }

func (u unreadable) Read([]byte) (int, error) { return 0, u.err }
func (unreadable) Close() error               { return nil }

// ShortenWait gives what is still to be read ShortWait to arrive, in place of the whole time-out.
func (c *Conn) ShortenWait() { _ = c.socket.SetReadDeadline(time.Now().Add(ShortWait)) }

// stillIdle reports whether the server has neither closed nor written since the last answer. What it wrote
// would be taken for the next answer, and may lie in the buffer of TLS, where the socket cannot see it.
func (c *Conn) stillIdle() bool {
	if c.client.tls != nil {
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
		if _, err := c.stream.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			return false
		}
	}
	return c.socket.StillIdle()
}

// Release gives the connection back, or closes it if an exchange is half done.
func (c *Conn) Release(bodyRead bool) {
	finished := !c.written || c.reusable && bodyRead && c.reader.Buffered() == 0
	if c.socket.Unbind() && finished {
		if c.written { // otherwise the server has seen nothing, and its idle time runs on
			c.written, c.idleSince = false, c.client.now()
		}
		c.client.idle.Put(c)
		return
	}
	c.Close()
}

// Close closes the connection. Callers of Connect use Release.
func (c *Conn) Close() error { return c.socket.Close() }
