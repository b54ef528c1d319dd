package wire

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestABadCommandNamesItsField(t *testing.T) {
	const start = `{"action":"open","policy":"p","key":"k",`
	now := time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)
	for _, c := range []struct{ field, text string }{
		{"", `[]`},
		{"action", `{"policy":"p","key":"k"}`},
		{"action", `{"action":"close","policy":"p","key":"k"}`},
		{"policy", `{"action":"open","key":"k"}`},
		{"policy", `{"action":"open","policy":"a.b","key":"k"}`},
		{"key", `{"action":"open","policy":"p"}`},
		{"key", `{"action":"open","policy":"p","key":"` + strings.Repeat("é", MaxText+1) + `"}`},
		{"title", start + `"title":""}`},
		{"summary", start + `"summary":"` + strings.Repeat("é", MaxSummary+1) + `"}`},
		{"data", start + `"data":[1]}`},
		{"data", start + `"data":{"a":"` + strings.Repeat("x", MaxData) + `"}}`},
		{"quiet", start + `"quiet":"yes"}`},
		{"at", start + `"at":"2027-03-01 09:00"}`},
		{"at", start + `"at":"2072-03-01T09:00:00Z"}`},
		{"at", `{"action":"ack","policy":"p","key":"k","at":"2027-03-03T09:00:00Z"}`},
		{"until", start + `"until":"2027-03-02T09:00:00Z"}`},
		{"until", `{"action":"ack","policy":"p","key":"k","until":"2027-03-01T08:00:00Z"}`},
		{"until", `{"action":"ack","policy":"p","key":"k","at":"2027-02-02T00:00:00Z","until":"2027-02-01T00:00:00Z"}`},
	} {
		command, err := ParseCommand([]byte(c.text))
		if err == nil {
			err = command.Accept(now)
		}
		if fault, ok := errors.AsType[*FieldError](err); !ok || fault.Field != c.field {
			t.Errorf("%.100s: got %v, want an error about %q", c.text, err, c.field)
		}
	}
}

func TestACommandTakesItsPolicyFromTheSubject(t *testing.T) {
	if c, err := ParseCommandFor("support", []byte(`{"action":"ack","key":17}`)); err != nil || c.Policy != "support" || c.Key != "17" {
		t.Errorf("got %+v, %v", c, err)
	}
	if _, err := ParseCommandFor("support", []byte(`{"action":"ack","policy":"other","key":"k"}`)); err == nil {
		t.Error("a command for another policy was taken")
	}
}
