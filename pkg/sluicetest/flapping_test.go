package sluicetest_test

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/sluicetest"
	"github.com/sluice/sluice/pkg/wire"
)

// alert is one ticket of a policy with reopen_within. Ann hands over to Bo at half past nine.
type alert struct {
	*sluicetest.Pipeline
	t *testing.T
}

func newAlert(t *testing.T, settings string) alert {
	return alert{t: t, Pipeline: sluicetest.Start(t, `
routes: { sms: { connectors: [{ name: a, http: { url: "https://sms.example/" } }] } }
people:
  ann: [{ route: sms, to: ann }, { route: sms, to: ann-at-home, after: 5m }]
  bo: [{ route: sms, to: bo }]
  cy: [{ route: sms, to: cy }]
schedules: { primary: { zone: UTC, layers: [{ people: [ann, bo], from: "2027-01-03 09:30", every: 1d }] } }
policies: { oncall: { reopen_within: 10m, `+settings+` } }`, sluicetest.At(mondayAtNine))}
}

func (a alert) after(d time.Duration, c wire.Command) {
	a.t.Helper()
	a.Advance(d)
	c.Policy, c.Key = "oncall", "disk"
	command(a.t, a.Pipeline, c)
}

// flap resolves it after d, and opens it again a minute later.
func (a alert) flap(d time.Duration) {
	a.t.Helper()
	a.after(d, resolveAlert)
	a.after(time.Minute, openAlert)
}

func (a alert) paged(want string) {
	a.t.Helper()
	a.Advance(20 * time.Minute)
	equal(a.t, "pages", timeline(a.Requests("sms")), want)
}

var openAlert, resolveAlert = wire.Command{Action: wire.ActionOpen}, wire.Command{Action: wire.ActionResolve}

const pageBo = "levels: [{ after: 0s, name: page, notify: [{ person: bo }] }, { after: 2m, name: high }]"

func TestAnAlertThatComesBackSendsThePageThatWasWithdrawn(t *testing.T) {
	for name, resolvedAfter := range map[string]time.Duration{"at its level": time.Minute, "past it": 3 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			a := newAlert(t, pageBo)
			_, err := a.Client().Routes.Pause(t.Context(), "sms")
			must(t, err)
			a.after(0, openAlert)
			a.flap(resolvedAfter)
			a.after(time.Second, resolveAlert)
			_, err = a.Client().Routes.Resume(t.Context(), "sms")
			must(t, err)
			a.Advance(time.Minute)
			equal(t, "pages while it is resolved", len(a.Requests("sms")), 0)
			a.after(0, openAlert)
			a.flap(time.Minute)
			a.paged("bo@0")
			equal(t, "due events", len(a.Due("oncall")), 2)
		})
	}
}

func TestAPageThatWasWithdrawnInFlightIsRetriedIfTheAlertComesBack(t *testing.T) {
	a := newAlert(t, pageBo)
	a.Respond("sms", func(wire.Request) sluicetest.Answer {
		return sluicetest.Answer{Status: http.StatusServiceUnavailable, Delay: 5 * time.Second}
	})
	a.after(0, openAlert)
	a.after(time.Second, resolveAlert)
	a.after(time.Second, openAlert)
	a.Respond("sms", nil)
	a.Advance(time.Hour)
	equal(t, "requests", len(a.Requests("sms")), 2)
}

func TestAPersonsLaterStepKeepsItsTimeThroughAFlap(t *testing.T) {
	a := newAlert(t, "levels: [{ after: 0s, name: page, notify: [{ person: ann }] }]")
	a.after(0, wire.Command{Action: wire.ActionOpen, At: mondayAtNine.Add(-time.Hour)})
	a.flap(time.Minute)
	a.flap(time.Minute)
	a.paged("ann@0 ann-at-home@300")
}

func TestAnAlertThatComesBackPagesNobodyTwice(t *testing.T) {
	t.Run("after a hand-over", func(t *testing.T) {
		a := newAlert(t, "levels: [{ after: 0s, name: page, notify: [{ schedule: primary }] }, { after: 1m, name: all, notify: [{ person: cy }] }]")
		a.after(0, openAlert)
		a.flap(29*time.Minute + 30*time.Second)
		a.paged("ann@0 cy@60 ann-at-home@300")
	})
	t.Run("with other data", func(t *testing.T) {
		a := newAlert(t, `levels: [{ after: 0s, name: page, notify: [{ person: bo, when: '{{.data.all}}' }, { person: cy }] }]`)
		a.after(0, wire.Command{Action: wire.ActionOpen, Data: json.RawMessage(`{"all": true}`)})
		a.after(time.Minute, resolveAlert)
		a.after(time.Minute, wire.Command{Action: wire.ActionOpen, Data: json.RawMessage(`{"all": false}`)})
		a.Advance(time.Hour)
		equal(t, "requests", len(a.Requests("sms")), 2)
	})
	t.Run("once the page's id is forgotten", func(t *testing.T) {
		a := newAlert(t, pageBo)
		a.after(0, openAlert)
		a.flap(30 * time.Hour)
		a.paged("bo@0")
	})
	t.Run("nor tells them twice that it is resolved", func(t *testing.T) {
		a := newAlert(t, "follow_up: true, "+pageBo)
		a.after(0, openAlert)
		a.flap(time.Minute)
		a.flap(time.Minute)
		a.paged("bo@0 bo@60")
	})
}
