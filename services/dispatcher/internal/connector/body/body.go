// Package body makes what a request carries from its messages, and finds how many of them fit. It does no I/O.
package body

import (
	"errors"
	"slices"
	"strings"

	"github.com/segmentio/asm/base64"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// IsBundle reports whether the messages go as a bundle. Several do even if the route no longer bundles:
// they may have arrived before it was edited, and are repeated as they were.
func IsBundle(s *connector.Spec, messages []connector.Message) bool {
	return s.Route.Bundle != nil || len(messages) > 1
}

// Topic returns the topic that all the messages have, or "".
func Topic(messages []connector.Message) string {
	topic := messages[0].Topic
	if topic == "" || slices.ContainsFunc(messages, func(m connector.Message) bool { return m.Topic != topic }) {
		return ""
	}
	return topic
}

// AppendDefault appends the body that needs no template: the payload, or for a bundle the envelope.
func AppendDefault(dst []byte, s *connector.Spec, to string, messages []connector.Message) []byte {
	if !IsBundle(s, messages) {
		return append(dst, messages[0].Payload...)
	}
	return AppendEnvelope(dst, s, to, messages)
}

// AppendEnvelope appends an object with the route and the recipient, and then a bundle's messages, or one
// message's own fields.
func AppendEnvelope(dst []byte, s *connector.Spec, to string, messages []connector.Message) []byte {
	dst = gjson.AppendJSONString(append(dst, `{"route":`...), s.RouteName)
	dst = gjson.AppendJSONString(append(dst, `,"to":`...), to)
	if !IsBundle(s, messages) {
		return append(appendFields(append(dst, ','), &messages[0]), '}')
	}
	return append(appendMessages(append(dst, `,"messages":`...), messages), '}')
}

func appendMessages(dst []byte, messages []connector.Message) []byte {
	return appendArray(dst, messages, func(dst []byte, m *connector.Message) []byte {
		return append(appendFields(append(dst, '{'), m), '}')
	})
}

func appendPayloads(dst []byte, messages []connector.Message) []byte {
	return appendArray(dst, messages, func(dst []byte, m *connector.Message) []byte { return append(dst, m.Payload...) })
}

func appendArray(dst []byte, messages []connector.Message, item func([]byte, *connector.Message) []byte) []byte {
	dst = append(dst, '[')
	for i := range messages {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = item(dst, &messages[i])
	}
	return append(dst, ']')
}

func appendFields(dst []byte, m *connector.Message) []byte {
	dst = gjson.AppendJSONString(append(dst, `"id":`...), m.ID)
	if m.Topic != "" {
		dst = gjson.AppendJSONString(append(dst, `,"topic":`...), m.Topic)
	}
	if m.IsJSON() {
		dst = append(append(dst, `,"payload":`...), m.Payload...)
	} else {
		dst = append(appendBase64(append(dst, `,"payload_base64":"`...), m.Payload), '"')
	}
	if m.ContentType != "" {
		dst = gjson.AppendJSONString(append(dst, `,"content_type":`...), m.ContentType)
	}
	if len(m.Headers) > 0 {
		dst = m.Headers.AppendJSON(append(dst, `,"headers":`...))
	}
	return dst
}

func appendBase64(dst, data []byte) []byte {
	size := base64.StdEncoding.EncodedLen(len(data))
	dst = slices.Grow(dst, size)
	base64.StdEncoding.Encode(dst[len(dst):len(dst)+size], data)
	return dst[:len(dst)+size]
}

// AsJSON returns the messages as templates, Slack and mail read them, with each payload of text/* as a JSON string.
// Other bytes are an error.
func AsJSON(messages []connector.Message) ([]connector.Message, error) {
	if !slices.ContainsFunc(messages, func(m connector.Message) bool { return !m.IsJSON() }) {
		return messages, nil
	}
	messages = slices.Clone(messages)
	for i := range messages {
		if m := &messages[i]; !m.IsJSON() {
			text, err := render.PayloadText(m.ContentType, m.Payload)
			if err != nil {
				return nil, err
			}
			m.Payload, m.ContentType = gjson.AppendJSONString(nil, text), ""
		}
	}
	return messages, nil
}

// ErrNoText is the error of a payload that has nothing for a person to read.
var ErrNoText = errors.New("missing field .payload.text: the payload must be a string, or have a text that is not empty")

// IsBlank reports whether s is empty or only white space.
func IsBlank(s string) bool { return strings.TrimSpace(s) == "" }
