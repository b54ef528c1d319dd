package ingest_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	ics "github.com/arran4/golang-ical"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pkg/sluicetest"
	"github.com/sluice/sluice/pkg/wire"
)

const teamConfig = `
routes:
  sms: { connectors: [{ name: a, http: { url: "https://sms.example/" } }] }
  mail: { connectors: [{ name: a, http: { url: "https://mail.example/" } }] }
  app: { ordered: true, connectors: [{ name: a, http: { url: "https://app.example/" } }] }
people:
  ann: [{ route: sms, to: ann }, { route: mail, to: ann, after: 5m }]
  bo: [{ route: sms, to: bo }]
schedules:
  primary: { zone: Europe/Berlin, layers: [{ people: [ann, bo], from: "2027-03-01 09:00", every: 7d }] }
policies:
  oncall:
    follow_up: true
    routing_key: the-key
    levels: [{ after: 0s, name: page, priority: 1, notify: [{ schedule: primary }] }]
  respond:
    levels: [{ after: 1h, name: late, breach: true }]
  fix:
    on_change: app
    source: { stream: TICKETS }
    levels: [{ after: 8h, name: late, breach: true }]
`

func startTeam(t *testing.T) (*sluicetest.Pipeline, client) {
	t.Parallel()
	p := sluicetest.Start(t, teamConfig, sluicetest.At(time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)))
	return p, client{t, p.URL()}
}

func sentTo[T any](t *testing.T, p *sluicetest.Pipeline, route string) (payloads []T) {
	for _, r := range p.Requests(route) {
		payloads = append(payloads, *new(T))
		must(t, json.Unmarshal([]byte(r.Body), &payloads[len(payloads)-1]))
	}
	return payloads
}

func TestAPageFitsOneSMSAndOnlyThoseToldHearOfItsAck(t *testing.T) {
	p, api := startTeam(t)
	key := strings.Repeat("f", 64)
	api.do(enqueue, `{"routing_key":"the-key","event_action":"trigger","dedup_key":"`+key+`","payload":{"summary":"[FIRING:1] DiskFull (db1 critical)"}}`).want(202)
	p.Advance(time.Minute)
	page := sentTo[wire.DueEvent](t, p, "sms")[0]
	if !strings.HasPrefix(page.Text, "[FIRING:1] DiskFull") || len(page.Text) > 140 || page.Person != "ann" {
		t.Errorf("%s gets %d characters: %s", page.Person, len(page.Text), page.Text)
	}
	api.do("POST "+strings.TrimPrefix(page.AckURL, p.URL()), "").want(200, "Acknowledged", "<dd>ann</dd>")
	api.do("GET /v1/tickets/oncall/"+key, "").want(200, `"event":"ack","by":"ann"`)
	p.Advance(time.Hour)
	if sms, mail := sentTo[wire.DueEvent](t, p, "sms"), p.Requests("mail"); len(sms) != 2 || !strings.Contains(sms[1].Text, "[acked by ann]") || len(mail) != 0 {
		t.Errorf("by SMS %+v, and by mail %+v", sms, mail)
	}
}

func TestAnOverrideChangesWhoIsPagedAndOutlivesAnApply(t *testing.T) {
	p, api := startTeam(t)
	const schedule = "/v1/schedules/primary"
	api.do("GET "+schedule, "").want(200, `{"person":"ann","until":"2027-03-08T08:00:00Z","next":"bo"}`)
	api.do("GET "+schedule+"?at=2027-03-08T09:00:00+01:00", "").want(200, `"person":"bo"`)
	api.do("GET "+schedule+"?at=2027-01-01", "").want(200, `"person":""`)
	api.do("GET "+schedule+"?at=noon", "").want(400, `"field":"at"`)
	api.do("GET /v1/schedules/primry", "").want(404, `did you mean \"primary\"`)
	for says, body := range map[string]string{
		"no person":           `{"person":"cy","until":"2027-03-02T00:00:00Z"}`,
		"until: is required":  `{"person":"bo"}`,
		"must be after from":  `{"person":"bo","until":"2027-03-01T00:00:00Z"}`,
		"till: unknown field": `{"person":"bo","till":"2027-03-02T00:00:00Z"}`,
	} {
		api.do("POST "+schedule+"/overrides", body).want(400, says)
	}
	var added wire.Override
	for range 2 {
		added = decode[wire.Override](api.do("POST "+schedule+"/overrides", `{"person":"bo","until":"2027-03-02T00:00:00Z"}`).want(201))
	}
	api.do("PUT /v1/config", strings.Replace(teamConfig, "to: bo", "to: bo2", 1)).want(200, `"kind":"person"`)
	if list := decode[wire.OverrideList](api.do("GET "+schedule+"/overrides", "").want(200)); !slices.Equal(list.Overrides, []wire.Override{added}) {
		t.Errorf("the overrides are %+v", list)
	}
	api.do("GET /v1/schedules", "").want(200, `"person":"bo","until":"2027-03-02T00:00:00Z","next":"ann"`)
	api.do("GET "+schedule+"/shifts", "").want(200, `"override":"`+added.ID)
	api.do("DELETE /v1/routes/mail", "").want(409, "the person ann")

	api.do("POST /v1/tickets", `{"action":"open","policy":"oncall","key":"1"}`).want(202)
	p.Advance(time.Second)
	api.do("DELETE "+schedule+"/overrides/"+added.ID, "").want(200)
	api.do("DELETE "+schedule+"/overrides/"+added.ID, "").want(404)
	api.do("POST /v1/tickets", `{"action":"open","policy":"oncall","key":"2"}`).want(202)
	if sent := p.Requests("sms"); len(sent) != 2 || sent[0].To != "bo2" || sent[1].To != "ann" {
		t.Errorf("paged %+v", sent)
	}
}

func TestAPersonsLinkGivesTheirShiftsAsICalendar(t *testing.T) {
	p, api := startTeam(t)
	link := strings.TrimPrefix(decode[wire.PersonList](api.do("GET /v1/people", "").want(200)).People[1].CalendarURL, p.URL())
	calendar, err := ics.ParseCalendar(strings.NewReader(api.do("GET "+link, "").want(200, "VERSION:2.0\r\n").body))
	must(t, err)
	start, err := calendar.Events()[0].GetStartAt()
	if must(t, err); len(calendar.Events()) != 13 || !start.Equal(time.Date(2027, 3, 8, 8, 0, 0, 0, time.UTC)) {
		t.Errorf("%d shifts, from %v", len(calendar.Events()), start)
	}
	api.do("GET "+strings.Replace(link, "/bo/", "/ann/", 1), "").want(404)
}

func TestOneCommandRunsSeveralClocksAndTheReportCountsEach(t *testing.T) {
	p, api := startTeam(t)
	for says, body := range map[string]string{
		`policies: there is no policy \"fixx\"`:  `{"action":"open","policies":["respond","fixx"],"key":"k"}`,
		`to_policy: there is no policy \"fixx\"`: `{"action":"move","policy":"fix","to_policy":"fixx","key":"k"}`,
		"in place of policy":                     `{"action":"open","policy":"fix","policies":["respond"],"key":"k"}`,
		"names fix twice":                        `{"action":"open","policies":["fix","fix"],"key":"k"}`,
		"to_policy: is required":                 `{"action":"move","policy":"fix","key":"k"}`,
	} {
		api.do("POST /v1/tickets", body).want(400, says)
	}
	api.do("POST /v1/tickets", `{"action":"open","policies":["respond","fix"],"key":"k","data":{"tier":"gold"}}`).want(202, `{"ids":["k"]}`)
	p.Advance(2 * time.Hour)
	api.do("GET /v1/tickets/fix/k", "").want(200, `"elapsed_seconds":7200,"remaining_seconds":21600,"breach_at":"2027-03-01T17:00:00Z","breached":false`)
	api.do("POST /v1/tickets", `{"action":"resolve","policies":["respond","fix"],"key":"k"}`).want(202)
	api.do("GET /v1/reports/sla?by=data.tier", "").want(200, `[{"group":"gold","resolved":2,"met":1,"breached":1,"p50_seconds":7200,"p90_seconds":7200}]`)
	p.Advance(399 * 24 * time.Hour)
	api.do("GET /v1/reports/sla?policy=respond&since=2027-03-01&by=data.tier", "").want(200, `"group":"gold","resolved":1,"met":0`)
	api.do("GET /v1/reports/sla?until=2027-03-01", "").want(200, `{"rows":[]}`)
	api.do("GET /v1/reports/sla?policy=sales", "").want(404)
	api.do("GET /v1/reports/sla?by=tier", "").want(400, `"field":"by"`)
}

func TestAPolicyTakesCommandsFromItsSourceInOrder(t *testing.T) {
	p, api := startTeam(t)
	js, err := jetstream.New(p.Conn())
	must(t, err)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "TICKETS", Subjects: []string{"tickets"}})
	must(t, err)
	want := []wire.Action{"open", "pause", "resume", "resolve", "reopen"}
	for _, action := range slices.Insert(slices.Clone(want), 2, "nonsense") {
		_, err := js.Publish(t.Context(), "tickets", fmt.Appendf(nil, `{"action":%q,"key":"k"}`, action))
		must(t, err)
	}
	var got []wire.Action
	for _, e := range sentTo[wire.ChangeEvent](t, p, "app") {
		got = append(got, e.Action)
	}
	if !slices.Equal(got, want) {
		t.Errorf("on_change got %q", got)
	}
	_, err = stream.Consumer(t.Context(), "SLUICE_COMMANDS_fix")
	must(t, err)
	api.do("PUT /v1/config", strings.Replace(teamConfig, "source: { stream: TICKETS }", "", 1)).want(200)
	if _, err := stream.Consumer(t.Context(), "SLUICE_COMMANDS_fix"); err == nil {
		t.Error("the consumer outlives its source")
	}
}
