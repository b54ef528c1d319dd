package config

import (
	"slices"

	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
)

// payloadPaths lead from a request's data to a payload.
var payloadPaths = [][]string{{"payload"}, {"payloads", render.Each}, {"messages", render.Each, "payload"}}

// PayloadFields returns, sorted, the top-level fields of a payload that the route's connectors read, and
// those of them without which some connector cannot send it. A template in env or a file is not looked at.
func (r *Route) PayloadFields() (read, required []string) {
	for _, conn := range r.Connectors {
		switch {
		case conn.Slack != nil:
			read = append(read, "text")
		case conn.SMTP != nil:
			read = append(read, "attachments", "bcc", "cc", "headers", "reply_to")
			for field, template := range map[string]string{"subject": conn.SMTP.Subject, "text": conn.SMTP.Text, "html": conn.SMTP.HTML} {
				if template == "" {
					read = append(read, field)
				}
			}
		}
		for _, path := range conn.paths() {
			for _, prefix := range payloadPaths {
				n := len(prefix)
				if len(path.Steps) <= n || !slices.Equal(path.Steps[:n], prefix) || path.Steps[n] == render.Each {
					continue
				}
				read = append(read, path.Steps[n])
				if path.Required {
					required = append(required, path.Steps[n])
				}
			}
		}
	}
	slices.Sort(read)
	slices.Sort(required)
	return slices.Compact(read), slices.Compact(required)
}

// TakesAnyJSON reports whether the route can send every valid message whose payload is JSON: it fills no template
// from a message, and has no limit that one alone could break. A template in env or a file is not looked at.
func (r *Route) TakesAnyJSON(limits Limits) bool {
	reads := func(c Connector) bool { return c.Slack != nil || c.SMTP != nil || len(c.paths()) > 0 }
	return !slices.ContainsFunc(r.Connectors, reads) && (r.Bundle == nil || r.Bundle.MaxBytes == 0) && r.MaxCost(limits, false) == wire.MaxCost
}

// paths returns what the connector's templates read. They all compile, as the route has been checked.
func (c *Connector) paths() (paths []render.Path) {
	var texts []Secret
	switch {
	case c.Slack != nil:
		texts = append(texts, c.Slack.URL)
	case c.SMTP != nil:
		texts = append(texts, Plain(c.SMTP.Subject), Plain(c.SMTP.Text), Plain(c.SMTP.HTML))
	case c.NATS != nil:
		texts = append(texts, Plain(c.NATS.Subject))
	case c.HTTP != nil:
		texts = append(texts, c.HTTP.URL, Plain(c.HTTP.Method))
		for _, value := range c.HTTP.Headers {
			texts = append(texts, value)
		}
		for _, value := range c.HTTP.Form {
			texts = append(texts, value)
		}
		if body, err := render.JSON(c.HTTP.JSON); err == nil {
			paths = body.Paths()
		}
	}
	for _, text := range texts {
		if !text.IsPlain() {
			continue
		}
		if t, err := render.Text(*text.plain); err == nil {
			paths = append(paths, t.Paths()...)
		}
	}
	return paths
}
