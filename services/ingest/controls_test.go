package ingest_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/sluicetest"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

// startConfirming runs an ingest behind which each control affects one thing.
func startConfirming(t *testing.T, config string) *replica {
	env := newEnv(t, config)
	owner(t, env, protocol.QueryControl, func(int, string) protocol.ControlResult { return protocol.ControlResult{Known: true, Affected: 1} })
	return startOn(t, env, ingest.Options{})
}

func TestEachCallStoresItsControl(t *testing.T) {
	t.Parallel()
	r := startConfirming(t, baseConfig)
	nine, ten := time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC), time.Date(2027, 3, 1, 10, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		call, body string
		want       record.Control
	}{
		{"POST /v1/routes/sms/enable", "", record.Control{Action: record.ControlEnable}},
		{"POST /v1/routes/sms/retry", "", record.Control{Action: record.ControlRetry, All: true}},
		{"POST /v1/routes/sms/retry", `{"messages":[{"id":"a","to":"b"}]}`, record.Control{Action: record.ControlRetry, Refs: []wire.Ref{{To: "b", ID: "a"}}}},
		{"POST /v1/routes/sms/dead/drop", `{"until":"2027-03-01T10:00:00Z"}`, record.Control{Action: record.ControlDrop, Until: ten}},
		{"POST /v1/routes/sms/dead/replay", `{"to":"ann","tag":"t","since":"2027-03-01T10:00:00+01:00"}`,
			record.Control{Action: record.ControlReplay, To: "ann", Tag: "t", Since: nine}},
		{"POST /v1/dead/replay", `{"routes":"s*","since":"2027-03-01T09:00:00Z"}`, record.Control{Action: record.ControlReplay, Since: nine}},
		{"DELETE /v1/routes/sms/messages?all=true", "", record.Control{Action: record.ControlCancel, All: true}},
		{"DELETE /v1/routes/sms/messages?to=%2B1+555&tag=t&since=2027-03-01T10:00:00%2B01:00&until=2027-03-01T10:00:00Z", "",
			record.Control{Action: record.ControlCancel, To: "+1 555", Tag: "t", Since: nine, Until: ten}},
	} {
		r.do(c.call, c.body).want(200, `"affected":1`)
		all := r.controls()
		got := all[len(all)-1]
		got.Since, got.Until = got.Since.UTC(), got.Until.UTC()
		if c.want.Route, c.want.Token = "sms", got.Token; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s %s stored %+v, want %+v", c.call, c.body, got, c.want)
		}
	}
}

func TestASlipInAFilterNeverWidensIt(t *testing.T) {
	t.Parallel()
	r := startConfirming(t, baseConfig)
	for fields, says := range map[string]string{
		`"tag":"a","to":""`:                                             "to: is empty",
		`"tag":"a","to":null`:                                           "to: is empty",
		`"tag":"a","to":15550100`:                                       "number",
		`"tag":"a","since":"2h"`:                                        "since: ",
		`"tag":"a","until":"0001-01-01T00:00:00Z"`:                      "until: ",
		`"until":"2999-01-01T00:00:00Z"`:                                "2200",
		`"all":true,"to":"ann"`:                                         "does not say",
		`"before":"2027-03-01T09:00:00Z"`:                               "unknown field",
		`"since":"2027-03-01T09:00:00Z","until":"2027-03-01T09:00:00Z"`: "later than since",
	} {
		for _, call := range []string{"retry", "dead/replay", "dead/drop"} {
			r.do("POST /v1/routes/sms/"+call, "{"+fields+"}").want(400, says)
		}
		r.do("POST /v1/dead/replay", `{"routes":"*",`+fields+"}").want(400, says)
	}
	for query, says := range map[string]string{
		"tag=a&to=": "to: is empty", "to=+15550100": "%2B", "since=2027-03-01T10:00:00+01:00": "%2B",
		"all=true&tag=a": "does not say", "all=false": "does not say", "all=": "does not say",
	} {
		r.do("DELETE /v1/routes/sms/messages?"+query, "").want(400, says)
	}
	for body, says := range map[string]string{
		"": "routes: is required", `{"all":true}`: "routes: is required", `{"routes":"s?s"}`: "stands for", `{"routes":"fax*"}`: "no route matches",
		`{"routes":"*","all":false}`: "does not say", `{"routes":"*","messages":[{"id":"a"}]}`: "unknown field",
	} {
		r.do("POST /v1/dead/replay", body).want(400, says)
	}
	if got := r.controls(); len(got) != 0 {
		t.Errorf("stored %+v", got)
	}
}

func TestReplayOverAPatternOfRoutes(t *testing.T) {
	t.Parallel()
	config, want := "routes:\n  mail: { connectors: [{ name: a, stdout: {} }] }\n", []string{}
	for i := range 300 {
		want = append(want, fmt.Sprintf("mail-%03d", i))
		config += "  " + want[i] + ": { connectors: [{ name: a, stdout: {} }] }\n"
	}
	r := startConfirming(t, config)
	r.do("POST /v1/dead/replay", `{"routes":"mail-*"}`).want(200, `"affected":300`, `"routes":300`)
	var got []string
	for _, c := range r.controls() {
		if c.All && c.Action == record.ControlReplay {
			got = append(got, c.Route)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("replayed %v", got)
	}
}

func TestCancelByRecipientAndTime(t *testing.T) {
	t.Parallel()
	p := sluicetest.Start(t, baseConfig)
	api := client{t, p.URL()}
	api.do("POST /v1/routes/sms/pause", "").want(200)
	both := `{"route":"sms","to":"ann","payload":1}{"route":"sms","to":"bo","payload":1}`
	api.do(send, both).want(202)
	p.Advance(time.Hour)
	later := p.Now().UTC().Format(time.RFC3339Nano)
	api.do(send, strings.Repeat(both, 2)).want(202)
	api.do("DELETE /v1/routes/sms/messages?to=ann&since="+later, "").want(200, `"affected":2`)
	api.do("DELETE /v1/routes/sms/messages?until="+later, "").want(200, `"affected":2`)
	api.do("DELETE /v1/routes/sms/messages?to=ann", "").want(200, `"affected":0`)
	api.do("GET /v1/routes/sms", "").want(200, `"waiting":2`)
}

func TestReplacingARouteSaysThatAQuotaStartsAfresh(t *testing.T) {
	t.Parallel()
	r := start(t)
	route := func(name string) string {
		return fmt.Sprintf(`{"connectors":[{"name":%q,"quota":"9/d","http":{"url":"https://hook.test/%[1]s"}}]}`, name)
	}
	r.do("PUT /v1/routes/hook", route("a")).want(201)
	r.do("PUT /v1/routes/hook", route("b")).want(200, `"notes":["the quota of b starts afresh`)

	file := func(name string) string {
		return strings.Replace(baseConfig, "routes:", "routes:\n  fax: "+route(name), 1)
	}
	r.do("PUT /v1/config", file("a")).want(200)
	r.do("PUT /v1/config?dry_run=true", file("b")).want(200, `"notes":["the quota of b starts afresh`, `note: the quota of b`)
}
