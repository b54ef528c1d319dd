package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestOutcomesAndMailSettingsAreChecked(t *testing.T) {
	const (
		http  = `http: { url: "https://a.example", outcomes: [{ then: dead, %s }] }`
		smtp  = `smtp: { address: "a.example:25", from: a@a.example, %s }`
		token = `oauth2: { token_url: "https://a.example", client_id: a, client_secret: b }`
	)
	for _, tc := range []struct{ kind, settings, want string }{
		{http, `timeout: true`, ""},
		{http, `header: { X-Error: "" }`, ""},
		{http, `timeout: false`, "would match every answer"},
		{http, `timeout: true, status: 500`, "a rule of its own"},
		{http, `header: { "X Error": a }`, "a header's name"},
		{http, `header: { X-Error: "(" }`, "header.X-Error"},
		{smtp, `user: a, ` + token + `, helo: "[192.0.2.1]", html: "{{.payload.a}}", outcomes: [{ status: 554, then: connector }]`, ""},
		{smtp, token, "user: is required"},
		{smtp, `user: a, password: b, ` + token, "keep password or oauth2"},
		{smtp, `helo: "a b"`, "must be a host name"},
		{smtp, `subject: "{{.name}}"`, "did you mean .payload.name"},
		{smtp, `text: "{{.payloads}}"`, "not one of"},
		{smtp, `outcomes: [{ header: { X: a }, then: dead }]`, "has no headers"},
		{smtp, `outcomes: [{ body_matches: "(", then: dead }]`, "smtp.outcomes[0].body_matches"},
	} {
		_, err := Parse("test", []byte("routes: { r: { connectors: [{ name: c, "+fmt.Sprintf(tc.kind, tc.settings)+" }] } }"))
		if (err == nil) != (tc.want == "") || !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%s: got %v, want %q", tc.settings, err, tc.want)
		}
	}
}
