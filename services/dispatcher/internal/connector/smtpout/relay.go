package smtpout

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wneessen/go-mail/smtp"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/guard"
	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

const (
	// maxReplies bounds what a relay may say for one mail, the greeting and TLS included.
	maxReplies = 256 << 10
	// cleanupTimeout is how long a command may take on which no mail depends.
	cleanupTimeout = time.Second
)

// relay makes and keeps logged-in connections to a mail relay.
type relay struct {
	address        string
	mode           config.TLSMode
	tls            *tls.Config
	user, password string
	dialer         transport.Dialer
	secrets        redact.Redactor
	idle           transport.Pool[*session]
}

func newRelay(c *config.SMTP, values credentials.Values, g *guard.Guard) (*relay, error) {
	r := &relay{address: c.Address, mode: c.Mode(), user: values[c.User], password: values[c.Password], dialer: transport.Dialer{Guard: g}}
	var err error
	if r.tls, err = credentials.LoadTLS(c.TLS); err != nil {
		return nil, err
	}
	if r.tls.ServerName, _, err = net.SplitHostPort(c.Address); err != nil {
		return nil, fmt.Errorf("smtp.address: %w", err)
	}
	if r.user != "" {
		encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
		r.secrets = r.secrets.With(r.password, encode(r.password), encode("\x00"+r.user+"\x00"+r.password))
		if !c.User.IsPlain() {
			r.secrets = r.secrets.With(r.user, encode(r.user))
		}
	}
	return r, nil
}

// setupError is a failure of TLS or of the login.
type setupError struct {
	step string
	err  error
}

func (e *setupError) Error() string { return e.step + ": " + e.err.Error() }
func (e *setupError) Unwrap() error { return e.err }

// connect returns a connection that is ready for MAIL, and must be released.
func (r *relay) connect(ctx context.Context, deadline time.Time) (*session, error) {
	for conn, _, ok := r.idle.Take(); ok; conn, _, ok = r.idle.Take() {
		if conn.socket.StillIdle() {
			conn.bind(ctx, deadline)
			return conn, nil
		}
		conn.socket.Close()
	}
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	tcp, err := r.dialer.DialContext(limited, "tcp", r.address)
	if err != nil {
		return nil, err
	}
	conn := &session{socket: transport.NewSocket(tcp), stream: &limitedConn{Conn: tcp, budget: io.LimitedReader{R: tcp}}}
	conn.bind(ctx, deadline)
	if err := r.open(conn); err != nil {
		conn.socket.Close()
		return nil, err
	}
	return conn, nil
}

// open takes a new connection through the greeting, TLS and the login.
func (r *relay) open(conn *session) (err error) {
	var stream net.Conn = conn.stream
	if r.mode == config.TLSImplicit {
		secure := tls.Client(stream, r.tls)
		if err := secure.Handshake(); err != nil {
			return &setupError{"TLS", err}
		}
		stream = secure
	}
	if conn.client, err = smtp.NewClient(stream, r.tls.ServerName); err != nil {
		return fmt.Errorf("greeting: %w", err)
	}
	self, _ := os.Hostname()
	if err := conn.client.Hello(cmp.Or(self, "localhost")); err != nil {
		return fmt.Errorf("EHLO: %w", err)
	}
	if r.mode == config.TLSStartTLS {
		if offered, _ := conn.client.Extension("STARTTLS"); !offered {
			return &setupError{"TLS", errors.New("the relay does not offer STARTTLS")}
		}
		if err := conn.client.StartTLS(r.tls); err != nil {
			return &setupError{"TLS", err}
		}
	}
	if r.user != "" {
		if err := r.login(conn.client, stream.RemoteAddr()); err != nil {
			return &setupError{"login", err}
		}
	}
	return nil
}

func (r *relay) login(client *smtp.Client, peer net.Addr) error {
	if tcp, ok := peer.(*net.TCPAddr); r.mode == config.TLSNone && (!ok || !tcp.IP.IsLoopback()) {
		return errors.New("a password is sent only over TLS, or to this machine: set tls_mode to starttls or implicit")
	}
	_, list := client.Extension("AUTH")
	switch offered := strings.Fields(strings.ToUpper(list)); {
	case slices.Contains(offered, "PLAIN"):
		return client.Auth(smtp.PlainAuth("", r.user, r.password, r.tls.ServerName, true))
	case slices.Contains(offered, "LOGIN"):
		return client.Auth(smtp.LoginAuth(r.user, r.password, r.tls.ServerName, true))
	}
	return fmt.Errorf("the relay offers neither AUTH PLAIN nor AUTH LOGIN (it offers %q)", list)
}

func (r *relay) release(conn *session) {
	if conn.socket.Unbind() && !conn.broken {
		r.idle.Put(conn)
		return
	}
	conn.socket.Close()
}

func (r *relay) Close() { r.idle.Close() }
