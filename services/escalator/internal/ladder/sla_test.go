package ladder

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

const helpDesk = `
policies:
  p:
    on_due: crm
    on_change: crm
    levels:
      - {after: 4h, name: nudge, notify: [{route: chat}]}
      - {after: 6h, name: warning, notify: [{route: chat}]}
      - {after: 8h, name: breached, breach: true, notify: [{route: mail}]}
  slow: {on_change: chat, levels: [{after: 24h, name: breached, breach: true}]}
  fast: {levels: [{after: 1h, name: warning}, {after: 2h, name: breached, breach: true}]}
`

// clock checks the time used and remaining, in hours, and whether the ticket has breached.
func (d *desk) clock(elapsed, remaining float64, breached bool) {
	d.Helper()
	got := d.ticket()
	d.same("used, remaining and breached", []any{got.ElapsedSeconds / 3600, *got.RemainingSeconds / 3600, got.Breached}, []any{elapsed, remaining, breached})
}

func (d *desk) move(offset time.Duration, to string) {
	d.Helper()
	d.runTo(offset)
	d.do(wire.Command{Action: wire.ActionMove, ToPolicy: to})
}

func TestAnAckMutesNoticesButNotTheBreach(t *testing.T) {
	d := deskWith(t, helpDesk)
	d.at(0, wire.ActionOpen)
	d.runTo(5 * h)
	d.do(wire.Command{Action: wire.ActionAck, Link: d.link()})
	d.runTo(6 * h)
	d.clock(6, 2, false)
	d.same("when it will breach", d.ticket().BreachAt, monday.Add(8*h))
	d.same("the warning", outline(d.lastRecords()), []string{"crm:k"})
	d.runTo(8 * h)
	d.clock(8, 0, true)
	breach := d.lastRecords()
	d.same("the breach", outline(breach), []string{"mail:", "crm:k"})
	d.same("its event", payloadOf(d, breach[0]).Breach, true)

	d.at(9*h, wire.ActionResume)
	d.sent = nil
	d.at(10*h, wire.ActionAck)
	d.same("what an ack withdraws", len(d.sent[0].Withdraw), 0)
	d.at(11*h, wire.ActionResolve)
	d.same("what a resolve does", records(d, d.sent[1])[1].Cancel.Tag, breach[0].Tag)
}

func TestAckStopStopsAnSLAsClock(t *testing.T) {
	d := newDesk(t, "ack: stop, levels: [{after: 8h, name: late, breach: true}]")
	d.at(0, wire.ActionOpen)
	d.at(3*h, wire.ActionAck)
	d.runTo(20 * h)
	d.clock(3, 5, false)
}

func TestAnAckNeverEndsAPause(t *testing.T) {
	d := newDesk(t, "ack_timeout: 1h, "+usualLevels)
	d.at(0, wire.ActionOpen)
	d.at(1*h, wire.ActionPause)
	d.at(2*h, wire.ActionAck)
	d.runTo(100 * h)
	d.fired()
	d.same("the state", d.ticket().State, wire.TicketPaused)
}

func TestABreachGoesByTheTimeUsedWhetherOrNotItFired(t *testing.T) {
	d := newDesk(t, "calendar: c, levels: [{after: 8h, name: late, breach: true}]", office)
	d.now = monday.Add(100 * h)
	d.do(dated(wire.ActionOpen, 0))
	d.do(dated(wire.ActionResolve, 20*h)) // the time ran out at closing
	d.wakeAt(100 * h)
	d.fired()
	d.clock(8, 0, true)
	d.do(dated(wire.ActionPause, 16*h))
	d.clock(7, 1, false)
}

func TestAMoveCarriesTheTimeUsed(t *testing.T) {
	d := deskWith(t, helpDesk)
	d.at(0, wire.ActionOpen)
	d.runTo(4 * h)
	link := d.link()
	d.move(5*h, "slow")
	d.runTo(23 * h)
	d.clock(23, 1, false)
	d.same("counts", d.set.Counts(), map[string]wire.TicketCounts{"slow": {Open: 1}})
	d.do(wire.Command{Action: wire.ActionAck, Link: link})
	d.do(wire.Command{Action: wire.ActionResolve}) // which names the old policy
	d.fired("nudge@4h")
	d.history("open", "level", "move", "ack", "resolve")
	d.same("the report", d.report(""), []string{"slow 1 0 23h0m0s"})
}

func TestWhatIsOverdueFiresAsOfTheMoveAndABreachStands(t *testing.T) {
	d := deskWith(t, helpDesk)
	d.at(0, wire.ActionOpen)
	d.move(3*h, "fast")
	d.move(4*h, "slow")
	d.fired("breached@3h warning")
	d.clock(4, 0, true)
}

func TestAMoveLeavesATicketBesideItAlone(t *testing.T) {
	d := deskWith(t, helpDesk)
	d.at(0, wire.ActionOpen)
	d.do(wire.Command{Action: wire.ActionOpen, Policy: "slow"})
	d.move(1*h, "slow")
	d.history("open", "ignored")
	d.same("counts", d.set.Counts(), map[string]wire.TicketCounts{"p": {Open: 1}, "slow": {Open: 1}})
}

func TestAMoveTakesOverFromATicketThatEndedEarlier(t *testing.T) {
	for _, commands := range []int{1, 2 * MaxCommands} {
		d := deskWith(t, helpDesk)
		for range commands {
			d.do(wire.Command{Action: wire.ActionTouch, Policy: "slow"})
		}
		d.runTo(1 * h)
		d.do(wire.Command{Action: wire.ActionResolve, Policy: "slow"})
		d.at(2*h, wire.ActionOpen)
		d.move(4*h, "slow")
		d.same("counts", d.set.Counts(), map[string]wire.TicketCounts{"slow": {Open: 1}})
		d.same("counts after a restart", d.restored.Counts(), d.set.Counts())
		d.same("the report", d.report(""), []string{"slow 1 0 1h0m0s"})
		d.clock(2, 22, false)
	}
}

func TestAMoveOfAnUnknownTicketTouchesNoOther(t *testing.T) {
	d := deskWith(t, helpDesk)
	d.at(0, wire.ActionOpen)
	d.do(wire.Command{Action: wire.ActionMove, Policy: "slow", ToPolicy: "p", At: monday.Add(h)})
	d.history("open")
}

func TestAReopenGoesOnWithTheTimeLevelAndData(t *testing.T) {
	d := deskWith(t, helpDesk)
	d.do(wire.Command{Action: wire.ActionOpen, Data: []byte(`{"tier":"gold"}`)})
	d.at(5*h, wire.ActionResolve)
	d.at(50*h, wire.ActionReopen)
	d.same("the report meanwhile", d.report(""), []string(nil))
	d.at(52*h, wire.ActionResolve)
	d.fired("nudge@4h", "warning@51h")
	d.same("the report", d.report("data.tier"), []string{"gold 1 0 7h0m0s"})
}

func TestAFlappingAlertStillEscalates(t *testing.T) {
	d := newDesk(t, "reopen_within: 10m, levels: [{after: 0s, name: page}, {after: 10m, name: all}]")
	for i := range 3 {
		d.at(time.Duration(i*10)*time.Minute, wire.ActionOpen)
		d.at(time.Duration(i*10+4)*time.Minute, wire.ActionResolve)
	}
	d.at(35*time.Minute, wire.ActionOpen)
	d.runTo(36 * time.Minute)
	d.fired("page@0s", "all@22m", "page@35m")
}

func TestATouchIsAHeartbeat(t *testing.T) {
	d := newDesk(t, "levels: [{after: 2h, name: silent, notify: [{route: chat}]}]")
	for i := range 2 * MaxCommands {
		d.at(time.Duration(i)*h, wire.ActionTouch)
	}
	d.at(70*h, wire.ActionAck)
	d.at(71*h, wire.ActionTouch)
	d.runTo(74 * h)
	d.do(wire.Command{Action: wire.ActionTouch})
	d.same("what it withdraws", outline(d.lastRecords()), []string{"withdraw chat"})
	d.at(75*h, wire.ActionPause)
	d.at(76*h, wire.ActionTouch)
	d.runTo(100 * h)
	d.fired("silent@65h", "silent@73h")
	d.history("open", "touch", "level", "ack", "touch", "level", "touch", "pause", "touch")
}

func TestOnChangeHearsOfEachCommandThatTakesEffect(t *testing.T) {
	d := deskWith(t, helpDesk)
	d.now = monday.Add(3 * h)
	d.do(wire.Command{Action: wire.ActionAck, At: monday.Add(h), By: "ann"})
	for range 2 {
		d.do(dated(wire.ActionOpen, 0))
		d.do(wire.Command{Action: wire.ActionPause})
	}
	d.do(wire.Command{Action: wire.ActionMove, ToPolicy: "slow"})
	d.do(wire.Command{Action: wire.ActionResolve})
	var got []string
	for _, out := range d.sent {
		for _, r := range records(d, out) {
			var e wire.ChangeEvent
			d.must(json.Unmarshal(r.Payload, &e))
			got = append(got, fmt.Sprintf("%s:%s %d %s %s%s %s %s %v", r.Route, r.To, e.Seq, e.Action, e.By, e.FromPolicy, e.Policy, e.State, e.ElapsedSeconds/3600))
		}
	}
	d.same("change events", got, []string{
		"crm:k 1 open  p acked 3", "crm:k 2 ack ann p acked 3", "crm:k 3 pause  p paused 3",
		"crm:k 4 move p slow paused 3", "chat:k 4 move p slow paused 3", "chat:k 5 resolve  slow resolved 3",
	})
}

func TestEachOpeningIsInTheReportOnceForItsTime(t *testing.T) {
	d := deskWith(t, helpDesk)
	const openings = 2 * MaxCommands
	for i := range openings {
		d.runTo(time.Duration(i*10) * h)
		d.do(wire.Command{Action: wire.ActionOpen, Data: fmt.Appendf(nil, `{"odd":%v}`, i%2 == 1)})
		d.runTo(time.Duration(i*10+1+i%2*8) * h)
		d.do(wire.Command{Action: wire.ActionResolve})
	}
	want, end := []string{"false 32 0 1h0m0s", "true 32 32 9h0m0s"}, d.now.Sub(monday)
	d.same("the report", d.report("data.odd"), want)
	d.runTo(end + Retention)
	d.same("once the ticket is forgotten", d.report("data.odd"), want)

	d.set, d.restored = d.restored, d.set
	d.set.Resume()
	d.same("after a restart", d.report("data.odd"), want)
	d.runTo(end + ReportRetention - 1)
	d.same("rows at the last moment", len(d.report("")), 1)
	d.runTo(end + ReportRetention)
	d.same("at the end", []any{d.report(""), d.set.Next(false), d.set.archive.bytes}, []any{[]string(nil), delayq.Never, 0})
}

func TestTheOldestOutcomesMakeRoom(t *testing.T) {
	d := deskWith(t, helpDesk)
	d.set.archive.maxBytes = 1000
	for i := range 100 {
		d.runTo(time.Duration(i*24) * h)
		d.do(wire.Command{Action: wire.ActionOpen, Key: fmt.Sprint(i)})
		d.do(wire.Command{Action: wire.ActionResolve, Key: fmt.Sprint(i)})
	}
	d.runTo(200 * 24 * h)
	if got := d.report("month"); len(got) != 2 || got[1] != "2027-06 8 0 0s" || d.set.archive.bytes > 1000 {
		t.Errorf("%d bytes hold %q", d.set.archive.bytes, got)
	}
}
