package smtpout

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/mail"
	"slices"
	"strings"
	"time"

	gomail "github.com/wneessen/go-mail"

	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

// maxAddress is the longest address in bytes (RFC 5321, 4.5.3.1.3), and the most characters that are kept of its name.
const maxAddress = 254

// email is one mail.
type email struct {
	from, to *mail.Address
	id       string // the webhook id
	date     time.Time
	content
	extras
}

// envelope is what the relay is told about a mail, with each address as MAIL and RCPT take it.
type envelope struct {
	from       string
	recipients []string
	needsUTF8  string // the first address of the mail that is not ASCII, or ""
}

func (e *email) envelope() envelope {
	env := envelope{from: path(e.from)}
	recipients := slices.Concat([]*mail.Address{e.to}, e.cc, e.bcc)
	for _, addr := range recipients {
		if to := path(addr); !slices.Contains(env.recipients, to) {
			env.recipients = append(env.recipients, to)
		}
	}
	for _, addr := range slices.Concat([]*mail.Address{e.from}, recipients, e.replyTo) {
		if env.needsUTF8 == "" && !transport.IsASCII(addr.Address) {
			env.needsUTF8 = path(addr)
		}
	}
	return env
}

// parseRecipient reads `to` as exactly one address.
func parseRecipient(to string) (*mail.Address, error) {
	if to == "" {
		return nil, errors.New("missing field .to: mail needs a recipient")
	}
	addr, err := parseMailbox(to)
	if name, _, named := strings.Cut(to, "<"); err != nil && named && strings.ContainsAny(name, `,;:@()[]"\`) {
		err = fmt.Errorf("%w; put a name with such punctuation in double quotes, as {{printf \"%%q\" .Name}} does in a template", err)
	}
	if err != nil {
		return nil, fmt.Errorf("to %q is not one mail address: %w", to, err)
	}
	return addr, nil
}

func parseMailbox(text string) (*mail.Address, error) {
	addr, err := mail.ParseAddress(text)
	if err != nil {
		return nil, err
	}
	return normalize(addr)
}

// normalize puts the name on one line, and the domain in ASCII, which every relay takes.
func normalize(addr *mail.Address) (*mail.Address, error) {
	if len(addr.Address) > maxAddress {
		return nil, fmt.Errorf("an address is at most %d bytes", maxAddress)
	}
	at := strings.LastIndexByte(addr.Address, '@') + 1
	domain, err := transport.ASCIIDomain(addr.Address[at:])
	return &mail.Address{Name: display.Fit(display.OneLine(addr.Name), maxAddress), Address: addr.Address[:at] + domain}, err
}

// messageID is the same on every attempt, so that a mailbox can drop a repeat.
func (e *email) messageID() string {
	return e.id + e.from.Address[strings.LastIndexByte(e.from.Address, '@'):]
}

// encode returns the mail as it follows DATA.
func (e *email) encode() ([]byte, error) {
	m := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	m.SetAddrHeaderFromMailAddress(gomail.HeaderFrom, e.from)
	m.SetAddrHeaderFromMailAddress(gomail.HeaderTo, e.to)
	m.Subject(literalSubject(e.subject))
	m.SetDateWithValue(e.date)
	m.SetMessageIDWithValue(e.messageID())
	if len(e.cc) > 0 {
		m.SetAddrHeaderFromMailAddress(gomail.HeaderCc, e.cc...)
	}
	m.SetAddrHeaderFromMailAddress(gomail.HeaderReplyTo, e.replyTo...)
	const autoSubmitted = "Auto-Submitted" // RFC 3834: no out-of-office replies
	if !slices.ContainsFunc(e.headers, func(h header) bool { return strings.EqualFold(h.name, autoSubmitted) }) {
		m.SetGenHeader(autoSubmitted, "auto-generated")
	}
	for _, h := range e.headers {
		m.SetGenHeader(gomail.Header(h.name), h.value)
	}
	for _, a := range e.attachments {
		m.AttachReadSeeker(a.filename, bytes.NewReader(a.data), func(f *gomail.File) {
			f.Header.Set("Content-Type", a.contentType)
			f.Header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": a.filename}))
		})
	}
	if e.text == "" {
		m.SetBodyString(gomail.TypeTextHTML, e.html)
	} else {
		m.SetBodyString(gomail.TypeTextPlain, e.text)
		if e.html != "" {
			m.AddAlternativeString(gomail.TypeTextHTML, e.html)
		}
	}
	var data bytes.Buffer
	_, err := m.WriteTo(&data)
	return data.Bytes(), err
}

// literalSubject encodes a subject that a reader would otherwise decode (RFC 2047). go-mail encodes only what is not ASCII.
func literalSubject(subject string) string {
	if !strings.Contains(subject, "=?") || !transport.IsASCII(subject) {
		return subject
	}
	const wordBytes = 39 // so that a word fits the header's first line
	var words []string
	for part := range slices.Chunk([]byte(subject), wordBytes) {
		words = append(words, "=?UTF-8?b?"+base64.StdEncoding.EncodeToString(part)+"?=")
	}
	return strings.Join(words, " ")
}

// preview returns the header and the body as a person reads them, with a line of the header for each attachment.
func (e *email) preview() (http.Header, string) {
	contentType, text := "text/plain", e.text
	if text == "" {
		contentType, text = "text/html", e.html
	}
	header := http.Header{"Subject": {e.subject}, "Message-Id": {"<" + e.messageID() + ">"}, "Content-Type": {contentType}}
	for name, list := range map[string][]*mail.Address{"From": {e.from}, "To": {e.to}, "Cc": e.cc, "Bcc": e.bcc, "Reply-To": e.replyTo} {
		for _, addr := range list {
			header.Add(name, addr.String())
		}
	}
	for _, h := range e.headers {
		header.Add(h.name, h.value)
	}
	for _, a := range e.attachments {
		header.Add("Attachment", fmt.Sprintf("%s (%s, %d bytes)", a.filename, a.contentType, len(a.data)))
	}
	return header, text
}

// path returns an address as MAIL and RCPT take it: quoted where need be, in angle brackets.
func path(addr *mail.Address) string { return (&mail.Address{Address: addr.Address}).String() }
