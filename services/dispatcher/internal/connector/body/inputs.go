package body

import (
	"slices"

	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// Inputs gathers what a connector's templates read, so that only that is made for a request. The zero value reads nothing.
type Inputs struct {
	// To and Lists say that some template reads .to, and .messages or .payloads.
	To, Lists bool
	// Single says that some template names a field of one message. That must not stand for the others of
	// a bundle, which would then count as delivered.
	Single bool

	some, payload, headers, messages, payloads bool
}

// ErrSingle is the error for several messages in a request that can tell of only one.
const ErrSingle = TooLargeError("the request has room for one message")

// Note adds what one template reads.
func (in *Inputs) Note(r *render.Reads) {
	for name, read := range map[string]*bool{"id": &in.some, "to": &in.To, "topic": &in.some, "payload": &in.payload, "headers": &in.headers, "messages": &in.messages, "payloads": &in.payloads} {
		if r.Uses(name) {
			*read, in.some = true, true
		}
	}
	in.Lists = in.messages || in.payloads
	in.Single = in.Single || slices.ContainsFunc(r.Fields(), func(name string) bool { return name == "payload" || name == "headers" || name == "topic" })
}

// Data returns what the templates read, which lies in the messages and in scratch. If the request goes as
// a bundle, its id is the webhook id, however many members it has.
func (in *Inputs) Data(scratch *[]byte, r *connector.Request, messages []connector.Message, bundle bool) (_ render.Data, err error) {
	if !in.some {
		return render.Data{}, nil
	}
	if in.payload || in.Lists {
		messages, err = AsJSON(messages)
		if err != nil {
			return render.Data{}, err
		}
	}
	*scratch = (*scratch)[:0]
	keep := func(extended []byte) (added []byte) {
		added, *scratch = extended[len(*scratch):], extended
		return added
	}
	fields, id := make([]render.Field, 0, 7), r.WebhookID
	if !bundle {
		id = messages[0].ID
	}
	fields = append(fields, render.String("id", id))
	if !bundle && in.payload {
		fields = append(fields, render.Raw("payload", messages[0].Payload))
	}
	if !bundle && messages[0].Topic != "" {
		fields = append(fields, render.String("topic", messages[0].Topic))
	}
	if r.To != "" {
		fields = append(fields, render.String("to", r.To))
	}
	// A template that takes its data whole sees no .headers where there are none.
	if !bundle && in.headers && (in.Single || len(messages[0].Headers) > 0) {
		fields = append(fields, render.Headers("headers", keep(messages[0].Headers.AppendJSON(*scratch))))
	}
	if in.messages {
		fields = append(fields, render.Raw("messages", keep(appendMessages(*scratch, messages))))
	}
	if in.payloads {
		fields = append(fields, render.Raw("payloads", keep(appendPayloads(*scratch, messages))))
	}
	return render.Fields(fields...), nil
}
