package smtpout

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

// relay makes and keeps logged-in sessions with a mail relay.
type relay struct {
	spec           *connector.Spec
	config         *config.SMTP
	tls            *tls.Config
	user, password string
	tokens         *credentials.Tokens // nil without oauth2
	secrets        redact.Redactor
	idle           transport.Pool[*session]
	limit          *sessionLimit
}

func newRelay(s *connector.Spec, values credentials.Values) (_ *relay, err error) {
	c := s.Config.SMTP
	r := &relay{spec: s, config: c, user: values[c.User], password: values[c.Password], limit: newSessionLimit(s.Now)}
	settings, err := credentials.LoadTLS(c.TLS)
	if err != nil {
		return nil, err
	}
	r.tls = settings.Clone()
	r.tls.ServerName, _, err = net.SplitHostPort(c.Address)
	if err != nil {
		return nil, fmt.Errorf("smtp.address: %w", err)
	}
	if r.password != "" {
		r.secrets = r.secrets.With(r.password, encode64(r.password), encode64("\x00"+r.user+"\x00"+r.password))
	}
	if !c.User.IsPlain() {
		r.secrets = r.secrets.With(r.user, encode64(r.user))
	}
	if c.OAuth2 != nil {
		r.secrets = r.secrets.With(credentials.OAuth2Secrets(c.OAuth2, values)...)
		settings.RootCAs = nil // tls.ca is the relay's authority
		r.tokens, err = credentials.NewTokens(s, c.OAuth2, values, settings, r.secrets)
	}
	return r, err
}

func encode64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

// setupError is a failure of TLS or of the login.
type setupError struct {
	step string
	err  error
}

func (e *setupError) Error() string { return e.step + ": " + e.err.Error() }
func (e *setupError) Unwrap() error { return e.err }

// connect returns a session that is ready for MAIL, and must be released. If the relay takes no more sessions, it
// waits for one of those that are open. With an error, the session is closed, and serves only to mask that error.
func (r *relay) connect(ctx context.Context) (*session, error) {
	for {
		if err := r.limit.acquire(ctx); err != nil {
			return &session{}, err
		}
		s, err := r.reuseOrOpen(ctx, r.spec.Deadline())
		if err == nil {
			return s, nil
		}
		wait := replyOf(stepConnect, err).tooManyConnections() && r.limit.lower()
		r.limit.release()
		if !wait {
			return s, err
		}
	}
}

func (r *relay) reuseOrOpen(ctx context.Context, deadline time.Time) (*session, error) {
	for s, ok := r.idle.Take(); ok; s, ok = r.idle.Take() {
		switch {
		case !s.socket.StillIdle():
			s.abort()
		case !r.spec.Now().Before(s.expiry):
			s.Close()
		default:
			s.bind(ctx, deadline)
			return s, nil
		}
	}
	s := &session{limit: r.limit, secrets: r.secrets, expiry: transport.Expiry(r.spec.Now())}
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	tcp, err := transport.Dialer{Guard: r.spec.AddressGuard()}.DialContext(limited, "tcp", r.config.Address)
	if err != nil {
		return s, err
	}
	s.start(tcp)
	s.bind(ctx, deadline)
	err = r.greet(s)
	if err == nil && r.user != "" {
		err = r.login(ctx, deadline, s)
		if err != nil {
			err = &setupError{"login", err}
		}
	}
	if err != nil {
		s.abort()
	}
	return s, err
}

func (r *relay) release(s *session) {
	if s.socket.Unbind() && !s.broken {
		r.idle.Put(s)
	} else {
		s.abort()
	}
	if s.oneTooMany {
		r.limit.lower()
		// Idle sessions count at the relay too. If they stayed, each would be refused in its turn, after an ever longer hold.
		for idle, ok := r.idle.Take(); ok; idle, ok = r.idle.Take() {
			idle.Close()
		}
	}
	r.limit.release()
}

func (r *relay) Close() { r.idle.Close() }
