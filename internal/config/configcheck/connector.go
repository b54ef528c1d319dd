package configcheck

import (
	"net"
	"net/mail"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/document"
	"github.com/sluice/sluice/internal/render"
)

const headerNameRule = "a header's name is letters, digits and -, with no space or colon"

var (
	// heloName is a domain or an address literal (RFC 5321, 4.1.3).
	heloName = regexp.MustCompile(`^([A-Za-z0-9_.-]+|\[(IPv6:)?[0-9A-Fa-f.:]+\])$`)
	// mailFields are the top-level fields that a mail's templates can read.
	mailFields     = []string{"id", "to", "payload", "headers"}
	headerName     = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	templateAction = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	// ownHeaders are those that frame or sign a request.
	ownHeaders = []string{"content-length", "transfer-encoding", "connection", "upgrade", "webhook-id", "webhook-timestamp", "webhook-signature"}
)

func (c checker) connector(path string, conn *config.Connector) {
	at := document.Child(path, conn.Kind())
	if conn.Timeout() > config.MaxTimeout {
		c.Add(at+".timeout", config.Duration(conn.Timeout()).String(), "must be at most %s", config.Duration(config.MaxTimeout))
	}
	switch {
	case conn.HTTP != nil:
		c.http(at, conn.HTTP)
	case conn.Slack != nil:
		c.url(at+".url", conn.Slack.URL)
	case conn.SMTP != nil:
		c.smtp(at, conn.SMTP)
	case conn.NATS != nil:
		c.subject(at+".subject", conn.NATS.Subject)
		c.capture(at+".capture", conn.NATS.Capture)
	}
	for i, o := range conn.Outcomes() {
		c.outcome(document.Item(at+".outcomes", i), o, conn.SMTP != nil)
	}
}

func (c checker) url(path string, s config.Secret) {
	if s.IsPlain() {
		c.template(path, render.URL, s.Literal(), requestFields)
	}
}

func (c checker) http(path string, h *config.HTTP) {
	c.url(path+".url", h.URL)
	c.template(path+".method", render.Text, h.Method, requestFields)
	c.headers(path+".headers", h)
	c.capture(path+".capture", h.Capture)
	c.tls(path+".tls", h.TLS)
	if h.JSON != nil && len(h.Form) > 0 {
		c.Add(path+".form", "", "a request has one body: keep json or form")
	}
	if h.JSON != nil {
		if body, err := render.JSON(h.JSON); err != nil {
			c.Add(path+".json", "", "%v", err)
		} else {
			c.templateFields(path+".json", body.Fields(), requestFields)
		}
	}
	for name, value := range config.Sorted(h.Form) {
		if value.IsPlain() {
			c.template(path+".form."+name, render.Text, value.Literal(), requestFields)
		}
	}
	for i, secret := range h.Secret {
		if secret.IsPlain() {
			if _, err := config.SigningKey(secret.Literal()); err != nil {
				c.Add(document.Item(path+".secret", i), "", "%v", err)
			}
		}
	}
	c.oldSecrets(path, h)
	if h.OAuth2 != nil && h.BasicAuth != nil {
		c.Add(path+".basic_auth", "", "a request has one Authorization header: keep basic_auth or oauth2")
	}
	c.oauth2(path+".oauth2", h.OAuth2)
}

func (c checker) oauth2(path string, o *config.OAuth2) {
	if o == nil {
		return
	}
	c.template(path+".token_url", render.URL, o.TokenURL, requestFields)
	if strings.Contains(o.TokenURL, "{{") {
		c.Add(path+".token_url", "", "cannot be a template")
	}
}

func (c checker) headers(path string, h *config.HTTP) {
	seen := map[string]bool{}
	for name, value := range config.Sorted(h.Headers) {
		at, folded := document.Child(path, name), strings.ToLower(name)
		switch {
		case !headerName.MatchString(name): // not shown: it may be a whole header, with its value
			c.AddAt(c.lines[at], path, "", headerNameRule)
		case seen[folded]:
			c.Add(at, "", "this header appears twice")
		case slices.Contains(ownHeaders, folded):
			c.Add(at, "", "Sluice sets this header itself")
		case folded == "authorization" && (h.BasicAuth != nil || h.OAuth2 != nil):
			c.Add(at, "", "basic_auth or oauth2 sets this header: keep one")
		case value.IsPlain():
			c.template(at, render.Header, value.Literal(), requestFields)
		}
		seen[folded] = true
	}
}

func (c checker) tls(path string, t *config.TLS) {
	if t != nil && (t.Cert == "") != (t.Key == "") {
		c.Add(path, "", "cert and key go together")
	}
}

func (c checker) smtp(path string, s *config.SMTP) {
	host, port, err := net.SplitHostPort(s.Address)
	if n, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || n == 0 || host == "" || config.HasSpace(host) || strings.ContainsAny(host, "/@") {
		c.Add(path+".address", "", "must be host:port, such as smtp.example.com:587") // not shown: it may be a URL with a password
	}
	if _, err := mail.ParseAddress(s.From); err != nil {
		c.Add(path+".from", s.From, "must be one address, such as app@example.com or App <app@example.com>")
	}
	switch user, password, token := !s.User.IsZero(), !s.Password.IsZero(), s.OAuth2 != nil; {
	case password && token:
		c.Add(path+".password", "", "a relay takes one login: keep password or oauth2")
	case !user && (password || token):
		c.Add(path+".user", "", "is required with password or oauth2")
	case user && !password && !token:
		c.Add(path+".password", "", "is required with user, unless there is oauth2")
	}
	c.oauth2(path+".oauth2", s.OAuth2)
	if s.Helo != "" && !heloName.MatchString(s.Helo) {
		c.Add(path+".helo", s.Helo, "must be a host name such as app.example.com, or an address in brackets such as [192.0.2.1]")
	}
	c.template(path+".subject", render.Text, s.Subject, mailFields)
	c.template(path+".text", render.Text, s.Text, mailFields)
	c.template(path+".html", render.HTML, s.HTML, mailFields)
	if s.TLS != nil && s.TLSMode == config.TLSNone {
		c.Add(path+".tls", "", "has no use with tls_mode: none")
	}
	c.tls(path+".tls", s.TLS)
}

// subject judges a template by its fixed part. The connector judges each subject that it makes.
func (c checker) subject(path, subject string) {
	if config.IsTemplate(subject) {
		c.template(path, render.Subject, subject, requestFields)
		if c.silenced[path] {
			return
		}
	}
	if err := config.CheckSubject(c.namespace, templateAction.ReplaceAllString(subject, "x")); err != nil {
		c.Add(path, subject, "%v", err)
	}
}

func (c checker) oldSecrets(path string, h *config.HTTP) {
	for i, old := range h.OldSecrets {
		at := document.Item(document.Child(path, "old_secrets"), i)
		if old.Until != "" && old.End().IsZero() {
			c.Add(at+".until", old.Until, "must be a time such as 2027-01-31T09:00:00Z")
		}
		if old.Secret.IsPlain() {
			if _, err := config.SigningKey(old.Secret.Literal()); err != nil {
				c.Add(at+".secret", "", "%v", err)
			}
		}
	}
	if len(h.OldSecrets) > 0 && len(h.Secret) == 0 {
		c.Add(document.Child(path, "old_secrets"), "", "goes only with secret")
	}
}
