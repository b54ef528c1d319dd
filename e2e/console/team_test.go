//go:build browser

package console

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

const teamConfig = `
routes:
  sms: { connectors: [{ name: a, stdout: {} }] }
calendars:
  office: { zone: UTC, hours: { mon-fri: ["09:00-17:00"] } }
people:
  ann: [{ route: sms }]
  bo: [{ route: sms }]
  carmen: [{ route: sms }]
  dev: [{ route: sms }]
schedules:
  primary:
    zone: Europe/Berlin
    layers:
      - { people: [ann, bo], from: "2020-01-06 09:00", every: 7d }
      - { people: [carmen, dev], from: 2020-01-06, every: 1d, calendar: office }
  front-desk: { zone: UTC, layers: [{ people: [dev], from: 2020-01-06, calendar: office }] }
policies:
  support:
    levels: [{ after: 6h, name: warning }, { after: 8h, name: breached, priority: 1, breach: true }]
  slow:
    levels: [{ after: 72h, name: breached, breach: true }]
`

// team runs a Sluice with schedules, 300 resolved tickets of which 100 breached, and a few that are not resolved.
func team(t *testing.T) *harness.Sluice {
	s := harness.Serve(t, harness.Options{Config: teamConfig})
	ago := func(hours int) time.Time {
		return time.Now().Truncate(time.Minute).Add(-time.Duration(hours) * time.Hour)
	}
	var commands []wire.Command
	for i := range 300 {
		tier := []string{"gold", "silver", "silver", "free", "free", "free", "<b>trial</b>"}[i%7]
		commands = append(commands,
			wire.Command{Action: wire.ActionResolve, Policy: "support", Key: fmt.Sprint(i), At: ago(2*i + 20 - i%12)},
			wire.Command{Action: wire.ActionOpen, Policy: "support", Key: fmt.Sprint(i), At: ago(2*i + 20), Data: fmt.Appendf(nil, `{"tier":%q}`, tier)})
	}
	for i, summary := range []string{"Export stops at 10,000 rows", "Invoice shows the wrong VAT rate", "Cannot log in", "Add a billing contact"} {
		commands = append(commands, wire.Command{Action: wire.ActionOpen, Policy: "support", Key: fmt.Sprint("T-", i), Summary: summary, At: ago(10 - 3*i)})
	}
	must(t, s.Command(t.Context(), append(commands,
		wire.Command{Action: wire.ActionAck, Policy: "support", Key: "T-2", By: "ann"},
		wire.Command{Action: wire.ActionMove, Policy: "support", Key: "T-2", ToPolicy: "slow", By: "ann"})...))
	return s
}

func TestAnOverrideIsAddedAndRemoved(t *testing.T) {
	s := team(t)
	b := browse(t, s.URL)
	b.visit("oncall")
	b.rows(2)
	b.click("front-desk")
	b.see(".shift.gap", "Nobody")
	b.do(chromedp.Focus(chromedp.CSS("[name=person]")))
	b.press("b")
	b.click("Add")
	b.see(".figures", "On callbo")
	b.see(".shift.override", "bo")
	var now wire.OnCall
	if must(t, s.Call(b.ctx, http.MethodGet, "/v1/schedules/front-desk", nil, &now)); now.Person != "bo" {
		t.Errorf("the API says %+v", now)
	}
	b.click("Later")
	b.wait(`!document.querySelector(".shift.override")`)
	b.click("Remove the override for bo")
	b.click("Remove")
	b.rows(0)
}

func TestTheReportAndATicketsTimeToBreach(t *testing.T) {
	b := browse(t, team(t).URL)
	b.visit("report")
	b.see(".figures", "Resolved300Met200Breached100")
	b.do(chromedp.Focus(chromedp.CSS("[name=by]")))
	b.press("data.tier" + kb.Enter)
	b.rows(4)
	b.see(".bars", "<b>trial</b>")
	b.press("." + kb.Enter)
	b.see("[role=alert]", "must be policy")

	b.visit("tickets")
	b.see("tbody tr:first-child", "Breached")
	b.visit("ticket", "policy", "support", "key", "T-2")
	b.see(".figures", "To breach67h 5")
	b.see(".timeline", "Moved to slow by ann")
	b.visit("ticket", "policy", "support", "key", "1")
	b.see(".figures", "Met1h 00m used")
	b.click("Reopen 1")
	b.see(".title .badge", "Open")
}

func TestTheTeamsViewsFitInBothSchemes(t *testing.T) {
	s := team(t)
	override := fmt.Appendf(nil, `{"person": "dev", "until": %q}`, time.Now().Add(50*time.Hour).Format(time.RFC3339))
	must(t, s.Call(t.Context(), http.MethodPost, "/v1/schedules/primary/overrides", override, nil))
	b := browse(t, s.URL)
	for _, view := range [][]string{
		{"oncall"}, {"schedule", "schedule", "primary"}, {"schedule", "schedule", "front-desk"}, {"report", "by", "data.tier"}, {"report", "by", "week"},
		{"tickets", "policy", "support"}, {"ticket", "key", "T-2", "policy", "slow"},
	} {
		b.checkLooks(strings.Join(view[:min(len(view), 3)], "-"), view)
	}
}
