package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"syscall"
	"time"
)

// Socket is the connection beneath a protocol and its TLS, bound to one request at a time.
type Socket struct {
	net.Conn
	raw   syscall.RawConn // nil if the connection hides its descriptor
	abort func()          // closes the connection; made once, to spare each request an allocation
	stop  func() bool     // set while the socket is bound
}

// NewSocket takes over conn.
func NewSocket(conn net.Conn) *Socket {
	s := &Socket{Conn: conn}
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	s.abort = func() { conn.Close() }
	if sc, ok := conn.(syscall.Conn); ok {
		s.raw, _ = sc.SyscallConn()
	}
	return s
}

// Bind makes every read and write fail from the deadline on, or once ctx ends.
func (s *Socket) Bind(ctx context.Context, deadline time.Time) {
	_ = s.SetDeadline(deadline) // fails only on a closed connection, as its next use will
	s.stop = context.AfterFunc(ctx, s.abort)
}

// Unbind undoes Bind, and reports whether the connection outlived the context.
func (s *Socket) Unbind() bool {
	stop := s.stop
	s.stop = nil
	return stop()
}

// Close closes the connection at once, bound or not.
func (s *Socket) Close() error {
	if s.stop != nil {
		s.Unbind()
	}
	s.abort()
	return nil
}

// stillIdleByReading is StillIdle for connections that cannot be asked without waiting.
func (s *Socket) stillIdleByReading() bool {
	_ = s.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, err := s.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}
