package httpout

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/credentials"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/httpout/http1"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/transport"
)

// requestTemplate is what an http connector's requests look like: its config, compiled.
type requestTemplate struct {
	method      methodTemplate
	url         urlTemplate
	fixed       []byte // the header lines that never change
	headers     []headerTemplate
	body        *render.Body // nil unless there is a json or form
	defaultBody BodyFunc     // serves otherwise, but for a GET
	// own has, in canonical form, the names of the headers that the connector sets, and no message's may join.
	own      map[string]bool
	forwards bool
	inputs   body.Inputs
}

type headerTemplate struct {
	name  string
	value *render.Template
}

// compile builds the template from the config and the values of its secrets. No error quotes one.
func compile(service Service, values credentials.Values) (t *requestTemplate, err error) {
	h := service.Config
	t = &requestTemplate{forwards: service.Forwards, own: map[string]bool{}}
	t.method, err = parseMethod(h.EffectiveMethod())
	if err != nil {
		return nil, fmt.Errorf("method: %w", err)
	}
	t.inputs.Note(&t.method.template.Reads)
	t.url, err = parseURL(values[h.URL])
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	t.inputs.Note(&t.url.template.Reads)
	defaults := map[string]string{"Host": t.url.origin.Host, "User-Agent": "Sluice"}
	switch {
	case h.JSON != nil:
		defaults["Content-Type"] = wire.JSONType
		t.body, err = render.JSON(h.JSON)
	case h.Form != nil:
		defaults["Content-Type"] = "application/x-www-form-urlencoded"
		var fields []render.FormField
		for _, name := range slices.Sorted(maps.Keys(h.Form)) {
			fields = append(fields, render.FormField{Name: name, Value: values[h.Form[name]], Literal: !h.Form[name].IsPlain()})
		}
		t.body, err = render.Form(fields)
	default:
		t.defaultBody = service.Body
	}
	if err != nil {
		return nil, fmt.Errorf("body: %w", err)
	}
	if t.body != nil {
		t.inputs.Note(&t.body.Reads)
	}
	if user, password, ok := basicCredentials(h, t.url, values); ok {
		defaults["Authorization"] = transport.BasicAuth(user, password)
	}
	if err := t.compileHeaders(h.Headers, values, defaults); err != nil {
		return nil, err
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
		t.own[http.CanonicalHeaderKey(name)] = true
		value := values[headers[name]]
		if !headers[name].IsPlain() || !config.IsTemplate(value) {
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
		t.inputs.Note(&parsed.Reads)
		t.headers = append(t.headers, headerTemplate{name, parsed})
	}
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		t.fixed, t.own[name] = http1.AppendField(t.fixed, name, defaults[name]), true
	}
	t.fixed = append(t.fixed, configured...)
	return nil
}

// addressed reports whether a request names a recipient or a record, so that an answer may be about that alone.
func (t *requestTemplate) addressed() bool { return config.IsTemplate(t.url.target) || t.inputs.To }
