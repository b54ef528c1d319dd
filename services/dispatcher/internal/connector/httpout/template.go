package httpout

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/httpout/http1"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

// requestTemplate is what an http connector's requests look like: its config, compiled.
type requestTemplate struct {
	method      string
	url         urlTemplate
	fixed       []byte // the header lines that never change
	headers     []headerTemplate
	body        *render.Body // nil unless there is a json or form
	defaultBody BodyFunc     // serves otherwise; nil if there is no body

	reads  map[string]bool // the fields that some template reads
	single bool            // the request can tell of only one message
}

type headerTemplate struct {
	name  string
	value *render.Template
}

// compile builds the template from the config and the values of its secrets. No error quotes one.
func compile(service Service, values credentials.Values) (t *requestTemplate, err error) {
	h := service.Config
	t = &requestTemplate{method: h.EffectiveMethod(), reads: map[string]bool{}}
	if t.url, err = parseURL(values[h.URL]); err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	t.note(&t.url.template.Reads)
	defaults := map[string]string{"Host": t.url.origin.Host, "User-Agent": "Sluice", "Content-Type": "application/json"}
	switch {
	case h.JSON != nil:
		t.body, err = render.JSON(h.JSON)
	case h.Form != nil:
		defaults["Content-Type"] = "application/x-www-form-urlencoded"
		var fields []render.FormField
		for _, name := range slices.Sorted(maps.Keys(h.Form)) {
			fields = append(fields, render.FormField{Name: name, Value: values[h.Form[name]], Literal: !h.Form[name].IsPlain()})
		}
		t.body, err = render.Form(fields)
	case t.method == http.MethodGet:
		delete(defaults, "Content-Type")
	default:
		t.defaultBody = service.Body
	}
	if err != nil {
		return nil, fmt.Errorf("body: %w", err)
	}
	if t.body != nil {
		t.note(&t.body.Reads)
	}
	if user, password, ok := basicCredentials(h, t.url, values); ok {
		defaults["Authorization"] = transport.BasicAuth(user, password)
	}
	if err := t.compileHeaders(h.Headers, values, defaults); err != nil {
		return nil, err
	}
	if t.body == nil && t.defaultBody == nil && !t.reads["messages"] && !t.reads["payloads"] {
		t.single = true
	}
	return t, nil
}

// basicCredentials returns those of basic_auth, or else those in the URL.
func basicCredentials(h *config.HTTP, u urlTemplate, values credentials.Values) (user, password string, ok bool) {
	if h.BasicAuth != nil {
		return values[h.BasicAuth.User], values[h.BasicAuth.Password], true
	}
	password, _ = u.user.Password()
	return u.user.Username(), password, u.user != nil && h.OAuth2 == nil
}

// compileHeaders lays the configured headers over the default ones. A name is sent as it was typed, as some receivers mind its case.
func (t *requestTemplate) compileHeaders(headers map[string]config.Secret, values credentials.Values, defaults map[string]string) error {
	var configured []byte
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		delete(defaults, http.CanonicalHeaderKey(name))
		value := values[headers[name]]
		if !headers[name].IsPlain() || !isTemplate(value) {
			if !httpguts.ValidHeaderFieldValue(value) {
				return fmt.Errorf("headers.%s holds a line break or another control character", name)
			}
			configured = http1.AppendField(configured, name, value)
			continue
		}
		parsed, err := render.Header(value)
		if err != nil {
			return fmt.Errorf("headers.%s: %w", name, err)
		}
		t.note(&parsed.Reads)
		t.headers = append(t.headers, headerTemplate{name, parsed})
	}
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		t.fixed = http1.AppendField(t.fixed, name, defaults[name])
	}
	t.fixed = append(t.fixed, configured...)
	return nil
}

func (t *requestTemplate) note(r *render.Reads) {
	for _, name := range []string{"id", "to", "payload", "messages", "payloads"} {
		if r.Uses(name) {
			t.reads[name] = true
		}
	}
	// One message's payload must not stand for the others', which would then count as delivered.
	t.single = t.single || slices.Contains(r.Fields(), "payload")
}

// addressed reports whether a request names a recipient or a record, so that an answer may be about that alone.
func (t *requestTemplate) addressed() bool { return isTemplate(t.url.target) || t.reads["to"] }

// fit renders r into req, as [body.Fit] describes.
func (t *requestTemplate) fit(req *requestBuffer, spec *connector.Spec, r *connector.Request) (connector.Outcome, bool) {
	return body.Fit(spec, r, func(messages []connector.Message) (int, error) {
		err := t.render(req, r, messages, body.IsBundle(spec, messages))
		return len(req.Body), err
	})
}

// render fills req, all but the headers that depend on the time or on a token.
func (t *requestTemplate) render(req *requestBuffer, r *connector.Request, messages []connector.Message, bundles bool) (err error) {
	if t.single && len(messages) > 1 {
		return body.TooLargeError("the request has room for one message")
	}
	var data render.Data
	if len(t.reads) > 0 {
		data = t.data(req, r, messages, bundles && !t.single)
	}
	req.Method, req.Fields, req.Body = t.method, append(req.Fields[:0], t.fixed...), req.Body[:0]
	if req.Target, err = t.url.render(data); err != nil {
		return fmt.Errorf("url: %w", err)
	}
	for _, h := range t.headers {
		if req.Fields, err = h.value.Append(append(append(req.Fields, h.name...), ": "...), data); err != nil {
			return fmt.Errorf("headers.%s: %w", h.name, err)
		}
		req.Fields = append(req.Fields, "\r\n"...)
	}
	switch {
	case t.body != nil:
		req.Body, err = t.body.Append(req.Body, data)
	case t.defaultBody != nil:
		req.Body, err = t.defaultBody(req.Body, r.To, messages)
	}
	return err
}

// data returns what the templates read. A bundle's id is its webhook id, however many members it has.
func (t *requestTemplate) data(req *requestBuffer, r *connector.Request, messages []connector.Message, bundle bool) render.Data {
	fields := make([]render.Field, 0, 5)
	if bundle {
		fields = append(fields, render.String("id", r.WebhookID))
	} else {
		fields = append(fields, render.String("id", messages[0].ID), render.Raw("payload", messages[0].Payload))
	}
	if r.To != "" {
		fields = append(fields, render.String("to", r.To))
	}
	req.scratch = req.scratch[:0]
	if t.reads["messages"] {
		req.scratch = body.AppendMessages(req.scratch, messages)
		fields = append(fields, render.Raw("messages", req.scratch))
	}
	if start := len(req.scratch); t.reads["payloads"] {
		req.scratch = body.AppendPayloads(req.scratch, messages)
		fields = append(fields, render.Raw("payloads", req.scratch[start:]))
	}
	return render.Fields(fields...)
}
