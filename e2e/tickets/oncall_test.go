package tickets

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// Nobody is on call in "future" during any run of these tests.
const onCall = `
people:
  ann: [{route: sms, to: ann}, {route: mail, to: ann, after: 1h}]
  bo: [{route: sms, to: bo}, {route: mail, to: bo, after: 100ms}]
schedules:
  primary: {zone: Europe/Berlin, layers: [{people: [ann], from: "2024-01-01 09:00"}]}
  future: {zone: UTC, layers: [{people: [ann], from: 2199-01-01}]}
policies:
  oncall:
    reopen_within: 10m
    levels:
      - {after: 0s, name: page, priority: 1, notify: [{schedule: primary}]}
      - {after: 2h, name: all, notify: [{person: bo, when: '{{eq .data.severity "critical"}}'}]}
  gap:
    levels: [{after: 0s, name: page, notify: [{schedule: future}]}, {after: 2h, name: all, notify: [{person: bo}]}]
`

func TestEachPersonGetsTheirStepsAndALinkOfTheirOwn(t *testing.T) {
	m := serve(t, onCall)
	m.post(`{"action":"open","policy":"oncall","key":"minor","at":%q,"data":{"severity":"warning"}}`, m.ago(3*h))
	m.notice("/sms/ann", 1)
	m.post(`{"action":"open","policy":"oncall","key":"major","at":%q,"data":{"severity":"critical"}}`, m.ago(3*h))
	ann, bo := m.notice("/sms/ann", 2), m.notice("/mail/bo", 1)
	if ann.AckURL == bo.AckURL || len(path.Base(bo.AckURL)) > 36 || bo.Key != "major" {
		t.Errorf("ann gets %+v, and bo %+v", ann, bo)
	}
	m.sentOnly("sms", "ann", "ann", "bo")

	harness.Must(t, m.Stop())
	harness.Must(t, m.Restart(t.Context()))
	m.fetch(http.MethodGet, ann.AckURL) // as a mail scanner does
	m.fetch(http.MethodPost, bo.AckURL)
	m.cli("ticket", "resolve", "oncall", "minor")
	if got := history(m.ticket("oncall", "major")); got != "open level ack:bo" {
		t.Errorf("the history is %q", got)
	}
	m.sentOnly("mail", "bo") // ann's later steps are withdrawn
}

func TestAnOverrideDecidesWhoIsPagedThroughAnApplyAndARestart(t *testing.T) {
	m := serve(t, onCall)
	var override wire.Override
	harness.Must(t, json.Unmarshal([]byte(m.cli("oncall", "override", "add", "primary", "bo", "--until", "8h", "--json")), &override))
	m.cli("apply", m.ConfigFile)
	harness.Must(t, m.Stop())
	harness.Must(t, m.Restart(t.Context()))

	for at, want := range map[string]string{m.ago(h): "ann", m.ago(-h): "bo", m.ago(-9 * h): "ann"} {
		var now wire.OnCall
		if harness.Must(t, m.Call(t.Context(), http.MethodGet, "/v1/schedules/primary?at="+at, nil, &now)); now.Person != want {
			t.Errorf("at %s, %+v is on call", at, now)
		}
	}
	var people wire.PersonList
	harness.Must(t, json.Unmarshal([]byte(m.cli("oncall", "people", "--json")), &people))
	if shifts := m.fetch(http.MethodGet, people.People[1].CalendarURL); !strings.Contains(shifts, "DTEND:"+override.Until.UTC().Format("20060102T150405Z")) {
		t.Errorf("bo's shifts are:\n%s", shifts)
	}

	m.cli("ticket", "open", "oncall", "first")
	m.notice("/sms/bo", 1)
	m.cli("oncall", "override", "delete", "primary", override.ID)
	m.cli("ticket", "open", "oncall", "second")
	m.sentOnly("sms", "ann", "bo")
}

func TestWithNobodyOnCallTheNextLevelFiresAtOnce(t *testing.T) {
	m := serve(t, onCall)
	m.await("The schedule future has 1 gap", func() string { return m.cli("check", m.ConfigFile) })
	m.cli("ticket", "open", "gap", "k")
	if page := m.notice("/sms/bo", 1); page.Level != "all" {
		t.Errorf("the page is %+v", page)
	}
	status, err := m.Status(t.Context())
	if harness.Must(t, err); !strings.Contains(fmt.Sprint(status.Problems), "the schedule future had nobody on call") {
		t.Errorf("the problems are %q", status.Problems)
	}
}

func TestAFlappingAlertStillEscalates(t *testing.T) {
	m := serve(t, onCall)
	for ago := 3 * h; ago > 0; ago -= h / 2 { // up for 25 minutes in each 30
		m.post(`{"action":"open","policy":"oncall","key":"k","at":%q,"data":{"severity":"critical"}} {"action":"resolve","policy":"oncall","key":"k","at":%q}`,
			m.ago(ago), m.ago(ago-25*h/60))
	}
	m.dated("open", "oncall", "k", 0)
	if page := m.notice("/sms/bo", 1); page.Level != "all" || !page.OpenedAt.Equal(m.began.Add(-3*h)) {
		t.Errorf("the page is %+v", page)
	}
}
