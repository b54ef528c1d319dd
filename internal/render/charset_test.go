package render

import (
	"fmt"
	"strings"
	"testing"
)

func TestTextIsReadInItsCharset(t *testing.T) {
	for _, tc := range []struct{ contentType, payload, want string }{
		{"text/plain", "\uFEFFcafé", "café"},
		{`Text/HTML; charset="ISO-8859-1"`, "caf\xe9", "café"},
		{"text/plain; charset=utf-16le", "h\x00i\x00", "hi"},
		{"text/plain", "caf\xe9", "not valid UTF-8"},
		{"text/plain; charset=klingon", "a", "cannot be read"},
		{"image/png", "a", "only JSON or text/*"},
	} {
		if got, err := PayloadText(tc.contentType, []byte(tc.payload)); got != tc.want && !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%+v: got %q, %v", tc, got, err)
		}
	}
}
