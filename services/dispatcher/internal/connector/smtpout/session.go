package smtpout

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/wneessen/go-mail/smtp"

	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

// step is a part of a mail transaction.
type step string

const (
	stepMail      step = "MAIL FROM"
	stepRecipient step = "RCPT TO"
	stepData      step = "DATA"
)

// session is one SMTP session.
type session struct {
	socket *transport.Socket
	stream *limitedConn
	client *smtp.Client
	used   bool // it has carried a transaction
	broken bool // it can carry no other
}

func (c *session) bind(ctx context.Context, deadline time.Time) {
	c.socket.Bind(ctx, deadline)
	c.stream.budget.N = maxReplies
}

// submit runs one transaction, and returns the step that it reached and the relay's last reply. It calls
// wrote once: when the final dot has left, or on failing before that.
func (c *session) submit(from, to string, data []byte, wrote func()) (at step, reply string, err error) {
	c.used = true
	at, err = c.write(from, to, data)
	wrote()
	if err == nil {
		if _, reply, err = c.client.Text.ReadResponse(replyOK); err == nil {
			return at, reply, nil
		}
	}
	_ = c.socket.SetDeadline(time.Now().Add(cleanupTimeout))
	code := replyCode(err)
	c.broken = code == 0 || code == replyClosing || c.client.Reset() != nil
	return at, "", err
}

func (c *session) write(from, to string, data []byte) (step, error) {
	if err := c.client.Mail(from); err != nil {
		return stepMail, err
	}
	if err := c.client.Rcpt(to); err != nil {
		return stepRecipient, err
	}
	// Client.Data would not tell the final dot's leaving from its answer.
	if err := c.client.Text.PrintfLine("DATA"); err != nil {
		return stepData, err
	}
	if _, _, err := c.client.Text.ReadResponse(replySendData); err != nil {
		return stepData, err
	}
	w := c.client.Text.DotWriter()
	if _, err := w.Write(data); err != nil {
		return stepData, err
	}
	return stepData, w.Close()
}

// Close ends an idle session, without waiting for the relay's goodbye.
func (c *session) Close() error {
	_ = c.socket.SetDeadline(time.Now().Add(cleanupTimeout))
	_ = c.client.Text.PrintfLine("QUIT")
	return c.socket.Close()
}

// limitedConn ends a connection's input when its budget is spent: net/textproto reads lines of any length.
type limitedConn struct {
	net.Conn
	budget io.LimitedReader
}

func (c *limitedConn) Read(p []byte) (int, error) { return c.budget.Read(p) }
