package connectortest

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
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
	Password    string // if set, a login is required
	LoginOnly   bool   // AUTH LOGIN in place of PLAIN
	Token       string // if set, a login by XOAUTH2 is required
	UTF8        bool   // offer SMTPUTF8
	TLS         *tls.Config
	Implicit    bool
	PerConn     int   // if set, the mails after which a connection gets 421
	MaxSessions int32 // if set, EHLO gets 421 past this many
	// Refuse, if set, may give the reply at "mail", "rcpt" or "data" for an address, such as "550 5.1.1 No such user".
	Refuse func(step, address string) string
	Arrive func(data string)

	Inbox[Envelope]
	Address       string
	Conns, Logins atomic.Int32
	sessions      atomic.Int32
}

// Envelope is a mail as the server took it.
type Envelope struct {
	Helo   string
	UTF8   bool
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

// StartMail starts m on loopback.
func StartMail(t testing.TB, m *MailServer) *MailServer {
	s := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) {
		if n := m.sessions.Add(1); m.MaxSessions > 0 && n > m.MaxSessions {
			m.sessions.Add(-1)
			return nil, &smtp.SMTPError{Code: 421, Message: "Too many concurrent SMTP connections"}
		}
		return &mailSession{server: m, conn: c}, nil
	}))
	s.EnableSMTPUTF8 = m.UTF8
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

// Config returns the settings of a connector that sends to m.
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
	if s.server.Token != "" {
		return []string{"XOAUTH2"}
	}
	if s.server.LoginOnly {
		return []string{sasl.Login}
	}
	return []string{sasl.Plain}
}

func (s *mailSession) Auth(mechanism string) (sasl.Server, error) {
	s.server.Logins.Add(1)
	check := func(_, user, password string) error {
		s.loggedIn = user == "app" && password == s.server.Password
		if !s.loggedIn {
			return &smtp.SMTPError{Code: 535, Message: "bad password " + password}
		}
		return nil
	}
	if mechanism == "XOAUTH2" {
		return tokenServer{s}, nil
	}
	if mechanism == sasl.Login {
		return &loginServer{check: check}, nil
	}
	return sasl.NewPlainServer(check), nil
}

// tokenServer echoes a login that it refuses.
type tokenServer struct{ *mailSession }

func (s tokenServer) Next(response []byte) (challenge []byte, done bool, err error) {
	s.loggedIn = string(response) == "user=app\x01auth=Bearer "+s.server.Token+"\x01\x01"
	if !s.loggedIn {
		return nil, true, &smtp.SMTPError{Code: 535, Message: fmt.Sprintf("bad token %q %s", response, base64.StdEncoding.EncodeToString(response))}
	}
	return nil, true, nil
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

func (s *mailSession) scripted(step, address string) error {
	if s.server.Refuse != nil {
		if reply := s.server.Refuse(step, address); reply != "" {
			return &smtp.SMTPError{Code: Must(strconv.Atoi(reply[:3])), EnhancedCode: smtp.NoEnhancedCode, Message: reply[4:]}
		}
	}
	if rest, ok := strings.CutPrefix(address, step+"-"); ok {
		return &smtp.SMTPError{Code: Must(strconv.Atoi(rest[:3])), Message: "as scripted"}
	}
	return nil
}

func (s *mailSession) Mail(from string, options *smtp.MailOptions) error {
	if s.server.Password+s.server.Token != "" && !s.loggedIn {
		return &smtp.SMTPError{Code: 530, Message: "log in first"}
	}
	s.mails++
	if s.server.PerConn > 0 && s.mails > s.server.PerConn {
		return &smtp.SMTPError{Code: 421, Message: "enough for one connection"}
	}
	s.From, s.UTF8, s.Helo = from, options.UTF8, s.conn.Hostname()
	return s.scripted("mail", from)
}

func (s *mailSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.To = append(s.To, to)
	return s.scripted("rcpt", to)
}

func (s *mailSession) Data(r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	if err := s.scripted("data", s.To[0]); err != nil {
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

func (s *mailSession) Reset() { s.Envelope = Envelope{} }
func (s *mailSession) Logout() error {
	s.server.sessions.Add(-1)
	return nil
}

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
