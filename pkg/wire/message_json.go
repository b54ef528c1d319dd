package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"time"

	"github.com/tidwall/gjson"
)

// AppendJSON appends the message as the API takes it. Unlike encoding/json it leaves the payload's bytes alone, and
// does not look at them: [Message.CheckPayload] does that.
func (m *Message) AppendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	dst = appendText(dst, `"route":`, m.Route)
	dst = appendText(dst, `"topic":`, m.Topic)
	dst = appendText(dst, `"tenant":`, m.Tenant)
	dst = appendText(dst, `"to":`, m.To)
	dst = appendText(dst, `"id":`, m.ID)
	dst = appendText(dst, `"tag":`, m.Tag)
	dst = appendNumber(dst, `"priority":`, int64(m.Priority))
	dst = appendNumber(dst, `"cost":`, m.Cost)
	dst = appendTime(dst, `"send_at":`, m.SendAt)
	dst = appendTime(dst, `"expires_at":`, m.ExpiresAt)
	dst = appendText(dst, `"content_type":`, m.ContentType)
	if len(m.Headers) > 0 {
		dst = append(m.Headers.AppendJSON(append(dst, `"headers":`...)), ',')
	}
	switch {
	case m.ContentType == "" && len(m.Payload) == 0:
		return append(dst, `"payload":null}`...)
	// JSON with a content type leaves byte for byte, so space around it and line breaks in it must survive a line of JSON.
	case m.ContentType == "", m.IsJSON() && !bytes.ContainsAny(m.Payload, "\r\n") && len(bytes.TrimSpace(m.Payload)) == len(m.Payload):
		return append(append(append(dst, `"payload":`...), m.Payload...), '}')
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `"payload_base64":"`...), m.Payload), `"}`...)
}

// appendText, like the next two, appends a member of an object and a comma, unless the value is empty.
func appendText(dst []byte, key, value string) []byte {
	if value == "" {
		return dst
	}
	return append(gjson.AppendJSONString(append(dst, key...), value), ',')
}

func appendNumber(dst []byte, key string, n int64) []byte {
	if n == 0 {
		return dst
	}
	return append(strconv.AppendInt(append(dst, key...), n, 10), ',')
}

func appendTime(dst []byte, key string, t time.Time) []byte {
	if t.IsZero() {
		return dst
	}
	return appendText(dst, key, t.UTC().Format(time.RFC3339Nano))
}

// MarshalJSON implements [json.Marshaler].
func (m Message) MarshalJSON() ([]byte, error) { return m.AppendJSON(nil), nil }

// UnmarshalJSON implements [json.Unmarshaler]. Unlike [ParseMessage], it validates nothing.
func (m *Message) UnmarshalJSON(data []byte) error {
	type fields Message // without the methods, so that encoding/json reads the tags
	in := struct {
		*fields
		PayloadBase64 []byte `json:"payload_base64"`
	}{fields: (*fields)(m)}
	err := json.Unmarshal(data, &in)
	if in.PayloadBase64 != nil {
		m.Payload = in.PayloadBase64
	}
	return err
}
