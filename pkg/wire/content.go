package wire

import (
	"errors"
	"fmt"
	"mime"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
)

// Content types that Sluice gives a payload which came without one.
const (
	JSONType  = "application/json"
	BytesType = "application/octet-stream"
)

// IsJSONType reports whether a content type is application/json, or one built on it such as application/cloudevents+json.
func IsJSONType(contentType string) bool {
	mediaType, _, _ := strings.Cut(contentType, ";")
	mediaType = strings.TrimSpace(mediaType)
	return strings.EqualFold(mediaType, JSONType) || hasSuffixFold(mediaType, "+json")
}

// IsJSON reports whether a payload with this content type is JSON. One with no content type always is.
func IsJSON(contentType string, payload []byte) bool {
	return contentType == "" || len(payload) > 0 && IsJSONType(contentType)
}

// CheckContentType returns nil if s is a media type that is safe in a header. Its parameters are the receiver's to judge.
func CheckContentType(s string) error {
	mediaType, _, _ := strings.Cut(s, ";")
	kind, subtype, _ := strings.Cut(strings.TrimRight(mediaType, " \t"), "/")
	switch {
	case len(s) > MaxText:
		return fmt.Errorf("is longer than %d characters", MaxText)
	case !ValidHeaderName(kind) || !ValidHeaderName(subtype) || !validHeaderValue(s):
		return errors.New("must be a media type, such as application/protobuf or text/plain; charset=utf-8")
	}
	return nil
}

// PayloadText returns a payload of a text/* type as UTF-8. For any other type, the error says that it is not text.
func PayloadText(contentType string, payload []byte) (string, error) {
	if !hasPrefixFold(contentType, "text/") {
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

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func hasSuffixFold(s, suffix string) bool {
	return len(s) >= len(suffix) && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}
