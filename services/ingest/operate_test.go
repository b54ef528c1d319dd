package ingest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

func TestWithTheOtherServicesDown(t *testing.T) {
	t.Parallel()
	for call, want := range map[string]struct {
		status int
		says   string
	}{
		"GET /v1/status":              {200, "no dispatcher owns 2 of the 2 shards"},
		"GET /v1/policies":            {200, `"after":"8h"`},
		"GET /v1/routes":              {503, "not answering"},
		"GET /v1/tickets/support/T-1": {503, "not answering"},
		"POST /v1/routes/sms/pause":   {202, `"confirmed":false`},
		"PUT /v1/config":              {503, "cannot be counted"},
		"POST /ack/":                  {200, "Acknowledged"},
	} {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			r := start(t)
			if call == "POST /ack/" {
				call += acklink.NewSigner(r.env.Broker.Key).Sign(acklink.Claim{Ticket: protocol.NewTicketLink("T-1", 1)})
			}
			r.do(call, "{}").want(want.status, want.says)
		})
	}
}

func TestAnUnclearSelectionNeverMeansAll(t *testing.T) {
	t.Parallel()
	env := newEnv(t, baseConfig)
	owner(t, env, protocol.QueryControl, func(int, string) protocol.ControlResult { return protocol.ControlResult{Known: true, Affected: 1} })
	r := startOn(t, env, ingest.Options{})
	for _, body := range []string{
		" ", "{}", "[]", "null", `"all"`, `{"all":false}`, `{"all":"true"}`, `{"tag":""}`, `{"tag":null}`, `{"messages":[]}`, `{"messages":[{}]}`,
		`{"ids":["a"]}`, `{"all":true,"tag":"a"}`, `{"all":true,"messages":[]}`, `{"all":true} {"tag":"a"}`, `{"messages":["a"]}`,
	} {
		r.do("POST /v1/routes/sms/dead/replay", body).want(400)
		r.do("POST /v1/routes/sms/dead/drop", body).want(400)
	}
	r.do("POST /v1/routes/sms/dead/replay?tag=a", "").want(400)
	r.do("POST /v1/routes/sms/dead/drop", "").want(400)
	r.do("DELETE /v1/routes/sms/messages", "").want(400)
	r.do("DELETE /v1/routes/sms/messages?tag=", "").want(400)
	r.do("DELETE /v1/routes/sms/messages/", "").want(400)
	r.do("DELETE /v1/routes/sms?backlog=cancle", "").want(400)
	if got := r.controls(); len(got) != 0 {
		t.Fatalf("stored %+v", got)
	}

	r.do("POST /v1/routes/sms/dead/replay", "").want(200)
	r.do("POST /v1/routes/sms/dead/drop", `{"messages":[{"id":"a"}`+strings.Repeat(`,{"id":"b","to":"c"}`, 299)+"]}").want(200, `"affected":2`)
	var got []string
	for _, c := range r.controls() {
		got = append(got, fmt.Sprint(c.Action, c.All, len(c.Refs)))
	}
	if want := "[4 true 0 5 false 250 5 false 50]"; fmt.Sprint(got) != want {
		t.Errorf("stored %v, want %s", got, want)
	}
}

func TestRoutesThroughTheAPI(t *testing.T) {
	t.Parallel()
	r := start(t)
	route := func(url string) string { return `{"connectors":[{"name":"a","http":{"url":` + url + `}}]}` }
	r.do("PUT /v1/routes/hook", route(`"`+r.url+`/in"`)).want(400, "loopback")
	r.do("PUT /v1/routes/hook", route(`{"env":"HOME"}`)).want(400, "connectors[0].http.url")
	r.do("PUT /v1/routes/sms", route(`"https://hook.test/"`)).want(409, "config file")
	if body := r.do("PUT /v1/routes/hook", route(`"https://hook.test/s3cret"`)).want(201, "hook.test").body; strings.Contains(body, "s3cret") {
		t.Errorf("the answer shows a secret: %s", body)
	}
	r.do("PUT /v1/routes/hook", route(`"https://hook.test/other"`)).want(200)
	r.do(send, line("hook", 1)).want(202)
	r.do("DELETE /v1/routes/hook", "").want(200)
	r.do(send, line("hook", 2)).want(400, "unknown_route")
}

func TestApply(t *testing.T) {
	t.Parallel()
	env := newEnv(t, baseConfig)
	owner(t, env, protocol.QueryTicketCounts, func(int, protocol.None) map[string]wire.TicketCounts {
		return map[string]wire.TicketCounts{"support": {Open: 2, Acked: 1, Resolved: 9}}
	})
	r := startOn(t, env, ingest.Options{})
	renamed := strings.Replace(baseConfig, "mail:", "fax:", 1)
	r.do("PUT /v1/config?dry_run=true", renamed).want(200, `+ route fax\n- route mail`)
	r.do("PUT /v1/config?dryrun=true", renamed).want(400, "dry_run")
	r.do("PUT /v1/config?dry_run=true", "{}").want(409, "6 open tickets")
	r.do("PUT /v1/config", "{}").want(409, "6 open tickets")
	r.do("PUT /v1/config", "").want(400, "empty")
	r.do("PUT /v1/config?file=prod.yaml", "\nroots: {}").want(400, "prod.yaml:2", `"line":2`)
	r.do(send, line("mail", 1)).want(202)
	r.do("PUT /v1/config", strings.Replace(renamed, "8h", "9h", 1)).want(200, `"dry_run":false`, `"old":"8h","new":"9h"`)
	r.do(send, line("fax", 1)).want(202)
}
