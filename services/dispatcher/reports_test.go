package dispatcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/outbox"
	"github.com/sluice/sluice/internal/packcache"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/bodies"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
	"github.com/sluice/sluice/services/dispatcher/internal/history"
	"github.com/sluice/sluice/services/dispatcher/internal/reporter"
)

// reports runs the rig's reporter, over a history and a main log for notices that fail like the rest.
type reports struct {
	rig            *rig
	reader         *reporter.Reader
	history        *history.Log
	log, noticeLog *journaltest.Log
	// crashAfter, if above 0, is how many more appends the reporter gets to make.
	crashAfter int
	crash      context.CancelFunc
	// logged takes what the reporter logs. With nil, that fails the test.
	logged io.Writer
}

func newReports(r *rig) *reports {
	rs := &reports{rig: r, log: &journaltest.Log{Rand: r.sim.Rand}, noticeLog: &journaltest.Log{Rand: r.sim.Rand}}
	rs.history = history.New(crashingLog{rs.log, rs}, history.Limits{For: 1000 * time.Hour, Bytes: 1 << 30})
	return rs
}

type crashingLog struct {
	*journaltest.Log
	reports *reports
}

func (l crashingLog) Append(ctx context.Context, data []byte, after uint64) (uint64, error) {
	seq, err := l.Log.Append(ctx, data, after)
	l.reports.crashAfter--
	if l.reports.crashAfter == 0 {
		l.reports.crash()
		return 0, ctx.Err()
	}
	return seq, err
}

func (*reports) Report(string, *event.Report)       {}
func (*reports) Health(string, *event.HealthReport) {}
func (*reports) Stored()                            {}
func (*reports) Discard()                           {}

// failOnLog fails the test on anything that the reporter logs.
type failOnLog struct{ testing.TB }

func (f failOnLog) Write(line []byte) (int, error) {
	f.Fatalf("%s", line)
	return len(line), nil
}

// catchUp passes on all that is committed, unless it crashes first.
func (rs *reports) catchUp() {
	r := rs.rig
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	for rs.crash = cancel; ctx.Err() == nil; rs.reader = nil {
		var err error
		if rs.reader == nil {
			rs.reader, err = reporter.Open(ctx, reporter.Config{
				Tail: r.sim.Shard.Tail, Bodies: r.bodies, History: rs.history, Listener: rs, Now: func() time.Time { return r.sim.Now },
				Notices: &outbox.Sender{Writer: "dispatcher", Main: []journal.Log{crashingLog{rs.noticeLog, rs}}},
				Log:     slog.New(slog.NewTextHandler(cmp.Or[io.Writer](rs.logged, failOnLog{r}), nil)),
			})
		}
		if err == nil {
			_, err = rs.reader.CatchUp(ctx, r.sim.Shard.Tail.Last())
			if err == nil && ctx.Err() == nil {
				return
			}
		}
		if ctx.Err() == nil && !errors.Is(err, journal.ErrFenced) {
			r.Fatal(err)
		}
	}
}

// entries returns all of history that matches, oldest first.
func (r *rig) entries(f wire.HistoryFilter) (all []wire.HistoryEntry) {
	for before := uint64(math.MaxUint64); before != 0; {
		page, err := r.reports.history.Search(r.Context(), protocol.HistoryRequest{HistoryFilter: f, Before: before, Limit: maxPage}, func(string) string { return "" })
		if err != nil {
			r.Fatal(err)
		}
		for _, e := range page.Entries {
			all = append(all, e.HistoryEntry)
		}
		before = page.Rest
	}
	slices.Reverse(all)
	return all
}

// notices returns the messages that a reader of the main log takes, which drops the numbers that it has passed.
func (r *rig) notices() (messages []wire.Message) {
	next := uint64(1)
	for _, data := range r.reports.noticeLog.History() {
		pack, _ := record.DecodePack(data)
		number := pack.Number
		for _, rec := range pack.Records.From(0) {
			var m wire.Message
			if err := record.DecodeMessage(record.NewDecoder(rec.Body()), &m); err != nil || number > next {
				r.Fatalf("notice %d came where %d was due: %v", number, next, err)
			}
			number++
			if number > next {
				messages, next = append(messages, m), number
			}
		}
	}
	return messages
}

func payloads[T any](t testing.TB, messages []wire.Message, idPrefix string) (all []T) {
	for _, m := range messages {
		if strings.HasPrefix(m.ID, idPrefix) {
			all = append(all, *new(T))
			if err := json.Unmarshal(m.Payload, &all[len(all)-1]); err != nil {
				t.Fatal(err)
			}
		}
	}
	return all
}

func (r *rig) endings() []wire.Ending { return payloads[wire.Ending](r, r.notices(), "end_") }

func (r *rig) healthChanges() (states []string) {
	for _, change := range payloads[wire.HealthChange](r, r.notices(), "health_") {
		states = append(states, change.Connector+" "+string(change.State))
	}
	return states
}

// telling is routeWith, beside a route app.
func telling(settings string, connectors ...string) string {
	return strings.Replace(routeWith(settings, connectors...), "routes: {", "routes: { app: { connectors: [{ name: a, stdout: {} }] },", 1)
}

func TestEveryWayOfEndingIsToldAndKept(t *testing.T) {
	r := newRig(t, telling("on_end: app, retry: { delays: [1s] }, give_up_after: 1h", "a, counts: cost, quota: 1000/h"))
	r.answer = func(q *request) reply {
		a := map[string]reply{"refused": refused, "failing": failing, "unreachable": unreachable}[q.ids[0]]
		if a.Kind == 0 {
			a = delivered
			a.Captured = `{"sid":"SM1"}`
		}
		return a
	}
	later := r.sim.Now.Add(time.Minute)
	for _, m := range []wire.Message{
		{ID: "good", Tag: "t"}, {ID: "refused"}, {ID: "failing"}, {ID: "faulty", Fault: "it is too large"}, {ID: "costly", Cost: 2000},
		{ID: "expired", ExpiresAt: r.sim.Now}, {ID: "cancelled", SendAt: later, Tag: "late"},
	} {
		m.Route, m.To = "r", "ann"
		r.send(1, m)
		r.run(2 * time.Second)
	}
	r.control(record.Control{Action: record.ControlCancel, Route: "r", Tag: "late"})
	r.send(1, wire.Message{Route: "r", To: "ann", ID: "unreachable"})
	r.run(2 * time.Hour)

	var told []string
	for _, e := range r.endings() {
		told = append(told, fmt.Sprintf("%s/%s/%s [%s] %s after %d by %q %s: %s", e.Route, e.To, e.ID, e.Tag, e.State, e.Attempts, e.Connector, e.Captured, e.Reason))
	}
	equal(t, "endings", strings.Join(told, "\n"), `r/ann/good [t] delivered after 1 by "a" {"sid":"SM1"}: 
r/ann/refused [] dead after 1 by "a" {}: the receiver refused it
r/ann/failing [] dead after 2 by "a" {}: attempt 2 failed, and it was the last
r/ann/faulty [] dead after 0 by "" {}: it is too large
r/ann/costly [] dead after 0 by "" {}: its cost of 2000 is more than any connector's quota
r/ann/expired [] expired after 0 by "" {}: 
r/ann/cancelled [late] cancelled after 0 by "" {}: 
r/ann/unreachable [] dead after 0 by "" {}: nothing was delivered on its route for 1h`)

	var story []wire.Outcome
	for _, e := range r.entries(wire.HistoryFilter{ID: "failing"}) {
		story = append(story, e.Outcome)
	}
	equal(t, "the story of one", fmt.Sprint(story), "[retry dead]")
	found := r.entries(wire.HistoryFilter{WebhookID: r.holding("good")[0].webhookID})
	equal(t, "by its webhook id", fmt.Sprint(len(found), found[0].IDs, found[0].Tags, found[0].Status, string(found[0].Captured)), `1 [good] [t] 200{"sid":"SM1"}`)
}

func TestAReplayedMessageEndsTwiceUnderTwoIDs(t *testing.T) {
	r := newRig(t, telling("on_end: { route: app, to: ops, states: dead }", "a"))
	r.answer = func(q *request) reply { return map[bool]reply{true: refused, false: delivered}[q.to == "bad"] }
	r.send(1, to("good"))
	r.send(1, to("bad"))
	r.run(0)
	r.control(all(record.ControlReplay))
	r.run(0) // on a clock that stands still
	r.control(all(record.ControlDrop))
	r.run(0)
	notices := r.notices()
	equal(t, "notices", len(notices), 2)
	equal(t, "same id", notices[0].ID == notices[1].ID, false)
	equal(t, "address", notices[0].Route+" "+notices[0].To, "app ops")
	equal(t, "drops in history", len(r.entries(wire.HistoryFilter{Outcome: wire.OutcomeDropped})), 1)
}

func TestEndingsThatWaitCountAgainstTheRouteThatEndedThem(t *testing.T) {
	r := newRig(t, telling("on_end: app", "a"))
	r.control(record.Control{Action: record.ControlPause, Route: "app"})
	r.send(10, plain)
	r.run(time.Second)
	r.accept(r.notices()...)
	r.run(0)
	r.sim.Crash()
	usage := r.usage()
	within(t, "the route's bytes", usage.Routes["r"], 2000, 10_000)
	equal(t, "all bytes", usage.Bytes, usage.Routes["r"])
	r.control(record.Control{Action: record.ControlResume, Route: "app"})
	r.run(time.Second)
	usage = r.usage()
	equal(t, "delivered, and bytes and memory left", fmt.Sprint(r.route("app").Delivered, usage.Bytes, usage.Routes, usage.Memory.Bytes), "10 0 map[] 0")
}

func TestEachChangeOfHealthIsToldOnce(t *testing.T) {
	r := newRig(t, telling("on_health: app", "a, quota: 2000/d"))
	then := func(a reply, messages int, d time.Duration) {
		r.answer = func(*request) reply { return a }
		r.send(messages, plain)
		r.run(d)
		r.sim.Crash()
		r.run(d)
	}
	then(failing, 20, time.Minute)
	then(delivered, 1, time.Minute)
	then(outcome(connector.Disable, 410), 1, time.Minute)
	r.answer = func(*request) reply { return delivered }
	r.control(only(record.ControlEnable))
	then(delivered, 2000, time.Hour)
	equal(t, "changes", strings.Join(r.healthChanges(), ", "), "a down, a up, a disabled, a up, a out_of_quota")
	equal(t, "text", payloads[wire.HealthChange](t, r.notices(), "health_")[0].Text, "The connector a of the route r is down. Its last answer: 500")
}

func TestHistoryKeepsWhatTheRouteAsksFor(t *testing.T) {
	for setting, want := range map[string]string{"": "1 false", "history: false": "0 false", "history: { payloads: true }": "1 true"} {
		r := newRig(t, routeWith(setting, "a"))
		r.send(1, wire.Message{Route: "r", To: "ann", ID: "one", Payload: []byte(`"secret"`)})
		r.run(time.Second)
		m, err := r.reports.history.Message(t.Context(), "r", wire.Ref{To: "ann", ID: "one"})
		equal(t, "error", err, nil)
		equal(t, setting, fmt.Sprint(len(r.entries(wire.HistoryFilter{})), m != nil && string(m.Payload) == `"secret"`), want)
	}
}

func TestABundleOfTheLongestIDsIsReportedWhole(t *testing.T) {
	r := newRig(t, telling("on_end: app, history: { payloads: true }, bundle: { max_messages: 2000, max_bytes: 4MiB, wait: 1s }", "a"))
	long := strings.Repeat("𝄞", 250)
	for i := range 2000 {
		r.send(1, wire.Message{Route: "r", ID: fmt.Sprint(long, i), Tag: long})
	}
	r.reports.crashAfter = 5
	r.run(2 * time.Second)
	r.run(0)
	var ids []string
	for _, e := range r.entries(wire.HistoryFilter{}) {
		ids = append(ids, e.IDs...)
	}
	equal(t, "requests, ids and endings", fmt.Sprint(len(r.seen), slices.Equal(ids, r.seen[0].ids), len(r.endings())), "1 true 2000")
}

func TestAResentMessageGoesUnderANewWebhookID(t *testing.T) {
	for _, first := range []reply{delivered, refused} {
		r := newRig(t, routeWith("", "a"))
		r.answer = func(*request) reply { return first }
		r.send(1, wire.Message{Route: "r", ID: "one"})
		r.run(time.Second)
		r.answer = func(*request) reply { return delivered }
		r.send(1, wire.Message{Route: "r", ID: "one", Resend: true})
		r.run(time.Second)
		r.sim.Crash()
		r.send(1, wire.Message{Route: "r", ID: "one"})
		r.run(time.Second)
		equal(t, "requests, same id, dead", fmt.Sprint(len(r.seen), r.seen[0].webhookID == r.seen[1].webhookID, r.route("r").Dead), "2 false 0")
	}
}

func TestNoLogIsCutWhileTheReporterIsBehind(t *testing.T) {
	r := newRig(t, telling("on_end: app, ttl: 1s", "a"))
	r.sim.Shard.GarbageAllowance = 0
	r.control(only(record.ControlPause))
	for range 20 {
		r.send(50, plain)
		r.sim.Settle()
		r.sim.Now = r.sim.Now.Add(2 * time.Second)
		r.sim.Settle()
		r.sim.Crash()
	}
	r.run(0)
	equal(t, "endings", len(r.endings()), 1000)
	main, _ := r.sim.Upstream.Extent(t.Context())
	within(t, "packs left of the main log", main.Entries, 0, 1)
}

// logWithHole has lost one entry.
type logWithHole struct {
	*journaltest.Log
	hole uint64
}

func (l logWithHole) Get(ctx context.Context, seq uint64) (journal.Entry, error) {
	if seq == l.hole {
		return journal.Entry{}, journal.ErrNotFound
	}
	return l.Log.Get(ctx, seq)
}

func TestAnUnreadableBodyCostsAReportOnlyItsOwnID(t *testing.T) {
	r := newRig(t, routeWith("history: { payloads: true }, bundle: { max_messages: 3, wait: 1m }", "a"))
	r.answer = func(*request) reply { return delivered.taking(time.Minute) }
	r.send(1, plain)
	r.send(1, plain)
	second := r.sim.Upstream.Len()
	r.send(1, plain)
	r.run(time.Second)
	var logged strings.Builder
	r.bodies = bodies.New(packcache.New(1<<20), r.sim.Input, r.sim.Journal, logWithHole{r.sim.Upstream, second})
	r.reports.reader, r.reports.logged = nil, &logged
	r.run(time.Minute)
	equal(t, "ids", strings.Join(r.entries(wire.HistoryFilter{})[0].IDs, " "), "m1 (unknown) m3")
	equal(t, "errors logged", strings.Count(logged.String(), "cannot be read"), 1)
}

func TestARepeatInTheSameBundleIsNotReportedAsDead(t *testing.T) {
	r := newRig(t, routeWith("", "a"))
	good, faulty := wire.Message{Route: "r", ID: "first good"}, wire.Message{Route: "r", ID: "both faulty", Fault: "it is too large"}
	r.accept(good, wire.Message{Route: "r", ID: good.ID, Fault: faulty.Fault}, faulty, faulty)
	r.run(time.Second)
	var got []string
	for _, e := range r.entries(wire.HistoryFilter{}) {
		got = append(got, fmt.Sprint(e.IDs, " ", e.Outcome))
	}
	equal(t, "history", strings.Join(got, ", "), "[both faulty] dead, [first good] delivered")
	equal(t, "repeats", r.route("r").Repeats, 2)
}
