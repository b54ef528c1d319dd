package route

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/dedupe"
	"github.com/sluice/sluice/services/dispatcher/internal/queue"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// These tests call one part at a time. Those of the dispatcher run whole routes, through commits and crashes.

var start = time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)

// fixture is a route over a journal that never commits.
type fixture struct {
	*Route
	launched []*Attempt
	results  map[string]protocol.ControlResult
	admitted int
}

func newFixture(t *testing.T, settings string) *fixture {
	cfg, err := configfile.Parse("test", []byte("routes: { r: { connectors: [{ name: a, max_in_flight: 4, stdout: {} }], "+settings+" } }"))
	if err != nil {
		t.Fatal(err)
	}
	f, j := &fixture{results: map[string]protocol.ControlResult{}}, new(journal.Journal)
	env := &Env{
		Tx: NewTx(j), IDs: dedupe.New(dedupe.Limits{For: time.Hour, Used: new(atomic.Int64)}, j.Own.Hold), Notices: NoticeUsage{},
		Budget: NewBudget(1<<30, 1000), Random: rand.New(rand.NewPCG(1, 2)),
		Connect: func(string, *config.Route, *config.Connector) connector.Connector { return nil },
		Launch:  func(a *Attempt) { f.launched = append(f.launched, a) },
		Done:    func(token string, result protocol.ControlResult) { f.results[token] = result },
	}
	env.Tx.Now, env.Tx.Wall = record.Instant(start), record.Instant(start)
	f.Route = New("r", env)
	f.Start(cfg.Routes["r"])
	return f
}

// admit takes one bundle of n messages like m, and returns the first, or 0 if that has ended.
func (f *fixture) admit(to string, n int, m record.Member) slab.ID {
	b := record.Bundle{To: to}
	for range n {
		f.admitted++
		m.ID, m.AcceptedAt, m.Body = fmt.Sprint(f.admitted), start, record.Location{Seq: 1, Offset: 100 * f.admitted, Size: 100}
		b.Members = append(b.Members, m)
	}
	f.Admit(&b, journal.Upstream, journal.Cursor{Seq: 1})
	return f.index.find(event.KeyOf("r", to, b.Members[0].ID))
}

func (f *fixture) pass(d time.Duration) { f.tx.Now, f.tx.Wall = f.tx.Now.Add(d), f.tx.Wall.Add(d) }

func TestTheBacklogPlacesAMessageAndSetsItsTimer(t *testing.T) {
	minute, hour := start.Add(time.Minute), start.Add(time.Hour)
	for name, c := range map[string]struct {
		settings string
		message  record.Member
		phase    phase
		timer    time.Time
	}{
		"plain":                      {phase: queued},
		"under a ttl":                {settings: "ttl: 1h", phase: queued, timer: hour},
		"with its own expiry":        {"ttl: 1h", record.Member{ExpiresAt: minute}, queued, minute},
		"for later":                  {"ttl: 1h", record.Member{SendAt: minute}, scheduled, minute},
		"that could not be accepted": {"ttl: 1h", record.Member{Fault: "bad"}, dead, time.Time{}},
	} {
		f := newFixture(t, c.settings)
		m := f.index.at(f.admit("ann", 1, c.message))
		if timer := record.TimeOf(f.backlog.timers.Next()); m.phase != c.phase || m.Queued() != (c.phase == queued) || !timer.Equal(c.timer) {
			t.Errorf("%s: its place is %d, and its timer %v", name, m.phase, timer)
		}
	}
}

func TestEndingAMessageLeavesNothingInTheBacklog(t *testing.T) {
	f := newFixture(t, "ttl: 1h")
	f.backlog.end([]slab.ID{f.admit("ann", 1, record.Member{Tag: "t"})}, event.Cancelled, "")
	recipients, _ := f.queue.Recipients()
	if !f.queue.Empty() || f.backlog.timers.Len()+recipients != 0 || f.state.usage != (usage{}) || f.tx.journal.Upstream.Live() != 0 {
		t.Errorf("%d timers and %d recipients are left, and a usage of %+v", f.backlog.timers.Len(), recipients, f.state.usage)
	}
}

func TestAJobCoversWhatCameBeforeItAndRunsInSteps(t *testing.T) {
	f := newFixture(t, "")
	f.admit("ann", stepJob+10, record.Member{})
	last := f.index.arrivals.Back(f.index.arrivalLink)
	f.jobs.begin(event.Job{Action: event.Cancel}, "token")
	later := f.admit("ann", 1, record.Member{})
	if left := f.index.waiting(); left != 11 || !f.jobs.cover(last) || f.jobs.cover(later) || len(factsOf[*event.Job](&f.state.facts)) != 1 {
		t.Fatalf("after its first step %d wait, under the jobs %+v", left, f.jobs.pending)
	}
	f.jobs.run(stepJob)
	if left, result := f.index.waiting(), f.results["token"]; left != 1 || result.Affected != stepJob+10 || len(factsOf[*event.Job](&f.state.facts)) != 0 {
		t.Errorf("at its end %d wait, and its result is %+v", left, result)
	}
}

func TestBundlesAreMergedOnlyIfTheyHaveHadToWait(t *testing.T) {
	for waited, want := range map[bool]int{false: 2, true: 4} {
		f := newFixture(t, "bundle: { max_messages: 4 }")
		f.admit("ann", 2, record.Member{})
		if waited {
			f.scheduler.send(false)
		}
		f.admit("ann", 3, record.Member{})
		turn, _ := f.queue.Next(wire.PriorityLow)
		if got := len(f.bundling.assemble(turn, wire.PriorityLow, 100)); got != want {
			t.Errorf("waited is %v, and the bundle has %d", waited, got)
		}
	}
}

func TestTurnsPassOverARecipientOnHold(t *testing.T) {
	f := newFixture(t, "")
	ann := f.index.at(f.admit("ann", 1, record.Member{})).Recipient
	f.admit("bo", 1, record.Member{})
	f.turns.holdUntil(ann, f.tx.Now.Add(time.Minute))
	turn, ok := f.turns.next(func() (queue.Turn, bool) { return f.turns.inTurn(wire.PriorityLow) })
	if !ok || f.queue.Name(turn.Recipient) != "bo" {
		t.Errorf("the turn is %+v", turn)
	}
}

func TestFlightsTakeBackWhatHasNotPassedItsGate(t *testing.T) {
	f := newFixture(t, "")
	f.admit("", 6, record.Member{})
	if next := f.scheduler.send(true); len(f.launched) != 4 || next != delayq.Never {
		t.Fatalf("%d were launched into 4 slots, and more may be at %d", len(f.launched), next)
	}
	f.launched[0].Pass(f.tx.Now)
	f.flights.revokeAll()
	turn, _ := f.queue.Next(wire.PriorityLow)
	if f.Outstanding() != 1 || f.launched[1].Pass(f.tx.Now) || f.index.counts[queued] != 5 || turn.Entry != f.launched[1].members[0] {
		t.Errorf("%d are unsettled, and the places are %v", f.Outstanding(), f.index.counts)
	}
}

func TestWhatEachAnswerMeansForItsMessage(t *testing.T) {
	for _, c := range []struct {
		kind     connector.Kind
		written  bool
		phase    phase
		attempts int
	}{
		{connector.Retry, true, delayed, 1},
		{connector.Retry, false, queued, 0},
		{connector.Dead, true, dead, 1},
		{connector.Throttled, true, queued, 0},
		{connector.Fault, true, queued, 0},
		{connector.Disable, true, queued, 0},
		{connector.Again, true, queued, 0},
	} {
		f := newFixture(t, "")
		id := f.admit("ann", 1, record.Member{})
		f.scheduler.send(true)
		res := Result{Outcome: connector.Outcome{Kind: c.kind, Status: 429}}
		if c.written {
			res.Wrote = f.tx.Now
		}
		f.pass(time.Millisecond)
		f.answers.take(f.launched[0], res)
		if phase, attempts := f.index.at(id).phase, f.index.progress(id).Attempts; phase != c.phase || attempts != c.attempts {
			t.Errorf("%+v: its place is %d, after %d attempts", c, phase, attempts)
		}
	}
}
