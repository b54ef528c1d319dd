package smtpout

import (
	"cmp"
	"fmt"
	"html"
	"net/mail"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
)

// maxSubject is the most characters of a subject that go in the header, whose lines are limited.
const maxSubject = 200

// content is what a mail says.
type content struct{ subject, text, html string }

// composer makes a connector's mails from messages.
type composer struct {
	from                *mail.Address
	subject, text, html *render.Template // each nil if the payload's field of that name serves
}

func newComposer(settings *config.SMTP) (*composer, error) {
	from, err := parseMailbox(settings.From)
	if err != nil {
		return nil, fmt.Errorf("smtp.from: %w", err)
	}
	compile := func(as func(string) (*render.Template, error), src string) (t *render.Template) {
		if src != "" && err == nil {
			t, err = as(src)
		}
		return t
	}
	c := &composer{from, compile(render.Text, settings.Subject), compile(render.Text, settings.Text), compile(render.HTML, settings.HTML)}
	return c, err
}

// compose returns the mail for one message, or the digest of several. It shares no memory with them.
func (c *composer) compose(r *connector.Request, messages []connector.Message, now time.Time) (_ *email, err error) {
	e := &email{from: c.from, id: r.WebhookID, date: now}
	e.to, err = parseRecipient(r.To)
	if err != nil {
		return nil, err
	}
	messages, err = body.AsJSON(messages)
	if err != nil {
		return nil, err
	}
	contents := make([]content, len(messages))
	for i, m := range messages {
		payload := gjson.ParseBytes(m.Payload)
		fields := map[string]gjson.Result{"text": payload}
		if payload.Type != gjson.String {
			fields = payload.Map()
		}
		if len(messages) > 1 && hasExtras(fields) {
			return nil, body.TooLargeError("a mail with copies, headers or attachments goes alone")
		}
		e.extras, err = readExtras(fields)
		if err != nil {
			return nil, err
		}
		contents[i], err = c.content(r.To, m, fields)
		if err != nil {
			return nil, err
		}
	}
	e.content = digest(contents)
	return e, nil
}

func (c *composer) content(to string, m connector.Message, fields map[string]gjson.Result) (_ content, err error) {
	data := render.Fields(render.String("id", m.ID), render.String("to", to), render.Raw("payload", m.Payload), render.Headers("headers", m.Headers.AppendJSON(nil)))
	part := func(name string, t *render.Template) string {
		if t == nil {
			return fields[name].String()
		}
		text, failed := t.Render(data)
		if failed != nil && err == nil {
			err = fmt.Errorf("smtp.%s: %w", name, failed)
		}
		return text
	}
	all := content{part("subject", c.subject), part("text", c.text), part("html", c.html)}
	if err == nil && body.IsBlank(all.text) && body.IsBlank(all.html) {
		err = body.ErrNoText
	}
	return all, err
}

// digest joins what several messages say. Every subject and every text appears in it.
func digest(messages []content) content {
	var all content
	var texts, pages []string
	hasHTML, hasText := false, true // some has HTML; all can be read without
	for i, p := range messages {
		hasHTML, hasText = hasHTML || !body.IsBlank(p.html), hasText && !body.IsBlank(p.text)
		if i == 0 {
			firstLine, _, _ := strings.Cut(strings.TrimSpace(p.text), "\n")
			all.subject = display.Fit(cmp.Or(display.OneLine(p.subject), display.OneLine(firstLine)), maxSubject)
		}
		text, page := p.text, p.html
		if body.IsBlank(page) {
			page = `<div style="white-space:pre-wrap">` + html.EscapeString(text) + "</div>"
		}
		if subject := display.OneLine(p.subject); subject != "" && (len(messages) > 1 || subject != all.subject) {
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
	return all
}
