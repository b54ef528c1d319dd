package smtpout

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"html"
	"net/mail"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	gomail "github.com/wneessen/go-mail"

	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

// maxSubject is the most characters of a subject that go in the header, whose lines are limited.
const maxSubject = 200

// email is one mail.
type email struct {
	from, to *mail.Address
	id       string // the webhook id
	date     time.Time
	content
}

// parseRecipient reads `to` as exactly one address.
func parseRecipient(to string) (*mail.Address, error) {
	if to == "" {
		return nil, errors.New("missing field .to: mail needs a recipient")
	}
	addr, err := parseMailbox(to)
	if err != nil {
		return nil, fmt.Errorf("to %q is not one mail address: %w", to, err)
	}
	return addr, nil
}

// parseMailbox gives the domain in ASCII, which every relay takes.
func parseMailbox(text string) (*mail.Address, error) {
	addr, err := mail.ParseAddress(text)
	if err != nil {
		return nil, err
	}
	at := strings.LastIndexByte(addr.Address, '@') + 1
	domain, err := transport.ASCIIDomain(addr.Address[at:])
	return &mail.Address{Name: render.OneLine(addr.Name), Address: addr.Address[:at] + domain}, err
}

// content is what a mail says.
type content struct{ subject, text, html string }

func readContent(payload []byte) content {
	return content{gjson.GetBytes(payload, "subject").String(), body.Text(payload), gjson.GetBytes(payload, "html").String()}
}

// digest joins what the messages say. Every subject and every text appears in it.
func digest(messages []connector.Message) (content, error) {
	var all content
	var texts, pages []string
	hasHTML, hasText := false, true // some has HTML; all can be read without
	for i, m := range messages {
		p := readContent(m.Payload)
		if body.IsBlank(p.text) && body.IsBlank(p.html) {
			return content{}, body.ErrNoText
		}
		hasHTML, hasText = hasHTML || !body.IsBlank(p.html), hasText && !body.IsBlank(p.text)
		if i == 0 {
			firstLine, _, _ := strings.Cut(strings.TrimSpace(p.text), "\n")
			all.subject = shorten(cmp.Or(render.OneLine(p.subject), render.OneLine(firstLine)), maxSubject)
		}
		text, page := p.text, p.html
		if body.IsBlank(page) {
			page = `<div style="white-space:pre-wrap">` + html.EscapeString(text) + "</div>"
		}
		if subject := render.OneLine(p.subject); subject != "" && (len(messages) > 1 || subject != all.subject) {
			text, page = subject+"\n\n"+text, "<h3>"+html.EscapeString(subject)+"</h3>\n"+page
		}
		texts, pages = append(texts, text), append(pages, page)
	}
	if len(messages) > 1 {
		all.subject = strings.TrimSpace(fmt.Sprintf("%s (and %d more)", all.subject, len(messages)-1))
	}
	if hasText {
		all.text = strings.Join(texts, "\n\n----\n\n")
	}
	if hasHTML {
		all.html = strings.Join(pages, "\n<hr>\n")
	}
	return all, nil
}

func shorten(s string, limit int) string {
	if runes := []rune(s); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return s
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
	m.Subject(e.subject)
	m.SetDateWithValue(e.date)
	m.SetMessageIDWithValue(e.messageID())
	m.SetGenHeader("Auto-Submitted", "auto-generated") // RFC 3834: no out-of-office replies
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

// preview returns the header and the body as a person reads them.
func (e *email) preview() (header map[string][]string, body string) {
	contentType, body := "text/plain", e.text
	if body == "" {
		contentType, body = "text/html", e.html
	}
	return map[string][]string{
		"From": {e.from.String()}, "To": {e.to.String()}, "Subject": {e.subject},
		"Message-Id": {"<" + e.messageID() + ">"}, "Content-Type": {contentType},
	}, body
}

// path returns an address as MAIL and RCPT take it: quoted where need be, in angle brackets.
func path(addr *mail.Address) string { return (&mail.Address{Address: addr.Address}).String() }
