package configcheck_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/config/configtest"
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
		_, err := configfile.Parse("test", []byte("routes: { r: { connectors: [{ name: c, "+fmt.Sprintf(tc.kind, tc.settings)+" }] } }"))
		if (err == nil) != (tc.want == "") || !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%s: got %v, want %q", tc.settings, err, tc.want)
		}
	}
}

func TestSettingsForBytesAndHeadersAreChecked(t *testing.T) {
	const out = ", connectors: [{ name: c, stdout: {} }]"
	connector := func(kind string) string { return "connectors: [{ name: c, " + kind + " }]" }
	for route, want := range map[string]string{
		`content_type: "text/plain; charset=utf-8", forward_headers: [ce-*, X-Request-Id, "*"]` + out: "",
		`content_type: protobuf` + out:                                               "must be a media type",
		`forward_headers: [Authorization]` + out:                                     "is never forwarded",
		`forward_headers: [X-Forwarded-*]` + out:                                     "is never forwarded",
		`forward_headers: ["*-id"]` + out:                                            "a prefix such as",
		`forward_headers: ["X-Key: SECRET"]` + out:                                   "must be a header's name",
		`source: { stream: S, to: "{{.tokns}}" }` + out:                              "did you mean .tokens",
		`source: { stream: S, id: order }` + out:                                     "the same for every message",
		connector(`http: { url: "https://a.example", method: "{{.headers.verb}}" }`): "",
		connector(`http: { url: "https://a.example", method: "{{.verb}}" }`):         "did you mean .payload.verb",
		connector(`http: { url: "https://a.example", method: PSOT }`):                `did you mean "POST"`,
		connector(`nats: { subject: 'out.{{index .payload "a.b"}}.{{ .to }}' }`):     "",
		connector(`nats: { subject: "out.*.{{.to}}" }`):                              "wildcard",
		connector(`nats: { subject: "out..{{.to}}" }`):                               "words joined by dots",
		connector(`nats: { subject: "sluice.send.{{.to}}" }`):                        "Sluice itself",
	} {
		if _, err := configfile.Parse("test", []byte("routes: { r: { "+route+" } }")); want != "" {
			configtest.WantError(t, err, want)
		} else if err != nil {
			t.Errorf("%s: %v", route, err)
		}
	}
}
