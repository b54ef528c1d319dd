package answer

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/redact"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

func TestCapture(t *testing.T) {
	const sid = "SM0123456789abcdef0123456789abcdef" // it looks like a key, and is none
	templates := map[string]string{"sid": "{{.answer.sid}}", "ref": `{{index .headers "x-message-id"}}`}
	for name, c := range map[string]struct {
		templates  map[string]string
		header     http.Header
		body, want string
	}{
		"both":             {templates, http.Header{"X-Message-Id": {"m-1"}}, `{"sid":"` + sid + `"}`, `{"ref":"m-1","sid":"` + sid + `"}`},
		"far into a body":  {templates, nil, `{"text":"` + strings.Repeat("x", 9000) + `","sid":7}`, `{"sid":"7"}`},
		"not JSON":         {templates, nil, `{"sid":"cut short`, ""},
		"a secret echoed":  {templates, nil, `{"sid":"by hunter2hunter2"}`, `{"sid":"by [secret]"}`},
		"too large":        {templates, http.Header{"X-Message-Id": {strings.Repeat("x", 1020)}}, `{"sid":"1"}`, `{"sid":"1"}`},
		"plain text":       {map[string]string{"all": "{{.status}} {{.answer}}"}, nil, "OK: 17\n\xff", `{"all":"200 OK: 17\n` + "\uFFFD" + `"}`},
		"nothing is asked": {nil, nil, `{"sid":"1"}`, ""},
	} {
		capture, err := NewCapture(c.templates)
		got := capture.Take(connector.Answer{Status: 200, Header: c.header, Body: []byte(c.body)}, redact.Redactor{}.With("hunter2hunter2"))
		if got != c.want || err != nil {
			t.Errorf("%s: got %s, want %s: %v", name, got, c.want, err)
		}
	}
}
