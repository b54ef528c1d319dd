//go:build chaos

package faults

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/emersion/go-smtp"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// list is what a mock adds to while a test reads it.
type list[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *list[T]) add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

// serveRaw hands each connection to serve, and returns the server's URL.
func serveRaw(t *testing.T, serve func(net.Conn, *bufio.Reader)) string {
	l := listen(t)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				serve(conn, bufio.NewReader(conn))
			}()
		}
	}()
	return "http://" + l.Addr().String()
}

// readRaw returns a request as it was written. Its body must be a JSON object with no other in it.
func readRaw(in *bufio.Reader) (string, error) { return in.ReadString('}') }

// mail is one transaction at a relay.
type mail struct {
	helo string
	utf8 bool
	to   []string
	data []byte
}

// relay is a mail server that relays nowhere.
type relay struct {
	address string
	// refuse, if set, is asked at each step: MAIL, RCPT and DATA. open counts the sessions.
	refuse func(step string, m *mail, open int) error
	taken  list[mail]

	mu   sync.Mutex
	open int
}

func startRelay(t *testing.T, refuse func(step string, m *mail, open int) error) *relay {
	l := listen(t)
	r := &relay{address: l.Addr().String(), refuse: refuse}
	server := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) {
		r.count(1)
		return &session{relay: r, mail: mail{helo: c.Hostname()}}, nil
	}))
	server.EnableSMTPUTF8 = true
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { server.Close() })
	return r
}

func (r *relay) count(change int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open += change
	return r.open
}

type session struct {
	relay *relay
	mail  mail
}

func (s *session) step(name string) error {
	if s.relay.refuse == nil {
		return nil
	}
	return s.relay.refuse(name, &s.mail, s.relay.count(0))
}

func (s *session) Mail(_ string, o *smtp.MailOptions) error {
	s.mail.utf8 = o.UTF8
	return s.step("MAIL")
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.mail.to = append(s.mail.to, to)
	return s.step("RCPT")
}

func (s *session) Data(r io.Reader) (err error) {
	if s.mail.data, err = io.ReadAll(r); err == nil {
		err = s.step("DATA")
	}
	if err == nil {
		s.relay.taken.add(s.mail)
	}
	return err
}

func (s *session) Reset()        { s.mail = mail{helo: s.mail.helo} }
func (s *session) Logout() error { s.relay.count(-1); return nil }

var publicURL = regexp.MustCompile(`https://[a-z.]+`)

// recipe returns the config of that section of the manual, with every URL in it pointed at the mock.
func recipe(t *testing.T, title string, mock *harness.Receiver) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/recipes.md")
	harness.Must(t, err)
	_, rest, found := bytes.Cut(page, []byte("\n## "+title+"\n"))
	if !found {
		harness.Must(t, errors.New("there is no recipe "+title))
	}
	_, rest, _ = bytes.Cut(rest, []byte("```yaml\n"))
	config, _, _ := strings.Cut(string(rest), "```")
	return publicURL.ReplaceAllString(config, mock.URL)
}
