package ingest_test

import (
	"testing"

	"github.com/sluice/sluice/services/ingest"
)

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
	if err := ingest.New(nil, ingest.Options{Token: "same", SendToken: "same"}).Run(t.Context()); err == nil {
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
