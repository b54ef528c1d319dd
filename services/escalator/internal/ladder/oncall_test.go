package ladder

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

const onCall = `
people:
  ann: [{route: chat, to: ann}, {route: mail, to: ann, after: 5m}]
  bo: [{route: chat, to: bo}]
schedules:
  primary: {zone: UTC, layers: [{people: [ann, bo], from: "2027-03-01 09:00", every: 1d}]}
policies:
  p:
    levels:
      - {after: 0s, name: page, priority: 1, notify: [{schedule: primary}, {person: ann, when: '{{eq .data.severity "critical"}}'}]}
      - {after: 10m, name: all, notify: [{person: bo, text: "{{.person}} {{.ack_url}}"}]}
      - {after: 1h, name: last}
`

func page(t *testing.T, offset time.Duration, data string) *desk {
	d := deskWith(t, onCall)
	d.runTo(offset)
	d.do(wire.Command{Action: wire.ActionOpen, Data: []byte(data)})
	d.runTo(offset)
	return d
}

func TestWhoeverIsOnCallGetsEachOfTheirStepsWithTheirOwnLink(t *testing.T) {
	d := page(t, 10*h, `{"severity":"critical"}`)
	got := d.lastRecords()
	d.same("records", outline(got), []string{"chat:ann", "mail:ann"})
	d.same("when they leave", []time.Time{got[0].SendAt, got[1].SendAt}, []time.Time{{}, monday.Add(10*h + 5*time.Minute)})
	link := func(person string) string {
		return testOptions.AckURL(acklink.Claim{Ticket: d.link(), Person: acklink.PersonID(person)})
	}
	e := payloadOf(d, got[1])
	d.same("the payload", []string{e.Person, e.AckURL, e.Text}, []string{"ann", link("ann"), "[page] p k " + link("ann")})
	d.runTo(10*h + 10*time.Minute)
	d.same("a text of its own", payloadOf(d, d.lastRecords()[0]).Text, "bo "+link("bo"))
	d.do(wire.Command{Action: wire.ActionAck})
	d.same("what an ack withdraws", outline(d.lastRecords()), []string{"withdraw chat", "withdraw mail"})
}

func TestWhenChoosesRecipients(t *testing.T) {
	d := page(t, 34*h, `{"severity":"info"}`)
	d.same("when it is false", outline(d.lastRecords()), []string{"chat:bo"})
	d = page(t, 34*h, `{"severity":"critical"}`)
	d.same("when it is true", outline(d.lastRecords()), []string{"chat:bo", "chat:ann", "mail:ann"})
	d = page(t, 34*h, `{}`)
	if got := d.lastRecords(); got[0].Fault != "" || !strings.Contains(got[1].Fault, "when: ") {
		t.Errorf("the faults are %q and %q", got[0].Fault, got[1].Fault)
	}
}

func TestAGapBringsTheNextLevelForward(t *testing.T) {
	d := page(t, 2*h, `{"severity":"info"}`)
	d.same("who is told", outline(d.lastRecords()), []string{"chat:bo"})
	d.runTo(4 * h)
	d.fired("page@2h", "all@2h", "last@3h")
}

func TestTheMostUrgentFireFirstAndPoliciesTakeTurns(t *testing.T) {
	d := deskWith(t, `policies:
  wave: {levels: [{after: 1h, name: low, priority: 4}]}
  other: {levels: [{after: 1h, name: low, priority: 4}]}
  page: {levels: [{after: 0s, name: low, priority: 4}, {after: 1m, name: page, priority: 1}]}`)
	for i, policy := range []string{"wave", "wave", "wave", "wave", "other", "other"} {
		d.runTo(time.Duration(i))
		d.do(wire.Command{Action: wire.ActionOpen, Policy: policy, Key: fmt.Sprint(i)})
	}
	d.now = monday.Add(3 * h)
	d.do(wire.Command{Action: wire.ActionOpen, Policy: "page", Key: "6", At: monday.Add(2 * h)})
	for _, want := range []bool{true, false} {
		change, served := d.set.Step(record.Instant(d.now), record.Instant(d.now), true)
		d.record(change)
		d.same("whether an urgent one was served", served, want)
	}
	d.wakeAt(3 * h)
	order := ""
	for _, out := range d.sent {
		order += out.Event.Key
	}
	d.same("the order", order, "6041523")
}
