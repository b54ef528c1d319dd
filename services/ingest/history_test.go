package ingest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/sluicetest"
	"github.com/sluice/sluice/pkg/wire"
)

const historyConfig = `
routes:
  sms: { on_end: app, history: { payloads: true }, connectors: [{ name: a, http: { url: "https://sms.test/{{.payload.n}}" } }] }
  mail: { connectors: [{ name: a, stdout: {} }] }
  app: { history: false, connectors: [{ name: a, stdout: {} }] }
`

// pages follows a list's cursors, two items at a time.
func pages[Page, Item any](api client, path string, open func(Page) ([]Item, string)) (all []Item) {
	for after, more := "", true; more; more = after != "" {
		var items []Item
		items, after = open(decode[Page](api.do("GET "+path+"&limit=2&after="+after, "").want(200)))
		all = append(all, items...)
	}
	return all
}

func searchIDs(api client, query string) string {
	var ids []string
	for _, e := range pages(api, "/v1/history?"+query, func(h wire.History) ([]wire.HistoryEntry, string) { return h.Entries, h.Next }) {
		ids = append(ids, e.IDs...)
	}
	return strings.Join(ids, " ")
}

func TestSearchingHistory(t *testing.T) {
	t.Parallel()
	start := time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)
	p := sluicetest.Start(t, historyConfig, sluicetest.At(start))
	api := client{t, p.URL()}
	for _, m := range []string{
		`"route":"sms","id":"a","to":"+1","payload":{"n":1}`, `"route":"mail","id":"b","to":"+1","tag":"x","payload":1`,
		`"route":"sms","id":"c","to":"+2","tag":"x","payload":{}`, `"route":"sms","id":"d","to":"+1","payload":{"n":2}`,
	} {
		api.do(send, "{"+m+"}").want(202)
		p.Advance(time.Minute)
	}
	for query, want := range map[string]string{
		"route=": "d c b a", "route=sms": "d c a", "to=%2B1": "d b a", "route=sms&to=%2B1": "d a", "id=b": "b", "tag=x": "c b", "outcome=dead": "c",
		"webhook_id=" + p.Requests("sms")[0].WebhookID: "a", "since=2027-03-01T09:01:00Z&until=2027-03-01T09:03:00Z": "c b", "route=app": "", "id=none": "",
	} {
		if got := searchIDs(api, query); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	first := decode[wire.History](api.do("GET /v1/history", "").want(200))
	api.do(send, line("mail", 2)).want(202)
	p.Advance(time.Second)
	if newer := strings.Fields(searchIDs(api, "newer_than="+first.Latest)); len(newer) != 1 || !first.Oldest.Equal(start) {
		t.Errorf("newer entries: %v; the oldest: %v", newer, first.Oldest)
	}
	for query, want := range map[string]string{"outcome=sent": "delivered", "after=x": "next", "newer_than=AQID": "latest", "to=+1": "%2B", "since=soon": "since"} {
		api.do("GET /v1/history?"+query, "").want(400, want)
	}
	api.do("GET /v1/history?route=smss", "").want(404, "did you mean")

	p.Advance(8 * 24 * time.Hour)
	if left := searchIDs(api, "route="); left != "" {
		t.Errorf("after eight days, history has %s", left)
	}
}

func TestAMessagesStoryAndItsResending(t *testing.T) {
	t.Parallel()
	p := sluicetest.Start(t, historyConfig)
	api := client{t, p.URL()}
	const path = "/v1/routes/sms/messages/a%2Fb"
	api.do(send, `{"route":"sms","id":"a/b","payload":{"n":1}}{"route":"sms","id":"a/b","to":"other","payload":{"n":2}}{"route":"mail","id":"m","payload":1}`).want(202)
	p.Advance(0)
	api.do("POST "+path+"/resend", "").want(202)
	p.Advance(0)
	story := decode[wire.MessageStatus](api.do("GET "+path, "").want(200, `"payload":{"n":1}`))
	if len(story.History) != 2 || story.History[0].WebhookID == story.History[1].WebhookID || len(p.Requests("sms")) != 3 || len(p.Requests("app")) != 3 {
		t.Errorf("history %+v, after %d requests and %d endings", story.History, len(p.Requests("sms")), len(p.Requests("app")))
	}
	if brief := decode[wire.MessageStatus](api.do("GET "+path+"?brief=true", "").want(200)); brief.History != nil || brief.Payload != nil {
		t.Errorf("in brief: %+v", brief)
	}

	p.Advance(48 * time.Hour) // by when its id is forgotten
	api.do("GET "+path, "").want(200, `"state":"delivered"`, `"payload":{"n":1}`)
	api.do("POST /v1/routes/sms/pause", "").want(200)
	api.do("POST "+path+"/resend", "").want(202)
	api.do("POST "+path+"/resend", "").want(409, "still waiting")
	api.do("POST /v1/routes/mail/messages/m/resend", "").want(409, "payloads: true")
	api.do("POST /v1/routes/mail/messages/unknown/resend", "").want(404)
}

func TestListingWhatWaits(t *testing.T) {
	t.Parallel()
	p := sluicetest.Start(t, historyConfig)
	api := client{t, p.URL()}
	api.do(send, `{"route":"sms","id":"dead","to":"ann","payload":{}}`).want(202)
	p.Advance(0)
	api.do("POST /v1/routes/sms/pause", "").want(200)
	const rows = 9000 // more than a route looks at in one step
	var lines strings.Builder
	for i := range rows {
		to, tag := "bo", "y"
		if i%4000 == 0 {
			to, tag = "ann", "x"
		}
		fmt.Fprintf(&lines, `{"route":"sms","id":"%d","to":%q,"tag":%q,"payload":{"n":1}}`, i, to, tag)
	}
	api.do(send, lines.String()).want(202)
	for query, want := range map[string][]string{"to=ann": {"0", "4000", "8000"}, "tag=x&state=waiting": {"0", "4000", "8000"}, "to=ann&state=dead": {"dead"}, "to=cy": nil, "id=8000": {"8000"}} {
		var ids []string
		for _, m := range pages(api, "/v1/routes/sms/messages?"+query, func(l wire.MessageList) ([]wire.MessageStatus, string) { return l.Messages, l.Next }) {
			ids = append(ids, m.ID)
		}
		if !slices.Equal(ids, want) {
			t.Errorf("%s: got %v, want %v", query, ids, want)
		}
	}
	page := decode[wire.MessageList](api.do("GET /v1/routes/sms/messages?tag=x&limit=1", "").want(200))
	api.do("DELETE /v1/routes/sms/messages/0?to=ann", "").want(200)
	api.do("GET /v1/routes/sms/messages?tag=x&limit=1&after="+page.Next, "").want(200, `"id":"4000"`)
	api.do("GET /v1/routes/sms/messages?state=delivered", "").want(400, "/v1/history")
}

func TestRoutesThatAreToldMustExistAndMakeNoCycle(t *testing.T) {
	t.Parallel()
	api := client{t, sluicetest.Start(t, historyConfig).URL()}
	put := func(name, settings string) response {
		return api.do("PUT /v1/routes/"+name, `{`+settings+`,"connectors":[{"name":"a","stdout":{}}]}`)
	}
	put("one", `"on_end":"apps"`).want(400, "did you mean")
	put("one", `"on_end":"one"`).want(400, "cycle")
	put("one", `"on_health":{"route":"mail","to":"ops"}`).want(201)
	put("two", `"on_end":{"route":"one","states":["dead"]}`).want(201)
	put("one", `"on_end":"two"`).want(400, "cycle")
	put("one", `"on_end":{"route":"app","states":["sent"]}`).want(400, "delivered")
	api.do("DELETE /v1/routes/one", "").want(409, "on_end")
	api.do("PUT /v1/config", `routes: { app: { connectors: [{ name: a, stdout: {} }] } }`).want(409, "needs the route mail")
	api.do("PUT /v1/config", strings.Replace(historyConfig, "history: false", "on_end: sms", 1)).want(400, "cycle")
}

func TestRoutesGiveTheirLastHourWhenAsked(t *testing.T) {
	t.Parallel()
	p := sluicetest.Start(t, historyConfig)
	api := client{t, p.URL()}
	api.do(send, line("mail", 1)).want(202)
	p.Advance(90 * time.Second)
	for _, path := range []string{"GET /v1/routes?name=mail&", "GET /v1/routes/mail?"} {
		api.do(path+"last_hour=true", "").want(200, `"delivered":[1,0]`, `"sent":{"a":[1,0]}`)
		if body := api.do(path, "").want(200).body; strings.Contains(body, "last_hour") {
			t.Errorf("unasked, %s gives %s", path, body)
		}
	}
}
