package ladder

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

const paging = `on_due: crm, levels: [
  {after: 1h, name: page, priority: 2, notify: [{route: mail, to: "{{.data.owner}}"}, {route: mail, to: boss},
    {route: chat, text: "{{.summary}} {{.ack_url}}"}]},
  {after: 2h, name: again, priority: 1, notify: [{route: mail, to: boss}]}]`

func openOwned(d *desk) {
	d.do(wire.Command{Action: wire.ActionOpen, Summary: "disk\r\n<full>", Data: []byte("{\n\"owner\": \"ann\"}")})
}

func payloadOf(d *desk, r rec) (e wire.DueEvent) {
	d.must(json.Unmarshal(r.Payload, &e))
	return e
}

func outline(records []rec) (lines []string) {
	for _, r := range records {
		if r.Cancel.Action == record.ControlCancel {
			lines = append(lines, "withdraw "+r.Cancel.Route)
		} else {
			lines = append(lines, r.Route+":"+r.To)
		}
	}
	return lines
}

func TestALevelWithThreeRecipientsIsOneEvent(t *testing.T) {
	d := newDesk(t, paging)
	openOwned(d)
	d.runTo(1 * h)
	d.fired("page@1h")
	d.history("open", "level")
	got, event := d.lastRecords(), d.sent[0].Event
	d.same("records", outline(got), []string{"mail:ann", "mail:boss", "chat:", "crm:k"})
	d.same("the event's text", event.Text, "disk <full> [page] p k "+event.AckURL)
	d.same("a plain notice", string(got[0].Payload), string(AppendEvent(nil, &event)))
	d.same("a notice's own text", payloadOf(d, got[2]).Text, "disk\r\n<full> "+event.AckURL)
	d.same("a notice's priority", got[0].Priority, 2)
	d.same("on_due's tag", got[3].Tag, "")
	if got[0].ID == got[1].ID || strings.Contains(string(got[0].Payload), "\n") {
		t.Errorf("ids %q and %q, payload %s", got[0].ID, got[1].ID, got[0].Payload)
	}
}

func TestStoppingTheClockWithdrawsNoticesOnce(t *testing.T) {
	for _, action := range []wire.Action{wire.ActionAck, wire.ActionPause, wire.ActionResolve} {
		d := newDesk(t, paging)
		openOwned(d)
		d.runTo(1 * h)
		tag := d.lastRecords()[0].Tag
		d.at(3*h, action)
		d.same("records", outline(d.lastRecords()), []string{"withdraw chat", "withdraw mail"})
		d.same("the withdrawal", d.lastRecords()[0].Cancel, record.Control{Action: record.ControlCancel, Route: "chat", Tag: tag})
		d.at(4*h, wire.ActionResolve)
		d.same("entries", len(d.sent), 3)
	}
}

func TestThoseNotifiedHearOfTheAckAndTheResolve(t *testing.T) {
	d := newDesk(t, "follow_up: true, "+paging)
	openOwned(d)
	d.at(3*h, wire.ActionAck)
	acked, last := d.followUps(), d.sent[len(d.sent)-1]
	d.same("on the ack", outline(append(d.lastRecords(), acked...)), []string{"withdraw chat", "withdraw mail", "mail:ann", "mail:boss", "chat:"})
	d.same("what the boss was sent", last.NoticeIDs(last.FollowUps[1]), []string{records(d, d.sent[0])[1].ID, records(d, d.sent[1])[0].ID})
	d.same("with one of them told", outline(records(d, last.FollowUp([]bool{false, true, false}))), []string{"mail:boss"})
	d.at(4*h, wire.ActionAck)
	d.at(4*h, wire.ActionPause)
	d.at(5*h, wire.ActionResolve)
	resolved := d.followUps()
	d.same("on the resolve", outline(resolved), []string{"mail:ann", "mail:boss", "chat:"})
	d.same("entries", len(d.sent), 4)
	d.fired("page@1h", "again@2h")
	d.same("the text", payloadOf(d, acked[2]).Text, "disk <full> [acked] p k")
	d.same("follow_up", payloadOf(d, resolved[0]).FollowUp, wire.TicketResolved)
	if acked[0].ID == resolved[0].ID {
		t.Error("the second follow-up would be dropped as a repeat")
	}
}

func TestAQuietOpenSetsTheLevelWithoutNotices(t *testing.T) {
	d := newDesk(t, "follow_up: true, "+paging)
	d.do(wire.Command{Action: wire.ActionOpen, At: monday.Add(-1 * h), Quiet: true})
	d.runTo(0)
	d.same("for the overdue level", outline(d.lastRecords()), []string{"crm:k"})
	d.same("lateness counts from", d.sent[0].LateFrom, monday)
	d.runTo(1 * h)
	d.same("for the next", outline(d.lastRecords()), []string{"mail:boss", "crm:k"})
}

func TestAFailedTemplateSpoilsOnlyItsOwnNotice(t *testing.T) {
	for data, fault := range map[string]string{`{}`: ".data.owner is missing", `{"owner":"` + strings.Repeat("x", 256) + `"}`: "longer than 255"} {
		d := newDesk(t, paging)
		d.do(wire.Command{Action: wire.ActionOpen, Data: []byte(data)})
		d.runTo(1 * h)
		if got := d.lastRecords(); !strings.Contains(got[0].Fault, fault) || got[1].Fault != "" || got[2].Fault != "" {
			t.Errorf("the faults are %q, %q and %q", got[0].Fault, got[1].Fault, got[2].Fault)
		}
	}
}

// The desk checks each change against the size of a commit, and each notice against that of a payload.
func TestTheLargestTicketFitsEveryLaterForm(t *testing.T) {
	var levels []string
	for l := range 2 {
		var notify []string
		for n := range 100 {
			notify = append(notify, fmt.Sprintf(`{route: mail, to: "%d%02d{{.data.to}}", text: "%s"}`, l, n, strings.Repeat("{{.summary}}", []int{8, 1}[min(n, 1)])))
		}
		levels = append(levels, fmt.Sprintf("{after: %dh, name: l%[1]d, notify: [%s]}", l, strings.Join(notify, ",")))
	}
	d := newDesk(t, "follow_up: true, on_due: crm, levels: ["+strings.Join(levels, ",")+"]")
	data := `{"to":"` + strings.Repeat("🔥", 252) + `","rest":"`
	data += strings.Repeat("<", wire.MaxData-len(data)-2) + `"}`
	key := strings.Repeat("🔥", wire.MaxText)
	d.do(wire.Command{Action: wire.ActionOpen, Key: key, Summary: strings.Repeat("\x01", wire.MaxSummary), Data: []byte(data)})
	d.runTo(0)
	ends := *d.sent[0]
	ends.Notices = []Notice{ends.Notices[0], ends.Notices[99]}
	if got := records(d, &ends); got[0].Fault != "" || !strings.Contains(got[1].Fault, "room") {
		t.Errorf("the faults are %q and %q", got[0].Fault, got[1].Fault)
	}
	d.runTo(2 * h)
	d.do(wire.Command{Action: wire.ActionAck, Key: key})
	d.same("entries", len(d.sent), 3)
}

func TestEachSkippedLevelsRecipientsAreToldOnce(t *testing.T) {
	d := newDesk(t, paging)
	openOwned(d)
	d.wakeAt(3 * h)
	d.fired("again@2h page")
	d.same("records", outline(d.lastRecords()), []string{"mail:boss", "mail:ann", "chat:", "crm:k"})
}

func TestLevelsWithTooManyNoticesForOneEventFireAsSeveral(t *testing.T) {
	var levels []string
	for l := range 3 {
		levels = append(levels, fmt.Sprintf(`{after: %dh, name: l%[1]d, notify: [%s]}`, l, strings.Repeat(fmt.Sprintf(`{route: mail, to: "%d"},`, l), 100)))
	}
	d := newDesk(t, "levels: ["+strings.Join(levels, ",")+"]")
	d.at(0, wire.ActionOpen)
	d.wakeAt(3 * h)
	d.fired("l1@1h l0", "l2@2h")
}

func TestAnAckThatRunsOutAtTheLastLevelTellsItsPeopleAgain(t *testing.T) {
	d := newDesk(t, "ack_timeout: 2h, "+paging)
	openOwned(d)
	d.at(3*h, wire.ActionAck)
	d.runTo(24 * h)
	d.fired("page@1h", "again@2h", "again@5h")
	d.same("records", outline(d.lastRecords()), []string{"mail:boss", "crm:k"})
	d.history("open", "level", "level", "ack", "timeout", "level")
	d.at(25*h, wire.ActionAck)
	d.at(26*h, wire.ActionResume)
	d.runTo(48 * h)
	d.same("events after an ack that was resumed", d.ticket().Seq, uint64(3))
}

func TestAPageLeavesOutAToolsHash(t *testing.T) {
	d := newDesk(t, paging)
	d.do(wire.Command{Action: wire.ActionOpen, Key: strings.Repeat("f", 64), Summary: "[FIRING:1] DiskFull"})
	d.runTo(1 * h)
	d.same("the text", d.sent[0].Event.Text, "[FIRING:1] DiskFull [page] p "+d.sent[0].Event.AckURL)
}

func TestAMessageWithNoRoomIsLeftOutAndTheRestKeepTheirIDs(t *testing.T) {
	d := newDesk(t, paging)
	openOwned(d)
	d.runTo(1 * h)
	before := d.lastRecords()
	d.sent[0].Admit(func(route string, _ int) bool { return route != "mail" })
	d.same("records", d.lastRecords(), before[2:])
}

func TestASkippedLevelsNoticesKeepItsPriority(t *testing.T) {
	d := newDesk(t, `levels: [{after: 1h, name: page, priority: 1, notify: [{route: chat, to: ann}, {route: chat, to: bo}]},
	  {after: 2h, name: tell, priority: 4, notify: [{route: chat, to: bo}, {route: chat, to: boss}]}]`)
	d.at(0, wire.ActionOpen)
	d.wakeAt(3 * h)
	priorities := map[string]int{}
	for _, r := range d.lastRecords() {
		priorities[r.To] = r.Priority
	}
	d.same("the priorities", priorities, map[string]int{"ann": 1, "bo": 1, "boss": 4})
}
