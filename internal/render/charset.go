package render

import (
	"errors"
	"fmt"
	"mime"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
)

// PayloadText returns a payload of a text/* type as UTF-8. For any other type, the error says that it is not text.
func PayloadText(contentType string, payload []byte) (string, error) {
	if kind, _, _ := strings.Cut(contentType, "/"); !strings.EqualFold(kind, "text") {
		return "", fmt.Errorf("the payload is %d bytes of %s, and only JSON or text/* can be read", len(payload), contentType)
	}
	_, params, _ := mime.ParseMediaType(contentType) // parameters that cannot be read name no charset
	if charset := strings.ToLower(params["charset"]); charset != "" && charset != "utf-8" && charset != "us-ascii" {
		encoding, err := htmlindex.Get(charset)
		if err == nil {
			payload, err = encoding.NewDecoder().Bytes(payload)
		}
		if err != nil {
			return "", fmt.Errorf("the payload's charset %q cannot be read", charset)
		}
	}
	if !utf8.Valid(payload) {
		return "", errors.New("the payload is not valid UTF-8, and its content type names no other charset")
	}
	return strings.TrimPrefix(string(payload), "\uFEFF"), nil
}
