package connectortest

import (
	"crypto/tls"
	"io"
	"log"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/sluice/sluice/internal/config"
)

// MailServer is a real SMTP server. An address such as rcpt-550@example.org makes that step fail with that code.
type MailServer struct {
	Password  string // if set, a login is required
	LoginOnly bool   // AUTH LOGIN in place of PLAIN
	TLS       *tls.Config
	Implicit  bool
	PerConn   int // if set, the mails after which a connection gets 421
	Arrive    func(data string)

	Inbox[Envelope]
	Address       string
	Conns, Logins atomic.Int32
}

type Envelope struct {
	From   string
	To     []string
	Raw    string
	Secure bool
}

type countingListener struct {
	net.Listener
	count *atomic.Int32
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.count.Add(1)
	}
	return conn, err
}

func StartMail(t testing.TB, m *MailServer) *MailServer {
	s := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) { return &mailSession{server: m, conn: c}, nil }))
	s.Domain, s.AllowInsecureAuth, s.TLSConfig, s.ErrorLog = "relay.test", true, m.TLS, log.New(io.Discard, "", 0)
	var l net.Listener = countingListener{Must(net.Listen("tcp", "127.0.0.1:0")), &m.Conns}
	m.Address = l.Addr().String()
	if m.Implicit {
		l = tls.NewListener(l, m.TLS)
	}
	go s.Serve(l) //nolint:errcheck // it ends with the listener
	t.Cleanup(func() { l.Close() })
	return m
}

func (m *MailServer) Config() *config.SMTP {
	c := &config.SMTP{Address: m.Address, From: "Äpp <app@example.com>"}
	if m.Password != "" {
		c.User, c.Password = config.Plain("app"), config.Plain(m.Password)
	}
	return c
}

type mailSession struct {
	server   *MailServer
	conn     *smtp.Conn
	loggedIn bool
	mails    int
	Envelope
}

func (s *mailSession) AuthMechanisms() []string {
	if s.server.LoginOnly {
		return []string{sasl.Login}
	}
	return []string{sasl.Plain}
}

func (s *mailSession) Auth(mechanism string) (sasl.Server, error) {
	s.server.Logins.Add(1)
	check := func(_, user, password string) error {
		if s.loggedIn = user == "app" && password == s.server.Password; !s.loggedIn {
			return &smtp.SMTPError{Code: 535, Message: "bad password " + password}
		}
		return nil
	}
	if mechanism == sasl.Login {
		return &loginServer{check: check}, nil
	}
	return sasl.NewPlainServer(check), nil
}

type loginServer struct {
	check   sasl.PlainAuthenticator
	answers []string
}

func (l *loginServer) Next(response []byte) (challenge []byte, done bool, err error) {
	if response != nil {
		l.answers = append(l.answers, string(response))
	}
	if len(l.answers) < 2 {
		return []byte([]string{"Username:", "Password:"}[len(l.answers)]), false, nil
	}
	return nil, true, l.check("", l.answers[0], l.answers[1])
}

func scripted(step, address string) error {
	if rest, ok := strings.CutPrefix(address, step+"-"); ok {
		return &smtp.SMTPError{Code: Must(strconv.Atoi(rest[:3])), Message: "as scripted"}
	}
	return nil
}

func (s *mailSession) Mail(from string, _ *smtp.MailOptions) error {
	if s.server.Password != "" && !s.loggedIn {
		return &smtp.SMTPError{Code: 530, Message: "log in first"}
	}
	if s.mails++; s.server.PerConn > 0 && s.mails > s.server.PerConn {
		return &smtp.SMTPError{Code: 421, Message: "enough for one connection"}
	}
	s.From = from
	return scripted("mail", from)
}

func (s *mailSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.To = append(s.To, to)
	return scripted("rcpt", to)
}

func (s *mailSession) Data(r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	if err := scripted("data", s.To[0]); err != nil {
		return err
	}
	s.Raw = string(data)
	_, s.Secure = s.conn.TLSConnectionState()
	s.server.Add(s.Envelope)
	if s.server.Arrive != nil {
		s.server.Arrive(s.Raw)
	}
	return nil
}

func (s *mailSession) Reset()        { s.Envelope = Envelope{} }
func (s *mailSession) Logout() error { return nil }

// Content is what a mail says.
type Content struct{ Subject, Text, HTML string }

// Read decodes a mail as a mail program would.
func (e Envelope) Read() (mail.Header, Content) {
	m := Must(mail.ReadMessage(strings.NewReader(e.Raw)))
	p := Content{Subject: Must(new(mime.WordDecoder).DecodeHeader(m.Header.Get("Subject")))}
	take := func(contentType string, r io.Reader) {
		text := strings.TrimSpace(strings.ReplaceAll(string(Must(io.ReadAll(r))), "\r\n", "\n"))
		if strings.HasPrefix(contentType, "text/html") {
			p.HTML = text
		} else {
			p.Text = text
		}
	}
	contentType, params, _ := mime.ParseMediaType(m.Header.Get("Content-Type"))
	if contentType != "multipart/alternative" {
		take(contentType, quotedprintable.NewReader(m.Body))
		return m.Header, p
	}
	parts := multipart.NewReader(m.Body, params["boundary"])
	for part, err := parts.NextPart(); err == nil; part, err = parts.NextPart() {
		take(part.Header.Get("Content-Type"), part)
	}
	return m.Header, p
}
