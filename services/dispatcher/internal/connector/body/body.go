// Package body makes what a request carries from its messages, and finds how many of them fit. It does no I/O.
package body

import (
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// IsBundle reports whether the messages go as a bundle. Several do even if the route no longer bundles:
// they may have arrived before it was edited, and are repeated as they were.
func IsBundle(s *connector.Spec, messages []connector.Message) bool {
	return s.Route.Bundle != nil || len(messages) > 1
}

// AppendDefault appends the body that needs no template: the payload, or for a bundle the envelope.
func AppendDefault(dst []byte, s *connector.Spec, to string, messages []connector.Message) []byte {
	if !IsBundle(s, messages) {
		return append(dst, messages[0].Payload...)
	}
	return AppendEnvelope(dst, s, to, messages)
}

// AppendEnvelope appends an object with the route and the recipient, and then a bundle's messages, or one
// message's id and payload.
func AppendEnvelope(dst []byte, s *connector.Spec, to string, messages []connector.Message) []byte {
	dst = gjson.AppendJSONString(append(dst, `{"route":`...), s.RouteName)
	dst = gjson.AppendJSONString(append(dst, `,"to":`...), to)
	if !IsBundle(s, messages) {
		return append(appendFields(append(dst, ','), messages[0]), '}')
	}
	return append(AppendMessages(append(dst, `,"messages":`...), messages), '}')
}

// AppendMessages appends a JSON array with the id and payload of each message.
func AppendMessages(dst []byte, messages []connector.Message) []byte {
	return appendArray(dst, messages, func(dst []byte, m connector.Message) []byte {
		return append(appendFields(append(dst, '{'), m), '}')
	})
}

// AppendPayloads appends a JSON array of the payloads.
func AppendPayloads(dst []byte, messages []connector.Message) []byte {
	return appendArray(dst, messages, func(dst []byte, m connector.Message) []byte { return append(dst, m.Payload...) })
}

func appendArray(dst []byte, messages []connector.Message, item func([]byte, connector.Message) []byte) []byte {
	dst = append(dst, '[')
	for i, m := range messages {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = item(dst, m)
	}
	return append(dst, ']')
}

func appendFields(dst []byte, m connector.Message) []byte {
	dst = gjson.AppendJSONString(append(dst, `"id":`...), m.ID)
	return append(append(dst, `,"payload":`...), m.Payload...)
}

// ErrNoText is the error of a payload that has nothing for a person to read.
var ErrNoText = errors.New("missing field .payload.text: the payload must be a string, or have a text that is not empty")

// IsBlank reports whether s is empty or only white space.
func IsBlank(s string) bool { return strings.TrimSpace(s) == "" }
