package wire

import (
	"errors"
	"fmt"
	"strings"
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

func hasSuffixFold(s, suffix string) bool {
	return len(s) >= len(suffix) && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}
