package wire

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"
)

// Limits on the headers that are kept with a message.
const (
	MaxHeaders     = 32
	MaxHeaderBytes = 8 << 10 // of names and values together
)

// The headers that hold a message's fields, where the body is its payload.
const (
	HeaderID        = "Sluice-Id"
	HeaderTopic     = "Sluice-Topic"
	HeaderTenant    = "Sluice-Tenant"
	HeaderTo        = "Sluice-To"
	HeaderTag       = "Sluice-Tag"
	HeaderPriority  = "Sluice-Priority"
	HeaderCost      = "Sluice-Cost"
	HeaderSendAt    = "Sluice-Send-At"
	HeaderExpiresAt = "Sluice-Expires-At"
)

// The headers of W3C Trace Context.
const (
	HeaderTraceParent = "traceparent"
	HeaderTraceState  = "tracestate"
)

// Header is one header of a message.
type Header struct{ Name, Value string }

// Headers are a message's headers, in which a name may repeat. In JSON they are an object, and the values of
// a repeated name are joined by commas.
type Headers []Header

// Has reports whether there is a header of that name, in any case.
func (hs Headers) Has(name string) bool {
	return slices.ContainsFunc(hs, func(h Header) bool { return strings.EqualFold(h.Name, name) })
}

// AppendJSON appends the headers as an object.
func (hs Headers) AppendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	for i, h := range hs {
		if hs[:i].Has(h.Name) {
			continue
		}
		for _, later := range hs[i+1:] {
			if strings.EqualFold(later.Name, h.Name) {
				h.Value += ", " + later.Value
			}
		}
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = gjson.AppendJSONString(append(gjson.AppendJSONString(dst, h.Name), ':'), h.Value)
	}
	return append(dst, '}')
}

// MarshalJSON implements [encoding/json.Marshaler].
func (hs Headers) MarshalJSON() ([]byte, error) { return hs.AppendJSON(nil), nil }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (hs *Headers) UnmarshalJSON(data []byte) (err error) {
	*hs, err = headersField(gjson.ParseBytes(data))
	return err
}

// maxGivenHeaders bounds the object that a sender gives, of which a route may keep only some.
const maxGivenHeaders = 8 * MaxHeaders

func headersField(v gjson.Result) (hs Headers, err error) {
	if v.Type == gjson.Null {
		return nil, nil
	}
	if !v.IsObject() {
		return nil, errors.New("must be an object of names and values")
	}
	v.ForEach(func(name, member gjson.Result) bool {
		var value string
		switch value, err = textField(member); {
		case err != nil:
			err = fmt.Errorf("%s %w", Clip(name.Str, 64), err)
		case len(hs) == maxGivenHeaders:
			err = fmt.Errorf("has more than %d members", maxGivenHeaders)
		case member.Type != gjson.Null:
			hs = append(hs, Header{name.Str, value})
		}
		return err == nil
	})
	return hs, err
}

// Check returns nil if each header can be sent as it is. An error is a [*FieldError].
func (hs Headers) Check() error {
	for _, h := range hs {
		if !ValidHeaderName(h.Name) {
			return &FieldError{"headers", fmt.Sprintf("%q is not a header's name, which is letters, digits and -", Clip(h.Name, 64))}
		}
		if !validHeaderValue(h.Value) {
			return &FieldError{"headers", Clip(h.Name, 64) + " holds a line break or another control character, or is not UTF-8"}
		}
	}
	return nil
}

// CheckSize returns nil if the headers are few and short enough to be kept. An error is a [*FieldError].
func (hs Headers) CheckSize() error {
	size := 0
	for _, h := range hs {
		size += len(h.Name) + len(h.Value)
	}
	if len(hs) > MaxHeaders || size > MaxHeaderBytes {
		return &FieldError{"headers", fmt.Sprintf("%d are to be forwarded, with %d bytes; the limits are %d and %d", len(hs), size, MaxHeaders, MaxHeaderBytes)}
	}
	return nil
}

// ValidHeaderName reports whether s may name a header, on HTTP and on NATS.
func ValidHeaderName(s string) bool { return httpguts.ValidHeaderFieldName(s) }

func validHeaderValue(s string) bool { return httpguts.ValidHeaderFieldValue(s) && utf8.ValidString(s) }
