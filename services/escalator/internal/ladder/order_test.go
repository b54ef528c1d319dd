package ladder

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

const threePolicies = `
calendars: {c: {` + office + `}}
policies:
  p: {ack_timeout: 3h, reopen_within: 1h, levels: [{after: 2h, name: a}, {after: 9h, name: b}]}
  q: {calendar: c, ack_timeout: 2h, levels: [{after: 1h, name: warning}, {after: 3h, name: breached, breach: true}]}
  r: {ack: stop, levels: [{after: 5h, name: breached, breach: true}]}
`

// story returns dated commands for one ticket, many of which share a date. With renamed, those after a move
// name the policy to which it led, as a source would that knows each ticket's priority.
func story(r *rand.Rand, renamed bool) (commands []wire.Command) {
	at, policy := monday, "p"
	if renamed {
		commands = append(commands, wire.Command{Action: wire.ActionOpen, Policy: "p", At: at})
	}
	for n := 1 + r.IntN(MaxCommands-1); n > 0; n-- {
		at = at.Add(time.Duration(r.IntN(4)) * h)
		c := wire.Command{Action: wire.Actions[r.IntN(len(wire.Actions))], Policy: policy, At: at, By: []string{"", "ann", "bo"}[r.IntN(3)]}
		switch c.Action {
		case wire.ActionOpen, wire.ActionTouch:
			if c.Summary = []string{"", "one", "two"}[r.IntN(3)]; r.IntN(2) == 0 {
				c.Data = fmt.Appendf(nil, `{"tier":%d}`, r.IntN(3))
			}
		case wire.ActionAck, wire.ActionPause:
			if r.IntN(2) == 0 {
				c.Until = at.Add(time.Duration(1+r.IntN(5)) * h)
			}
		case wire.ActionMove:
			if c.ToPolicy = []string{"p", "q", "r"}[r.IntN(3)]; renamed {
				at = at.Add(h)
				c.At, policy = at, c.ToPolicy
			}
		default:
		}
		commands = append(commands, c)
	}
	return commands
}

func TestDatedCommandsGiveOneTicketInAnyOrderHoweverOftenRepeated(t *testing.T) {
	snapshot := deskWith(t, threePolicies).set.config
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		commands := story(r, seed%2 == 0)
		var want *wire.Ticket
		var wantReport []string
		for round := range 6 {
			d := emptyDesk(t)
			d.use(snapshot)
			d.now = monday.Add(200 * h)
			// In the last rounds levels fire meanwhile, which is never taken back and changes nothing else.
			firing := round >= 4
			for _, c := range commands {
				if d.do(c); firing {
					d.wakeAt(200 * h)
				}
			}
			d.wakeAt(200 * h)
			got, report := d.ticket(), slices.Concat(d.report("policy"), d.report("data.tier"))
			if got != nil {
				got.Opening = 0 // which says when the open arrived
			}
			if round == 0 {
				want, wantReport = got, report
			} else if firing && got != nil {
				got.Seq, got.Level, got.Priority, got.NextLevel, got.NextDueAt, got.History = want.Seq, want.Level, want.Priority, want.NextLevel, want.NextDueAt, want.History
			}
			d.same(fmt.Sprintf("the ticket of seed %d, round %d", seed, round), got, want)
			d.same(fmt.Sprintf("the report of seed %d, round %d", seed, round), report, wantReport)

			commands = append(commands, commands[r.IntN(len(commands))], commands[r.IntN(len(commands))])
			r.Shuffle(len(commands), func(i, j int) { commands[i], commands[j] = commands[j], commands[i] })
		}
	}
}

func dated(action wire.Action, offset time.Duration) wire.Command {
	return wire.Command{Action: action, At: monday.Add(offset)}
}

func TestAResumeThatOvertakesItsPauseLeavesTheClockRunning(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.at(0, wire.ActionOpen)
	d.at(2*h, wire.ActionResume)
	d.do(dated(wire.ActionPause, 1*h))
	d.runTo(9 * h)
	d.fired("low@9h")
}

func TestWithinOneDateAResolveComesLast(t *testing.T) {
	d := newDesk(t, usualLevels)
	for _, action := range []wire.Action{wire.ActionResolve, wire.ActionResume, wire.ActionPause, wire.ActionAck, wire.ActionOpen} {
		d.do(dated(action, 0))
	}
	d.history("open", "ack", "pause", "resume", "resolve")
}

func TestAResolveThatOvertakesItsOpenWaitsForAWeek(t *testing.T) {
	for wait, want := range map[time.Duration]wire.TicketState{UnopenedRetention - 1: wire.TicketResolved, UnopenedRetention: wire.TicketOpen} {
		d := newDesk(t, usualLevels)
		d.do(dated(wire.ActionResolve, 0))
		d.same("before the open", []any{d.ticket() == nil, d.set.Totals(), len(d.set.List(protocol.TicketsRequest{}, 0).Tickets)}, []any{true, Totals{}, 0})
		d.runTo(wait)
		d.do(dated(wire.ActionOpen, -30*h))
		d.same("the state", d.ticket().State, want)
		d.same("bytes still kept for it", d.set.unopenedBytes, 0)
	}
}

func TestCommandsForUnknownTicketsAreBounded(t *testing.T) {
	d := newDesk(t, usualLevels)
	if !d.set.Apply(&wire.Command{Action: wire.ActionResolve, Policy: "p", Key: "k", AcceptedAt: monday}).Dropped {
		t.Error("one with no date was kept")
	}
	for i := 0; !d.set.Apply(&wire.Command{Action: wire.ActionResolve, Policy: "p", Key: strconv.Itoa(i), At: monday}).Dropped; i++ {
		if i > testOptions.MaxUnopenedBytes/unopenedOverhead {
			t.Fatalf("%d were kept", i)
		}
	}
}

func TestALateOpenTakesNothingBack(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.at(2*h, wire.ActionOpen)
	d.runTo(10 * h)
	link := d.link()
	d.do(dated(wire.ActionOpen, 0))
	d.runTo(12 * h)
	d.fired("low@10h", "medium@12h")
	d.same("the link", d.link(), link)
}

func TestALateResolveBetweenTwoOpensStartsTheLadderAgain(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.at(0, wire.ActionOpen)
	d.at(7*h, wire.ActionOpen)
	d.runTo(9 * h)
	d.do(dated(wire.ActionResolve, 1*h))
	d.runTo(15 * h)
	d.fired("low@8h", "low@15h")
	d.same("the report", d.report(""), []string{"p 1 0 1h0m0s"})
}

func TestPastWhatItRemembersATicketTakesOnlyAResolve(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.at(0, wire.ActionOpen)
	for i := range MaxCommands {
		d.at(time.Duration(i)*time.Minute+time.Second, wire.ActionPause)
		d.at(time.Duration(i)*time.Minute+2*time.Second, wire.ActionResume)
	}
	d.do(dated(wire.ActionPause, time.Second))
	got := d.ticket()
	d.same("after a repeat", []any{got.State, got.History[MaxHistory-1].Note}, []any{wire.TicketOpen, "pause changed nothing: " + refusalNotes[tooOld]})
	d.do(dated(wire.ActionResolve, time.Minute))
	d.same("after a resolve", d.ticket().State, wire.TicketResolved)
}

func TestARepeatOfAnOpenDatedAheadDoesNotUndoAResolve(t *testing.T) {
	d := newDesk(t, usualLevels)
	d.do(dated(wire.ActionOpen, 48*h))
	d.do(wire.Command{Action: wire.ActionResolve})
	d.do(dated(wire.ActionOpen, 48*h))
	d.history("open", "resolve")
}

func TestASourcesCommandsCountOnce(t *testing.T) {
	d := newDesk(t, usualLevels)
	for range 2 {
		for i, action := range []wire.Action{wire.ActionOpen, wire.ActionResolve} {
			d.do(wire.Command{Action: action, Source: wire.SourcePosition{Stream: 7, Seq: uint64(i + 1), Stored: 100}})
		}
	}
	d.history("open", "resolve")
	d.do(wire.Command{Action: wire.ActionOpen, Source: wire.SourcePosition{Stream: 7, Seq: 1, Stored: 200}}) // the stream was made again
	d.history("open", "resolve", "open")
}

func TestARepeatedOpenLeavesAFormat1TicketResolvedThatEndedOnTheSameDate(t *testing.T) {
	d := newDesk(t, usualLevels)
	at := int64(record.Instant(monday))
	state := upgradeTicket(&format1.Ticket{Policy: "p", Key: "k", State: uint8(resolved), OpenedAt: at, ChangedAt: at, Since: at, Until: at + int64(Retention)}, nil)
	var restored Change
	d.set.replace(state, d.set.encode(state.fields), &restored)
	d.record(restored)
	d.do(dated(wire.ActionOpen, 0))
	d.same("the state", d.ticket().State, wire.TicketResolved)
}
