package topics

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
)

// compileWhen takes the setting of a route that has been checked, so it compiles.
func compileWhen(src string) *render.Template {
	if src == "" {
		return nil
	}
	t, _ := render.Condition(src)
	return t
}

// Wants reports whether the subscriber's `when`, if it has one, prints true for the event.
func (s *Subscriber) Wants(m *wire.Message) (bool, error) {
	if s.when == nil {
		return true, nil
	}
	fields := append(make([]render.Field, 0, 6),
		render.String("topic", m.Topic), render.String("tenant", m.Tenant), render.String("id", m.ID), render.String("to", m.To))
	if s.when.Uses("headers") {
		// It must not learn of the headers that it would not be sent.
		forwarded := slices.DeleteFunc(slices.Clone(m.Headers), func(h wire.Header) bool { return !s.Forwards(h) })
		fields = append(fields, render.Headers("headers", forwarded.AppendJSON(nil)))
	}
	if s.when.Uses("payload") {
		payload, err := PayloadField(m)
		if err != nil {
			return false, err
		}
		fields = append(fields, payload)
	}
	printed, err := s.when.Render(render.Fields(fields...))
	return strings.TrimSpace(printed) == "true", err
}

// Forwards reports whether the subscriber's copies have the header.
func (s *Subscriber) Forwards(h wire.Header) bool {
	_, ok := s.Route.Forwards(h.Name)
	return ok
}

// PayloadField is .payload for a template over a message that is being accepted. Bytes that are not text are an error.
func PayloadField(m *wire.Message) (render.Field, error) {
	if m.IsJSON() {
		return render.Raw("payload", m.Payload), nil
	}
	text, err := render.PayloadText(m.ContentType, m.Payload)
	return render.String("payload", text), err
}
