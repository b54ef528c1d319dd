package ladder

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

const office = `zone: UTC, hours: {mon-fri: ["09:00-17:00"]}`

func TestEachLevelFiresOnceAndNeverEarly(t *testing.T) {
	d := newDesk(t, usualLevels)
	const start = 871 * time.Millisecond
	d.at(start, wire.ActionOpen)
	for i, after := range []time.Duration{8 * h, 12 * h, 16 * h, 20 * h} {
		d.same("next due", d.ticket().NextDueAt, monday.Add(start+after))
		d.wakeAt(start + after - 1)
		d.same("events a nanosecond early", len(d.sent), i)
		d.wakeAt(start + after + time.Duration(i)*time.Minute) // lateness does not add up
		d.same("events", len(d.sent), i+1)
		d.same("priority", d.ticket().Priority, 4-i)
		d.same("seq", d.sent[i].Event.Seq, uint64(i+1))
	}
	d.same("the timer at the top", d.set.Next(false), delayq.Never)
}

func TestNoMinuteIsLostAtMidnight(t *testing.T) {
	d := newDesk(t, "calendar: c, "+usualLevels, `zone: UTC, hours: {mon-sun: ["00:00-24:00"]}`)
	d.at(20*h, wire.ActionOpen)
	d.runTo(28 * h)
	d.fired("low@28h")
}

func TestALevelWaitsOutAWeekendAndAClockChange(t *testing.T) {
	d := newDesk(t, "calendar: c, levels: [{after: 1h, name: a}]", `zone: Europe/London, hours: {mon-fri: ["08:30-17:30"]}`)
	d.do(wire.Command{Action: wire.ActionOpen, At: time.Date(2023, 10, 27, 16, 0, 0, 0, time.UTC)})
	d.same("due", d.ticket().NextDueAt, time.Date(2023, 10, 30, 9, 0, 0, 0, time.UTC))
}

func TestARepeatCountsOpenHoursOnly(t *testing.T) {
	d := newDesk(t, "calendar: c, repeat: 4h, levels: [{after: 7h, name: top}]", office)
	const friday, nextMonday = 4 * 24 * h, 7 * 24 * h
	d.at(friday+9*h, wire.ActionOpen)
	d.runTo(nextMonday + 12*h)
	d.fired("top@112h", "top@180h")
}

func TestAnOutageFiresTheHighestLevelOnceAndThenRepeats(t *testing.T) {
	d := newDesk(t, "repeat: 4h, "+usualLevels)
	d.at(0, wire.ActionOpen)
	d.runTo(7 * h)
	d.wakeAt(30 * h)
	d.runTo(36 * h)
	d.wakeAt(49 * h)
	d.fired("urgent@20h low medium high", "urgent@32h", "urgent@36h", "urgent@48h")
	d.same("the first event's time", d.sent[0].Event.At, monday.Add(30*h))
	d.history("open", "level")
	d.same("its count", d.ticket().History[1].Count, 4)
}

func TestALevelAfterZeroIsDueWhenTheCalendarOpens(t *testing.T) {
	d := newDesk(t, "calendar: c, levels: [{after: 0s, name: now}]", office)
	d.at(3*h, wire.ActionOpen)
	d.runTo(24 * h)
	d.fired("now@9h")
}

func TestApplyingTheSameConfigAgainChangesNothing(t *testing.T) {
	d := newDesk(t, "repeat: 4h, "+usualLevels)
	d.at(0, wire.ActionOpen)
	for _, offset := range []time.Duration{13 * h, 21 * h, 25 * h} {
		d.runTo(offset)
		before := d.ticket()
		d.configure("repeat: 4h, " + usualLevels)
		d.wakeAt(offset)
		d.same("the ticket", d.ticket(), before)
	}
	d.fired("low@8h", "medium@12h", "high@16h", "urgent@20h", "urgent@24h")
}

func TestOpenTicketsFollowAnEditedLadder(t *testing.T) {
	for name, c := range map[string]struct {
		levels string
		want   []string
	}{
		"a level added below": {`{after: 1h, name: new}, {after: 12h, name: medium}, {after: 14h, name: high}`, []string{"high@14h"}},
		"all later":           {`{after: 14h, name: low}, {after: 15h, name: medium}, {after: 30h, name: high}`, []string{"high@30h"}},
		"all sooner":          {`{after: 1h, name: medium}, {after: 2h, name: high}, {after: 3h, name: urgent}`, []string{"urgent@3h high"}},
		"renamed":             {`{after: 8h, name: a}, {after: 12h, name: b, priority: 2}, {after: 16h, name: c}`, []string{"c@16h"}},
		"renamed and sooner":  {`{after: 1h, name: a, priority: 3}, {after: 2h, name: b, priority: 1}`, []string{"b@2h"}},
		"the reached removed": {`{after: 8h, name: low, priority: 4}, {after: 16h, name: high}`, []string{"high@16h"}},
		"cut short":           {`{after: 8h, name: low, priority: 4}`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, usualLevels)
			d.at(0, wire.ActionOpen)
			d.runTo(13 * h)
			d.sent = nil
			d.configure("levels: [" + c.levels + "]")
			d.runTo(100 * h)
			d.fired(c.want...)
		})
	}
}

func TestOpenTicketsFollowAnEditedCalendar(t *testing.T) {
	d := newDesk(t, "calendar: c, "+usualLevels, office)
	d.at(13*h, wire.ActionOpen)
	d.configure("calendar: c, "+usualLevels, office+", holidays: [2027-03-02]")
	d.runTo(62 * h)
	d.fired("low@61h")
}

func TestATicketWaitsForItsPolicyToArrive(t *testing.T) {
	d := newDesk(t, "")
	d.at(0, wire.ActionOpen)
	d.runTo(9 * h)
	d.configure(usualLevels)
	d.runTo(12 * h)
	d.fired("low@8h", "medium@12h")
}

// The twin counts minutes, and looks at the ladder after each.
func TestTheLadderAgreesWithAMinuteByMinuteTwin(t *testing.T) {
	actions := []wire.Action{wire.ActionOpen, wire.ActionAck, wire.ActionPause, wire.ActionResume, wire.ActionResume, wire.ActionResolve}
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 1))
		d := newDesk(t, "calendar: c, repeat: 50m, ack_timeout: 3h, levels: [{after: 30m, name: a}, {after: 2h, name: b}]", office)
		var want, got []string
		state, counted, until := wire.TicketResolved, 0, 0
		for minute := range 8 * 24 * 60 {
			now := time.Duration(minute) * time.Minute
			if until == minute && until > 0 {
				state, until = wire.TicketOpen, 0
			}
			if r.IntN(150) == 0 {
				action := actions[r.IntN(len(actions))]
				d.at(now, action)
				switch {
				case state == wire.TicketResolved:
					if action == wire.ActionOpen {
						state, counted = wire.TicketOpen, 0
					}
				case action == wire.ActionAck && state == wire.TicketOpen:
					state, until = wire.TicketAcked, minute+180
				case action == wire.ActionPause:
					state, until = wire.TicketPaused, 0
				case action == wire.ActionResume:
					state, until = wire.TicketOpen, 0
				case action == wire.ActionResolve:
					state, until = wire.TicketResolved, 0
				}
			}
			if hour := minute / 60 % 24; state == wire.TicketOpen && minute/(24*60)%7 < 5 && hour >= 9 && hour < 17 {
				if counted++; counted == 30 {
					want = append(want, fmt.Sprint("a ", now+time.Minute))
				} else if counted >= 120 && (counted-120)%50 == 0 {
					want = append(want, fmt.Sprint("b ", now+time.Minute))
				}
			}
		}
		d.runTo(8 * 24 * h)
		for _, o := range d.sent {
			got = append(got, fmt.Sprint(o.Event.Level, " ", o.Event.DueAt.Sub(monday)))
		}
		d.same(fmt.Sprint("the events of seed ", seed), got, want)
	}
}
