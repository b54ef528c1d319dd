package ingest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/services/ingest"
)

func TestTokens(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, baseConfig), ingest.Options{Token: "operator", SendToken: "sender"})
	for path, methods := range gjson.Get(r.do("GET /openapi.json", "").want(200).body, "paths").Map() {
		for method := range methods.Map() {
			if !strings.HasPrefix(path, "/v1/") {
				continue
			}
			// The unknown parameter is refused by a call that has let the caller in, before it does anything.
			call := strings.ToUpper(method) + " " + strings.NewReplacer("{", "", "}", "").Replace(path) + "?bogus"
			for _, wrong := range []string{"", "Bearer", "Bearer  ", "Bearer operato", "Bearer operator2", "Basic operator"} {
				r.do(call, "", "Authorization", wrong).want(401)
			}
			r.do(call, "", "Authorization", "bearer operator", "Host", "any.test").want(400)
			if submits := method == "post" && slices.Contains([]string{"/v1/messages", "/v1/messages/check", "/v1/routes/{route}/messages", "/v1/topics/{topic}/messages", "/v1/tickets"}, path); submits {
				r.do(call, "", "Authorization", "Bearer sender").want(400)
			} else {
				r.do(call, "", "Authorization", "Bearer sender").want(403)
			}
		}
	}
}

func TestTheConsolesFilesNeedNoToken(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, baseConfig), ingest.Options{Token: "operator"})
	r.do("GET /", "").want(200, "<html")
	r.do("GET /console/app.js", "").want(200)
	r.do("POST /", "").want(405)
}

func TestASendTokenAloneLeavesNothingOpen(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, baseConfig), ingest.Options{SendToken: "sender"})
	r.do(send, line("sms", 1), "Authorization", "Bearer sender").want(202)
	r.do(send, line("sms", 1)).want(401)
	r.do("PUT /v1/config", "{}", "Authorization", "Bearer ").want(401)
}

func TestTheTokensMustDiffer(t *testing.T) {
	t.Parallel()
	if err := ingest.Run(t.Context(), nil, ingest.Options{Token: "same", SendToken: "same"}); err == nil {
		t.Error("it ran")
	}
}

func TestWithoutATokenWebPagesAreKeptOut(t *testing.T) {
	t.Parallel()
	r := start(t)
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "cross-site", "Origin", "https://page.test"},
		{"Sec-Fetch-Site", "same-site", "Origin", "http://localhost:3000"},
		{"Origin", "https://page.test"},
		{"Origin", "null"},
		{"Sec-Fetch-Site", "same-origin", "Host", "rebound.test:8420"},
		{"Host", "localhost.page.test"},
	} {
		r.do(send, line("sms", 1), headers...).want(403)
	}
	if got := r.do("GET /v1/routes", "", "Host", "rebound.test").want(403); got.header.Get("Access-Control-Allow-Origin") != "" {
		t.Error("the answer may be read across origins")
	}
	if n := len(r.messages()); n != 0 {
		t.Fatalf("stored %d", n)
	}
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "same-origin", "Host", "LocalHost:8420"},
		{"Host", "[::1]:8420"},
		{"Host", "sluice.test"},
		{"Origin", "http://sluice.test"}, // the public URL, behind a proxy that changes Host
	} {
		r.do(send, line("sms", 1), headers...).want(202)
	}
}
