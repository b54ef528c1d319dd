package connector

import (
	"errors"
	"strings"

	"github.com/tidwall/gjson"
)

// appendPlain appends the body that needs no template: the payload, or on a route that bundles the envelope.
func (b *base) appendPlain(body []byte, to string, messages []Message) []byte {
	if !b.isBundle(messages) {
		return append(body, messages[0].Payload...)
	}
	body = append(b.appendOpening(body, to), `"messages":`...)
	return append(appendList(body, messages, appendMessage), '}')
}

// appendList appends a JSON array with an item for each message.
func appendList(body []byte, messages []Message, item func([]byte, Message) []byte) []byte {
	body = append(body, '[')
	for i, m := range messages {
		if i > 0 {
			body = append(body, ',')
		}
		body = item(body, m)
	}
	return append(body, ']')
}

func appendMessage(body []byte, m Message) []byte { return appendMember(append(body, '{'), m) }
func appendPayload(body []byte, m Message) []byte { return append(body, m.Payload...) }

// appendOpening appends `{"route":...,"to":...,`.
func (b *base) appendOpening(body []byte, to string) []byte {
	body = appendString(append(body, `{"route":`...), b.routeName)
	body = appendString(append(body, `,"to":`...), to)
	return append(body, ',')
}

// appendMember appends `"id":...,"payload":...}`.
func appendMember(body []byte, m Message) []byte {
	body = appendString(append(body, `"id":`...), m.ID)
	return append(append(append(body, `,"payload":`...), m.Payload...), '}')
}

func appendString(body []byte, s string) []byte { return gjson.AppendJSONString(body, s) }

// prose is what a payload has to say to a person. It shares no memory with the payload.
type prose struct{ subject, text, html string }

var errNoText = errors.New("missing field .payload.text: the payload must be a string, or have a text that is not empty")

func readProse(payload []byte) prose {
	value := gjson.ParseBytes(payload)
	if value.Type == gjson.String {
		return prose{text: value.Str}
	}
	return prose{subject: value.Get("subject").String(), text: value.Get("text").String(), html: value.Get("html").String()}
}

func isBlank(s string) bool { return strings.TrimSpace(s) == "" }
