package smtpout

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/wneessen/go-mail/smtp"

	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

const (
	// maxReplies bounds what a relay may say for one mail, the greeting and TLS included.
	maxReplies = 256 << 10
	// cleanupTimeout is how long a command may take on which no mail depends.
	cleanupTimeout = time.Second
)

// session is one connection to a relay.
type session struct {
	socket  *transport.Socket
	stream  *limitedConn
	client  *smtp.Client
	limit   *sessionLimit   // counts it from start to abort
	secrets redact.Redactor // the relay's, and any token that it logged in with
	expiry  time.Time

	used       bool // it has carried a transaction
	broken     bool // it can carry no other
	oneTooMany bool // the relay has asked for fewer sessions
}

func (s *session) start(tcp net.Conn) {
	s.socket, s.stream = transport.NewSocket(tcp), &limitedConn{Conn: tcp, budget: io.LimitedReader{R: tcp}}
	s.limit.open.Add(1)
}

func (s *session) bind(ctx context.Context, deadline time.Time) {
	s.socket.Bind(ctx, deadline)
	s.stream.budget.N = maxReplies
}

// submit runs one transaction, and returns its last reply. It calls wrote once: when the final dot has left, or on
// failing before that.
func (s *session) submit(env envelope, data []byte, wrote func()) reply {
	s.used = true
	r := s.write(env, data)
	wrote()
	if r.err == nil {
		_, text, err := s.client.Text.ReadResponse(replyOK)
		if err == nil {
			return reply{step: stepEnd, code: replyOK, text: text}
		}
		r = replyOf(stepEnd, err)
	}
	_ = s.socket.SetDeadline(time.Now().Add(cleanupTimeout))
	s.oneTooMany = r.tooManyConnections()
	// A refusal of MAIL FROM may be about the login, which only a new session repeats.
	s.broken = r.code == 0 || r.code == replyClosing || r.step == stepMail || s.oneTooMany || s.client.Reset() != nil
	return r
}

// write sends the mail to all of its recipients, or if the relay refuses one of them, to none.
func (s *session) write(env envelope, data []byte) reply {
	s.client.SkipSMTPUTF8(env.needsUTF8 == "") // with it, a mail bounces at any later hop that lacks it
	if err := s.client.Mail(env.from); err != nil {
		return replyOf(stepMail, err)
	}
	for _, to := range env.recipients {
		if err := s.client.Rcpt(to); err != nil {
			r := replyOf(stepRecipient, err)
			r.recipient = to
			return r
		}
	}
	return replyOf(stepData, s.writeData(data))
}

// writeData stands in for Client.Data, which would not tell the final dot's leaving from its answer.
func (s *session) writeData(data []byte) error {
	if err := s.client.Text.PrintfLine("DATA"); err != nil {
		return err
	}
	if _, _, err := s.client.Text.ReadResponse(replySendData); err != nil {
		return err
	}
	w := s.client.Text.DotWriter()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Close()
}

// Close ends an idle session, without waiting for the relay's goodbye.
func (s *session) Close() error {
	_ = s.socket.SetDeadline(time.Now().Add(cleanupTimeout))
	_ = s.client.Text.PrintfLine("QUIT")
	s.abort()
	return nil
}

// abort closes the connection at once. A session gets one call of abort or Close.
func (s *session) abort() {
	s.socket.Close()
	s.limit.open.Add(-1)
}

// limitedConn ends a connection's input when its budget is spent: net/textproto reads lines of any length.
type limitedConn struct {
	net.Conn
	budget io.LimitedReader
}

func (c *limitedConn) Read(p []byte) (int, error) { return c.budget.Read(p) }
