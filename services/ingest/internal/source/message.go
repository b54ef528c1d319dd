package source

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/intake"
	"github.com/sluice/sluice/services/ingest/internal/topics"
)

// message never fails: there is no sender to answer, so what is wrong becomes a dead letter.
func (r *reader) message(d delivery, route *config.Route) wire.Message {
	var m wire.Message
	err := intake.Publish{Route: r.name, Header: d.msg.Header, Data: d.msg.Data}.Parse(&m, route)
	if intake.LostHeaders(d.msg) {
		err = intake.ErrLostHeaders
	}
	// A dead letter too needs its recipient and id, for when it is replayed.
	if err = cmp.Or(err, r.templates.fill(&m, d.msg, err == nil)); err != nil {
		m = deadLetter(m, d, err)
	}
	if m.ID == "" {
		// The time tells apart the messages of a stream that was deleted and made again.
		m.ID = fmt.Sprintf("%s-%d-%x", wire.Clip(d.meta.Stream, 64), d.meta.Sequence.Stream, d.meta.Timestamp.UnixNano())
	}
	return m
}

// deadLetter keeps every byte of a message that is wrong, and the fields that are valid. Of one that is
// too large, it keeps where to find it.
func deadLetter(m wire.Message, d delivery, fault error) wire.Message {
	valid := func(text string) string {
		if wire.CheckText("", text) != nil {
			return ""
		}
		return text
	}
	dead := wire.Message{
		Route: m.Route, To: valid(m.To), ID: valid(m.ID), Tag: valid(m.Tag), Payload: m.Payload, ContentType: m.ContentType,
		Fault: fmt.Sprintf("message %d of the stream %s: %v", d.meta.Sequence.Stream, d.meta.Stream, fault),
	}
	switch {
	case d.tooLarge():
		dead.ContentType = ""
		dead.Payload, _ = json.Marshal(struct { // strings and numbers always encode
			Stream   string `json:"stream"`
			Sequence uint64 `json:"sequence"`
			Bytes    int    `json:"bytes"`
		}{d.meta.Stream, d.meta.Sequence.Stream, len(d.msg.Data)})
	case dead.Validate() != nil || dead.CheckPayload() != nil:
		dead.Payload, dead.ContentType = d.msg.Data, wire.BytesType
	}
	if m.Headers.Check() == nil && m.Headers.CheckSize() == nil {
		dead.Headers = m.Headers
	}
	return dead
}

// fieldTemplates fills a message's recipient and id from a source's templates. The zero value has none.
type fieldTemplates struct{ to, id *render.Template }

// newFieldTemplates takes a source that has been checked, so its templates compile.
func newFieldTemplates(s config.Source) (n fieldTemplates) {
	if s.To != "" {
		n.to, _ = render.Text(s.To)
	}
	if s.ID != "" {
		n.id, _ = render.Text(s.ID)
	}
	return n
}

// fill sets what the templates print, unless that is empty. valid says that m's payload is what its content type says.
func (n fieldTemplates) fill(m *wire.Message, msg *nats.Msg, valid bool) error {
	fill := func(setting string, t *render.Template, field *string) error {
		if t == nil {
			return nil
		}
		data, err := templateData(t, m, msg, valid)
		var text string
		if err == nil {
			text, err = t.Render(data)
		}
		if err = cmp.Or(err, wire.CheckText("", text)); err != nil {
			return fmt.Errorf("%s: %w", setting, err)
		}
		*field = cmp.Or(text, *field)
		return nil
	}
	return cmp.Or(fill("source.to", n.to, &m.To), fill("source.id", n.id, &m.ID))
}

// templateData makes only what t reads. Its .headers are all of the message's, forwarded or not.
func templateData(t *render.Template, m *wire.Message, msg *nats.Msg, valid bool) (render.Data, error) {
	fields := append(make([]render.Field, 0, 4), render.String("subject", msg.Subject))
	if t.Uses("tokens") {
		tokens := []byte{'['}
		for token := range strings.SplitSeq(msg.Subject, ".") {
			tokens = append(gjson.AppendJSONString(tokens, token), ',')
		}
		tokens[len(tokens)-1] = ']'
		fields = append(fields, render.Raw("tokens", tokens))
	}
	if t.Uses("headers") {
		object := []byte{'{'}
		for i, name := range slices.Sorted(maps.Keys(msg.Header)) {
			if i > 0 {
				object = append(object, ',')
			}
			object = gjson.AppendJSONString(append(gjson.AppendJSONString(object, name), ':'), strings.Join(msg.Header[name], ", "))
		}
		fields = append(fields, render.Headers("headers", append(object, '}')))
	}
	if t.Uses("payload") && valid {
		payload, err := topics.PayloadField(m)
		if err != nil {
			return render.Data{}, err
		}
		fields = append(fields, payload)
	}
	return render.Fields(fields...), nil
}
