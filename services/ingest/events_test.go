package ingest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

const enqueue = "POST /v2/enqueue"

func TestPagerDutyEventsNeedOnlyTheirRoutingKey(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, baseConfig), ingest.Options{Token: "operator"})
	key := gjson.Get(r.do(enqueue, `{"routing_key":"the-key","event_action":"trigger","client":"Alertmanager","extra":1,"payload":{
		"summary":"Disk full `+"\xff"+`","source":"db1","severity":"odd","timestamp":"2015-07-17T08:42:58.315+0000","custom_details":{"free":0}}}`).
		want(202, `"status":"success","message":"Event processed"`).body, "dedup_key").Str
	for _, action := range []string{"acknowledge", "resolve"} {
		r.do(enqueue, fmt.Sprintf(`{"routing_key":"the-key","event_action":%q,"dedup_key":%q}`, action, key)).want(202, key)
	}
	for says, body := range map[string]string{
		"routing_key: is no policy's": `{"routing_key":"the-ke","event_action":"resolve","dedup_key":"k"}`,
		"routing_key: is required":    `{"event_action":"resolve","dedup_key":"k"}`,
		"event_action":                `{"routing_key":"the-key","event_action":"open"}`,
		"dedup_key: is required":      `{"routing_key":"the-key","event_action":"resolve"}`,
		"dedup_key: is longer":        `{"routing_key":"the-key","event_action":"resolve","dedup_key":"` + strings.Repeat("k", 256) + `"}`,
		"payload.summary":             `{"routing_key":"the-key","event_action":"trigger"}`,
		"not valid JSON":              `{`,
	} {
		r.do(enqueue, body).want(400, `"status":"invalid event"`, says)
	}
	got := r.commands()
	if len(got) != 3 || key == "" || got[1].Action != wire.ActionAck || got[2].Action != wire.ActionResolve {
		t.Fatalf("stored %+v", got)
	}
	const data = `{"source":"db1","severity":"odd","timestamp":"2015-07-17T08:42:58.315+0000","custom_details":{"free":0},"client":"Alertmanager"}`
	if open := got[0]; open.Policy != "support" || open.Key != key || open.Summary != "Disk full \uFFFD" || !open.At.IsZero() || string(open.Data) != data {
		t.Errorf("stored %+v with %s", open, open.Data)
	}
}

func TestAChangeEventIsCountedAndOpensNothing(t *testing.T) {
	t.Parallel()
	r := start(t)
	const change = "POST /v2/change/enqueue"
	r.do(change, `{"routing_key":"the-key","payload":{"summary":"Deployed 1.2"}}`).want(202, `"status":"success"`)
	r.do(change, `{"routing_key":"another","payload":{"summary":"Deployed 1.2"}}`).want(400, "routing_key")
	r.do(change, `{"routing_key":"the-key"}`).want(400, "payload.summary")
	if counted, stored := r.metric("sluice_accepted_total", "change", "pagerduty"), r.commands(); counted != 1 || len(stored) != 0 {
		t.Errorf("counted %v, and stored %+v", counted, stored)
	}
}

func TestAnOversizeEventIsCut(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.do(enqueue, fmt.Sprintf(`{"routing_key":"the-key","event_action":"trigger","links":[%q],"payload":{"summary":%q,"source":"db1","custom_details":{"log":%q}}}`,
		strings.Repeat("l", 200<<10), strings.Repeat("é", 5000), strings.Repeat(`"`, 140<<10))).want(202)
	open := r.commands()[0]
	data := gjson.ParseBytes(open.Data)
	if utf8.RuneCountInString(open.Summary) != 1024 || data.Get("source").Str != "db1" || !strings.HasPrefix(data.Get("custom_details").Str, `{"log":`) {
		t.Errorf("stored a summary of %d bytes, and %.200s", len(open.Summary), open.Data)
	}
}

func TestARoutingKeyThatCannotBeReadIsTriedAgain(t *testing.T) {
	t.Parallel()
	r := startOn(t, newEnv(t, strings.Replace(baseConfig, "the-key", "{ env: SLUICE_TEST_UNSET }", 1)), ingest.Options{})
	if got := r.do(enqueue, `{"routing_key":"k","event_action":"resolve","dedup_key":"k"}`).want(503); strings.Contains(got.body, "UNSET") {
		t.Errorf("a stranger is told %s", got.body)
	}
}

func TestOnlyAPostToAnAckLinkAcks(t *testing.T) {
	t.Parallel()
	env := newEnv(t, baseConfig)
	owner(t, env, protocol.QueryTicket, func(int, protocol.TicketRequest) *wire.Ticket {
		return &wire.Ticket{State: wire.TicketOpen, Opening: 7, Summary: "<script>alert(1)</script>"}
	})
	r := startOn(t, env, ingest.Options{Token: "operator"})
	claim := acklink.Claim{Ticket: protocol.NewTicketLink("T-1", 7)}
	link := acklink.NewSigner(env.Broker.Key).URL("", claim)
	long := func(opening uint64) string { // as the first release sent them
		return acklink.Path + format1.SignAckLink(env.Broker.Key, format1.AckLink{Policy: "since-removed", Key: "T-1", Opening: opening})
	}
	r.do("GET "+link+"?utm_source=mail", "").want(200, `<form method="post">`, "&lt;script&gt;")
	r.do("HEAD "+link, "").want(200)
	r.do("POST "+link[:len(link)-1], "").want(404, "does not work")
	r.do("POST "+acklink.NewSigner([]byte("another key")).URL("", claim), "").want(404)
	if page := r.do("GET "+long(6), "").want(200, "out of date").body; strings.Contains(page, "script") || strings.Contains(page, "<form") {
		t.Errorf("a link shows a later opening: %s", page)
	}
	if got := r.commands(); len(got) != 0 {
		t.Fatalf("stored %+v", got)
	}
	r.do("POST "+link, "", "Sec-Fetch-Site", "cross-site").want(200)
	r.do("POST "+long(7), "").want(200)
	if got := r.commands(); len(got) != 2 || got[0].Action != wire.ActionAck || got[0].Link != claim.Ticket || got[1].Key != "T-1" || got[1].Opening != 7 {
		t.Errorf("stored %+v", got)
	}
}

func TestAStalledBodyIsRefusedSoThatItsSenderTriesAgain(t *testing.T) {
	t.Parallel()
	r := start(t)
	for path, want := range map[string]int{"/v1/messages": 408, "/v2/enqueue": 503} {
		w := httptest.NewRecorder()
		r.handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost"+path, iotest.ErrReader(os.ErrDeadlineExceeded)))
		if w.Code != want || !strings.Contains(w.Body.String(), "too slowly") {
			t.Errorf("%s: %d %s", path, w.Code, w.Body)
		}
	}
}

func TestARoutingKeyThatCannotBeUsedIsReported(t *testing.T) {
	t.Parallel()
	r, file := start(t), filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(file, []byte("the-key"), 0o600))
	const unset = "the environment variable SLUICE_TEST_UNSET is not set"
	r.do("PUT /v1/config", baseConfig+fmt.Sprintf(`
  twin:  { routing_key: { file: %q }, levels: [{ after: 1h, name: low }] }
  pager: { routing_key: { env: SLUICE_TEST_UNSET }, levels: [{ after: 1h, name: low }] }
`, file)).want(200, "note: its routing_key cannot be used on the server: "+unset)
	r.do("GET /v1/status", "").want(200, "the policy pager cannot be used: "+unset, "the policy twin cannot be used: the policy support has the same one")
}
