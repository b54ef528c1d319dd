package smtpout

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/wneessen/go-mail/smtp"

	"github.com/sluice/sluice/internal/config"
)

// greet takes a new session through the greeting and TLS.
func (r *relay) greet(s *session) (err error) {
	var stream net.Conn = s.stream
	if r.config.Mode() == config.TLSImplicit {
		secure := tls.Client(stream, r.tls)
		if err := secure.Handshake(); err != nil {
			return &setupError{"TLS", err}
		}
		stream = secure
	}
	s.client, err = smtp.NewClient(stream, r.tls.ServerName)
	if err != nil {
		return fmt.Errorf("greeting: %w", err)
	}
	host, _ := os.Hostname()
	if err := s.client.Hello(cmp.Or(r.config.Helo, heloName(host, stream.LocalAddr()))); err != nil {
		return fmt.Errorf("EHLO: %w", err)
	}
	if r.config.Mode() == config.TLSStartTLS {
		if offered, _ := s.client.Extension("STARTTLS"); !offered {
			return &setupError{"TLS", errors.New("the relay does not offer STARTTLS")}
		}
		if err := s.client.StartTLS(r.tls); err != nil {
			return &setupError{"TLS", err}
		}
	}
	return nil
}

// fullName is a domain with at least one dot, and a last label that is not a number.
var fullName = regexp.MustCompile(`^([A-Za-z0-9-]+\.)+[A-Za-z][A-Za-z0-9-]*$`)

// heloName returns the host's name if it is a full one, and else its address as a literal (RFC 5321, 4.1.4).
func heloName(host string, local net.Addr) string {
	tcp, ok := local.(*net.TCPAddr)
	switch {
	case fullName.MatchString(host) || !ok:
		return host
	case tcp.IP.To4() == nil:
		return "[IPv6:" + tcp.IP.String() + "]"
	}
	return "[" + tcp.IP.String() + "]"
}

func (r *relay) login(ctx context.Context, deadline time.Time, s *session) error {
	if err := checkPrivate(r.config.Mode(), s.stream.RemoteAddr()); err != nil {
		return err
	}
	_, list := s.client.Extension("AUTH")
	switch offered := strings.Fields(strings.ToUpper(list)); {
	case r.tokens != nil && slices.Contains(offered, "XOAUTH2"):
		return r.loginWithToken(ctx, deadline, s)
	case r.tokens != nil:
		return fmt.Errorf("the relay does not offer AUTH XOAUTH2 (it offers %q)", list)
	case slices.Contains(offered, "PLAIN"):
		return s.client.Auth(smtp.PlainAuth("", r.user, r.password, r.tls.ServerName, true))
	case slices.Contains(offered, "LOGIN"):
		return s.client.Auth(smtp.LoginAuth(r.user, r.password, r.tls.ServerName, true))
	}
	return fmt.Errorf("the relay offers neither AUTH PLAIN nor AUTH LOGIN (it offers %q)", list)
}

// checkPrivate refuses a connection on which others could read a login.
func checkPrivate(mode config.TLSMode, peer net.Addr) error {
	if tcp, ok := peer.(*net.TCPAddr); mode == config.TLSNone && (!ok || !tcp.IP.IsLoopback()) {
		return errors.New("a password or token is sent only over TLS, or to this machine: set tls_mode to starttls or implicit")
	}
	return nil
}

func (r *relay) loginWithToken(ctx context.Context, deadline time.Time, s *session) error {
	token, err := r.tokens.Get(ctx, deadline)
	if err != nil {
		return err
	}
	auth := smtp.XOAuth2Auth(r.user, token.Value)
	_, sent, _ := auth.Start(nil)
	s.secrets = token.Secrets.With(encode64(string(sent)))
	err = s.client.Auth(auth)
	if replyOf(stepConnect, err).code/100 == 5 {
		r.tokens.Drop(token)
	}
	return err
}
