package natsout

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/display"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/connector/body"
)

// composer makes a connector's NATS messages.
type composer struct {
	spec     *connector.Spec
	template *render.Template // of the subject; nil if that is fixed
	inputs   body.Inputs
}

func newComposer(s *connector.Spec) (c composer, err error) {
	c.spec = s
	if !config.IsTemplate(s.Config.NATS.Subject) {
		return c, nil
	}
	c.template, err = render.Subject(s.Config.NATS.Subject)
	if err != nil {
		return c, fmt.Errorf("subject: %w", err)
	}
	c.inputs.Note(&c.template.Reads)
	return c, nil
}

// compose returns the request for these messages. It shares no memory with them.
func (c *composer) compose(r *connector.Request, messages []connector.Message) (*nats.Msg, error) {
	bundle := body.IsBundle(c.spec, messages)
	subject, err := c.subject(r, messages, bundle)
	if err != nil {
		return nil, err
	}
	msg := nats.NewMsg(subject)
	msg.Data = body.AppendDefault(nil, c.spec, r.To, messages)
	set := func(name, value string) {
		if value != "" {
			msg.Header.Set(name, strings.Clone(display.OneLine(value)))
		}
	}
	set(nats.MsgIdHdr, r.WebhookID)
	set(wire.HeaderTo, r.To)
	set(wire.HeaderTopic, body.Topic(messages))
	if bundle {
		return msg, nil
	}
	m := &messages[0]
	set(wire.HeaderID, m.ID)
	set(wire.HeaderTag, m.Tag)
	set(wire.HeaderPriority, strconv.Itoa(cmp.Or(m.Priority, wire.PriorityDefault)))
	set("Content-Type", m.ContentType)
	for _, h := range m.Headers {
		msg.Header.Add(strings.Clone(h.Name), strings.Clone(h.Value))
	}
	return msg, nil
}

func (c *composer) subject(r *connector.Request, messages []connector.Message, bundle bool) (string, error) {
	if c.template == nil {
		return c.spec.Config.NATS.Subject, nil
	}
	if c.inputs.Single && len(messages) > 1 {
		return "", body.ErrSingle
	}
	data, err := c.inputs.Data(new([]byte), r, messages, bundle && !c.inputs.Single)
	if err != nil {
		return "", err
	}
	subject, err := c.template.Render(data)
	if err != nil {
		return "", fmt.Errorf("subject: %w", err)
	}
	if err := config.CheckSubject(c.spec.Namespace, subject); err != nil {
		return "", fmt.Errorf("the subject would be %.200q: %w", subject, err)
	}
	return subject, nil
}
