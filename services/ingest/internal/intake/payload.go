package intake

import (
	"bytes"
	"encoding/json"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/pkg/wire"
)

// setPayload takes data as m's content type says. With none, JSON is JSON, printable text becomes a JSON string,
// and anything else is kept as bytes. An error is a [*wire.FieldError].
func setPayload(m *wire.Message, data []byte) error {
	m.Payload = data
	if !m.IsJSON() {
		return nil
	}
	m.Payload = TrimBOM(data)
	switch {
	case len(m.Payload) > wire.MaxPayload, m.ContentType == "" && len(m.Payload) == 0:
		return nil // validation refuses it
	case m.ContentType != "":
		return m.CheckPayload()
	}
	switch err := m.CheckPayload(); {
	case err == nil:
	case !printable(m.Payload):
		m.Payload, m.ContentType = data, wire.BytesType
	case wire.TooDeep(m.Payload):
		return err
	default:
		m.Payload = Quote(string(m.Payload))
	}
	return nil
}

// printable reports whether data is UTF-8 with no control characters but tabs and line ends. Short protobuf
// messages are often valid UTF-8, but their tags and lengths are mostly control characters.
func printable(data []byte) bool {
	return utf8.Valid(data) && !bytes.ContainsFunc(data, func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' && r != '\r' })
}

// Quote returns text as a JSON string, escaping no more than JSON needs.
func Quote(text string) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}
