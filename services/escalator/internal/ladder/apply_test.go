package ladder

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

func TestAckAndPauseStopTheClock(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.at(0, wire.ActionOpen)
	d.at(2*h, wire.ActionAck)
	d.same("the timer", d.set.Next(false), delayq.Never)
	d.at(5*h, wire.ActionPause)
	d.at(12*h, wire.ActionResume)
	d.runTo(19 * h)
	d.do(wire.Command{Action: wire.ActionPause, Until: monday.Add(30 * h)})
	d.same("until", d.ticket().Until, monday.Add(30*h))
	d.runTo(33 * h)
	d.fired("low@18h", "medium@33h")
	d.history("open", "ack", "pause", "resume", "level", "pause", "timeout", "level")
}

func TestAnAckTimesOutAndASecondOneIsHarmless(t *testing.T) {
	d := newDesk(t, "ack_timeout: 2h, "+usualLevels)
	d.at(0, wire.ActionOpen)
	d.at(7*h, wire.ActionAck)
	d.at(8*h, wire.ActionAck)
	d.runTo(10 * h)
	d.fired("low@10h")
	d.history("open", "ack", "timeout", "level")
}

func TestAnAckAfterATimeoutThatWasNotServedCounts(t *testing.T) {
	d := newDesk(t, "ack_timeout: 2h, "+usualLevels)
	d.at(0, wire.ActionOpen)
	d.at(1*h, wire.ActionAck)
	d.now = monday.Add(5 * h)
	d.do(wire.Command{Action: wire.ActionAck})
	d.runTo(12 * h)
	d.fired("low@12h") // the clock ran from 0 to 1, from 3 to 5, and from 7
}

func TestALevelThatAnAckBeatFiresOnResume(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.at(0, wire.ActionOpen)
	d.now = monday.Add(9 * h)
	d.do(wire.Command{Action: wire.ActionAck})
	d.wakeAt(30 * h)
	d.fired()
	d.at(40*h, wire.ActionResume)
	d.runTo(43 * h)
	d.fired("low@40h", "medium@43h")
}

func TestResolveBeatsARacingAck(t *testing.T) {
	ack := wire.Command{Action: wire.ActionAck, At: monday.Add(2 * h), Until: monday.Add(4 * h)}
	resolve := wire.Command{Action: wire.ActionResolve, At: monday.Add(1 * h)}
	for _, race := range [][]wire.Command{{ack, resolve}, {resolve, ack}} {
		d := newDesk(t, usualLevels)
		d.at(0, wire.ActionOpen)
		d.runTo(3 * h)
		d.do(race[0])
		d.do(race[1])
		d.runTo(3*h + Retention - 1)
		d.fired()
		d.same("state", d.ticket().State, wire.TicketResolved)
		d.runTo(3*h + Retention)
		if d.ticket() != nil || d.set.Totals() != (Totals{}) {
			t.Errorf("after its retention: %+v, totals %v", d.ticket(), d.set.Totals())
		}
	}
}

func TestARepeatedOpenOnlyUpdates(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.do(wire.Command{Action: wire.ActionOpen, Summary: "first", Data: []byte(`{"a":1}`)})
	d.at(1*h, wire.ActionAck)
	d.at(2*h, wire.ActionOpen)
	d.do(wire.Command{Action: wire.ActionOpen, Summary: "second"})
	d.runTo(100 * h)
	d.fired()
	got := d.ticket()
	d.same("the ticket", []any{got.State, got.OpenedAt, got.Summary, string(got.Data)}, []any{wire.TicketAcked, monday, "second", `{"a":1}`})
	d.history("open", "ack", "update")
}

func TestRepeatsChangeNothingAndHistorySaysWhatWasIgnored(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.at(1*h, wire.ActionOpen)
	d.at(2*h, wire.ActionAck)
	d.at(3*h, wire.ActionResume)
	d.do(wire.Command{Action: wire.ActionAck, At: monday.Add(2 * h)})
	d.do(wire.Command{Action: wire.ActionResolve, At: monday})
	d.at(10*h, wire.ActionResolve)
	d.do(wire.Command{Action: wire.ActionOpen, At: monday.Add(1 * h)})
	d.fired("low@10h")
	d.same("state", d.ticket().State, wire.TicketResolved)
	d.at(11*h, wire.ActionPause)
	d.history("ignored", "open", "ack", "resume", "level", "resolve", "ignored")
	if note := d.ticket().History[0].Note; !strings.HasPrefix(note, "resolve changed nothing") {
		t.Errorf("the note is %q", note)
	}
}

func TestALevelDoesNotMakeAnEarlierAckStale(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.at(0, wire.ActionOpen)
	d.runTo(9 * h)
	d.do(wire.Command{Action: wire.ActionAck, At: monday.Add(7 * h)})
	d.at(10*h, wire.ActionResume)
	d.runTo(15 * h)
	d.fired("low@8h", "medium@15h")
}

func TestUndatedCommandsKeepTheirOrderWhateverTheClocksSay(t *testing.T) {
	d := newDesk(t, usualLevels)
	for i, action := range []wire.Action{wire.ActionOpen, wire.ActionAck, wire.ActionResume, wire.ActionResolve, wire.ActionOpen} {
		d.now = monday.Add(-time.Duration(i) * time.Second) // each replica is further behind
		d.do(wire.Command{Action: action})
	}
	d.history("open", "ack", "resume", "resolve", "open")
}

func TestAnOpenDatedAheadStartsThen(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.do(wire.Command{Action: wire.ActionOpen, At: monday.Add(48 * h)})
	d.do(wire.Command{Action: wire.ActionPause})
	d.do(wire.Command{Action: wire.ActionResume})
	d.runTo(56 * h)
	d.fired("low@56h")
}

func TestOpenAfterResolveStartsAfreshAndOldLinksDie(t *testing.T) {
	d := newDesk(t, "levels: [{after: 0s, name: now}, {after: 1h, name: later}]")
	d.do(wire.Command{Action: wire.ActionOpen})
	d.runTo(0)
	first, link := d.ticket().Opening, d.link()
	d.do(wire.Command{Action: wire.ActionResolve})
	d.do(wire.Command{Action: wire.ActionOpen})
	d.do(wire.Command{Action: wire.ActionAck, Opening: first})
	d.do(wire.Command{Action: wire.ActionAck, Link: link})
	d.runTo(0)
	d.fired("now@0s", "now@0s")
	if a, b := d.sent[0], d.sent[1]; a.Event.ID == b.Event.ID || a.Tag == b.Tag || a.Event.AckURL == b.Event.AckURL || b.Event.Seq != 2 {
		t.Errorf("two openings at one instant are not told apart:\n%+v\n%+v", a, b)
	}
	d.do(wire.Command{Action: wire.ActionAck, Link: d.link()})
	d.history("open", "level", "resolve", "open", "ignored", "level", "ack")
}

func TestOnlyAnOpenShowsATicket(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.at(0, wire.ActionAck)
	d.at(0, wire.ActionResolve)
	d.same("counts", d.set.Counts(), map[string]wire.TicketCounts{})
}

func TestHistoryIsBounded(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.at(0, wire.ActionOpen)
	for at := time.Duration(0); at < 100*time.Second; at += time.Second {
		d.at(at, wire.ActionAck)
		d.at(at, wire.ActionResume)
	}
	history := d.ticket().History
	d.same("entries", len(history), MaxHistory)
	d.same("the last", history[MaxHistory-1], wire.TicketEvent{At: monday.Add(99 * time.Second), Event: "resume"})
}
