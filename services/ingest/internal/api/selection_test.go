package api

import (
	"strings"
	"testing"
)

func FuzzSelection(f *testing.F) {
	for _, body := range []string{`{"all":true}`, `{"tag":"a"}`, `{"messages":[{"id":"a"}]}`, `{"tag":1}`} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		if s, err := parseSelection([]byte(body)); err == nil && s.All && (!strings.Contains(body, "true") || s.Tag != "" || s.Messages != nil) {
			t.Errorf("%s selects all", body)
		}
	})
}
