package httpout

import (
	"fmt"
	"net/http"

	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/httpout/http1"
)

// fit renders r into req, as [body.Fit] describes.
func (t *requestTemplate) fit(req *requestBuffer, spec *connector.Spec, r *connector.Request) (connector.Outcome, bool) {
	return body.Fit(spec, r, func(messages []connector.Message) (int, error) {
		err := t.render(req, r, messages, body.IsBundle(spec, messages))
		return len(req.Body), err
	})
}

// single reports whether a request with that method can tell of only one message.
func (t *requestTemplate) single(method string) bool {
	return t.inputs.Single || t.body == nil && method == http.MethodGet && !t.inputs.Lists
}

// render fills req, all but the headers that depend on the time or on a token.
func (t *requestTemplate) render(req *requestBuffer, r *connector.Request, messages []connector.Message, bundles bool) error {
	if t.inputs.Single && len(messages) > 1 {
		return body.ErrSingle
	}
	data, err := t.inputs.Data(&req.scratch, r, messages, bundles && !t.single(t.method.fixed))
	if err != nil {
		return err
	}
	req.Method, err = t.method.render(data)
	if err != nil {
		return fmt.Errorf("method: %w", err)
	}
	single := t.single(req.Method)
	if single && len(messages) > 1 {
		return body.ErrSingle
	}
	req.Fields, req.Body = append(req.Fields[:0], t.fixed...), req.Body[:0]
	req.Target, err = t.url.render(data)
	if err != nil {
		return fmt.Errorf("url: %w", err)
	}
	for _, h := range t.headers {
		req.Fields, err = h.value.Append(append(append(req.Fields, h.name...), ": "...), data)
		if err != nil {
			return fmt.Errorf("headers.%s: %w", h.name, err)
		}
		req.Fields = append(req.Fields, "\r\n"...)
	}
	hasDefaultBody := t.body == nil && req.Method != http.MethodGet
	// In an envelope each entry has its own content type and headers.
	forwards := t.forwards && (!bundles || single && !hasDefaultBody)
	if forwards {
		t.appendForwarded(req, messages[0].Headers)
	}
	if topic := body.Topic(messages); topic != "" && t.forwards && !t.own[wire.HeaderTopic] {
		req.Fields = http1.AppendField(req.Fields, wire.HeaderTopic, topic)
	}
	switch {
	case t.body != nil:
		req.Body, err = t.body.Append(req.Body, data)
	case hasDefaultBody:
		contentType := wire.JSONType
		if forwards && messages[0].ContentType != "" {
			contentType = messages[0].ContentType
		}
		if !t.own["Content-Type"] {
			req.Fields = http1.AppendField(req.Fields, "Content-Type", contentType)
		}
		req.Body, err = t.defaultBody(req.Body, r.To, messages)
	}
	return err
}

func (t *requestTemplate) appendForwarded(req *requestBuffer, headers wire.Headers) {
	for _, h := range headers {
		if !t.own[http.CanonicalHeaderKey(h.Name)] {
			req.Fields = http1.AppendField(req.Fields, h.Name, h.Value)
		}
	}
}
