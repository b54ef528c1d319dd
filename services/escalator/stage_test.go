package escalator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/acklink"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

const twoRoutes = `
routes:
  mail: {connectors: [{name: c, stdout: {}}]}
  sms: {connectors: [{name: c, stdout: {}}]}
policies:
  p:
    levels:
      - {after: 8h, name: low, priority: 4, notify: [{route: mail, to: "{{.key}}"}, {route: sms, to: "{{.key}}"}]}
      - {after: 12h, name: medium, priority: 3, notify: [{route: mail, to: "{{.key}}"}, {route: sms, to: "{{.key}}"}]}
      - {after: 16h, name: high, priority: 2, notify: [{route: mail, to: "{{.key}}"}, {route: sms, to: "{{.key}}"}]}
      - {after: 20h, name: urgent, priority: 1, notify: [{route: mail, to: "{{.key}}"}, {route: sms, to: "{{.key}}"}]}
`

var levelNames = []string{"low", "medium", "high", "urgent"}

// world is a stage on faulty logs, with a due stream that loses publishes and their answers and,
// unlike the real one, remembers no ids at all.
type world struct {
	*journaltest.Sim
	t       *testing.T
	stage   *stage
	main    []*journaltest.Log
	sender  *outboxSender
	batches []*pendingBatch // under way
	orphans []*pendingBatch // of notices, which a replaced owner has yet to publish
	due     []wire.DueEvent
	// dying, if set, ends the owner at the next fault of the due stream.
	dying context.CancelFunc
}

func snapshotOf(t testing.TB, text string) *config.Snapshot {
	snapshot, err := config.NewSnapshot(parseConfig(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func newTestStage(t testing.TB, j *journal.Journal, snapshot *config.Snapshot, shards int, send func(*pendingBatch)) *stage {
	tickets := ladder.New(ladder.Options{AckURL: func(acklink.Claim) string { return "link" }, MaxUnopenedBytes: 1 << 20, MaxArchiveBytes: 1 << 20})
	if err := tickets.Configure(snapshot, 0); err != nil {
		t.Fatal(err)
	}
	return newStage(j, stageConfig{
		tickets: tickets, shards: shards, shardOf: func(route string) int { return protocol.Shard(route, shards) }, send: send, maxDueBacklog: 256 << 20,
		maxDueDeferred: 192 << 20, awaitRoom: func(_ burst, resume func()) { resume() },
		routeShares: newRouteShares(1<<40, shards), problems: newProblemLog(slog.New(slog.DiscardHandler), newMetrics(prometheus.NewRegistry())),
	})
}

func (w *world) ticket(key string) *wire.Ticket {
	return w.stage.tickets.Ticket(protocol.TicketRequest{Policy: "p", Key: key}, record.Instant(w.Now))
}

func newWorld(t *testing.T, seed uint64, text string) *world {
	const shards = 3
	snapshot := snapshotOf(t, text)
	w := &world{t: t}
	w.Sim = journaltest.New(t, seed, func(j *journal.Journal) journal.Stage {
		w.orphans = append(w.orphans, slices.DeleteFunc(w.batches, func(b *pendingBatch) bool { return b.Side })...)
		w.batches = nil
		w.stage = newTestStage(t, j, snapshot, shards, func(b *pendingBatch) { w.batches = append(w.batches, b) })
		return w.stage
	})
	w.Shard.GarbageAllowance = 512 // with none, the cleaner would chase a lone ticket that is smaller than a commit's head
	var logs []journal.Log
	for i := range shards {
		w.main = append(w.main, &journaltest.Log{Rand: w.Rand})
		logs = append(logs, w.main[i])
	}
	w.sender = &outboxSender{main: mainSender(0, logs), due: w, message: w.message}
	w.Tick()
	return w
}

// message plays a dispatcher that has delivered all mail, and no SMS.
func (w *world) message(_ context.Context, req protocol.MessageRequest) (*wire.MessageStatus, error) {
	if req.Route == "mail" {
		return &wire.MessageStatus{State: wire.MessageDelivered}, nil
	}
	return &wire.MessageStatus{State: wire.MessageCancelled}, nil
}

func (w *world) fault() error {
	if w.Rand.IntN(6) != 0 {
		return nil
	}
	if w.dying != nil {
		w.dying()
	}
	return errors.New("timed out")
}

func (w *world) publish(_ context.Context, events []*wire.DueEvent) (_ uint64, err error) {
	for _, e := range events {
		if lost := w.Rand.IntN(2*len(events)+8) == 0; lost {
			err = errors.New("lost")
		} else {
			w.due = append(w.due, *e)
		}
	}
	return uint64(len(w.due)), errors.Join(err, w.fault())
}

func (w *world) scan(_ context.Context, after uint64, seen func(uint64, string)) error {
	end, err := uint64(len(w.due)), w.fault()
	if err != nil {
		end = after + w.Rand.Uint64N(end-after+1)
	}
	for seq := after + 1; seq <= end; seq++ {
		seen(seq, w.due[seq-1].ID)
	}
	return err
}

// deliver sends one batch. If mortal, the owner may die in the middle of it, or just after.
func (w *world) deliver(mortal bool) {
	if len(w.orphans) > 0 && w.Rand.IntN(3) == 0 {
		_ = w.sender.send(w.t.Context(), w.orphans[0])
		w.orphans = w.orphans[1:]
	}
	if len(w.batches) == 0 {
		return
	}
	i := w.Rand.IntN(len(w.batches))
	b := w.batches[i]
	w.batches = slices.Delete(w.batches, i, i+1)
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	if w.dying = nil; mortal {
		w.dying = cancel
	}
	if err := w.sender.send(ctx, b); err != nil || mortal && w.Rand.IntN(6) == 0 {
		w.Crash()
		return
	}
	w.stage.sent(w.Now, b)
	w.Tick()
}

func (w *world) settle() {
	for w.Settle(); len(w.batches) > 0; w.Settle() {
		w.deliver(false)
	}
	if !w.stage.isIdle(w.Now) {
		w.t.Fatal("nothing more happens, yet the stage is not settled")
	}
}

func (w *world) command(action wire.Action, keys ...string) {
	var e record.Encoder
	for _, key := range keys {
		record.EncodeCommand(&e, &wire.Command{Action: action, Policy: "p", Key: key, AcceptedAt: w.Now, Summary: strings.Repeat("x", w.Rand.IntN(400))})
	}
	w.Accept(e.Encoded())
}

// mainRecords reads the main logs as the bundler does, dropping the numbers that it has passed.
func (w *world) mainRecords() (notices map[string]int, waiting map[string]int) {
	notices, waiting = map[string]int{}, map[string]int{}
	for shard, log := range w.main {
		next := uint64(1)
		for _, data := range log.History() {
			p, err := record.DecodePack(data)
			if err != nil || p.Number > next {
				w.t.Fatalf("main %d has record %d where %d was due: %v", shard, p.Number, next, err)
			}
			for _, r := range p.Records.From(0) {
				if p.Number++; p.Number <= next {
					continue
				}
				next++
				var m wire.Message
				var c record.Control
				if r.Kind() == record.KindControl && c.Decode(record.NewDecoder(r.Body())) == nil {
					delete(waiting, c.Route+c.Tag)
				} else if record.DecodeMessage(record.NewDecoder(r.Body()), &m) == nil && protocol.Shard(m.Route, len(w.main)) == shard {
					notices[m.ID]++
					waiting[m.Route+m.Tag]++
				}
			}
		}
	}
	return notices, waiting
}

func TestSimulatedCrashesLoseNoLevelAndStoreNoneTwice(t *testing.T) {
	journaltest.Seeds(t, 20, func(t *testing.T, seed uint64) {
		w := newWorld(t, seed, twoRoutes)
		var keys []string
		stopped := map[string]time.Time{}
		for range 2500 {
			switch n := w.Rand.IntN(100); {
			case n < 2:
				keys = append(keys, fmt.Sprint(len(keys)), fmt.Sprint(len(keys)+1))
				w.command(wire.ActionOpen, keys[len(keys)-2:]...)
			case n < 4 && len(keys) > 0:
				w.command(wire.ActionOpen, keys[w.Rand.IntN(len(keys))]) // makes garbage, for the cleaner
			case n < 5 && len(keys) > 0:
				if key := keys[w.Rand.IntN(len(keys))]; stopped[key].IsZero() {
					stopped[key] = w.Now
					w.command(wire.ActionAck, key)
				}
			case n < 9:
				w.Now = w.Now.Add(time.Duration(1+w.Rand.IntN(120)) * time.Minute)
			case n < 10:
				w.Crash()
			case n < 25:
				w.deliver(true)
			default:
				w.Step()
			}
		}
		w.Now = w.Now.Add(20 * time.Hour)
		w.settle()
		w.Crash()
		w.settle()
		w.check(keys, stopped)

		w.command(wire.ActionResolve, keys...)
		w.settle()
		if _, waiting := w.mainRecords(); len(waiting) > 0 {
			t.Errorf("notices were not withdrawn: %v", waiting)
		}
		w.Now = w.Now.Add(ladder.Retention)
		for range 20 { // the outcomes are archived once, wherever a crash comes
			for range w.Rand.IntN(30) {
				w.Step()
			}
			w.Crash()
		}
		w.settle()
		if n := len(slices.Collect(w.stage.tickets.Outcomes(0).All)); n != len(keys) {
			t.Errorf("%d outcomes of %d tickets", n, len(keys))
		}
		w.Now = w.Now.Add(ladder.ReportRetention)
		w.settle()
		if live := w.stage.journal.Own.Live(); live != 0 || !w.Wake.IsZero() {
			t.Errorf("with every ticket forgotten, %d bytes are held and the stage wakes at %v", live, w.Wake)
		}
	})
}

func (w *world) check(keys []string, stopped map[string]time.Time) {
	slices.SortStableFunc(w.due, func(a, b wire.DueEvent) int { return int(a.Seq) - int(b.Seq) })
	levels, seqs, wantNotices := map[string][]string{}, map[string]uint64{}, map[string]int{}
	for _, e := range w.due {
		levels[e.Key] = append(append(levels[e.Key], e.Skipped...), e.Level)
		wantNotices[e.ID+"-1"], wantNotices[e.ID+"-2"] = 1, 1
		after := time.Duration(8+4*slices.Index(levelNames, e.Level)) * time.Hour
		if seqs[e.Key]++; e.Seq != seqs[e.Key] || !e.DueAt.Equal(e.OpenedAt.Add(after)) || e.At.Before(e.DueAt) {
			w.t.Fatalf("event %d of its ticket is %+v", seqs[e.Key], e)
		}
		if ack, ok := stopped[e.Key]; ok && e.DueAt.After(ack) {
			w.t.Fatalf("an ack at %v lost to %+v", ack, e)
		}
	}
	for _, key := range keys {
		want := levelNames
		if _, ok := stopped[key]; ok {
			want = want[:slices.Index(want, w.ticket(key).Level)+1]
		}
		if !slices.Equal(levels[key], want) {
			w.t.Fatalf("ticket %s had the levels %v, not %v", key, levels[key], want)
		}
	}
	notices, _ := w.mainRecords()
	if diff := cmp.Diff(wantNotices, notices); diff != "" {
		w.t.Fatal(diff)
	}
}

func TestNoticesDoNotWaitForDueEvents(t *testing.T) {
	w := newWorld(t, 1, twoRoutes)
	w.command(wire.ActionOpen, "k")
	for i := range 2 {
		w.Now = w.Now.Add(8 * time.Hour)
		w.Settle()
		for w.batches = slices.DeleteFunc(w.batches, func(b *pendingBatch) bool { return b.Side }); len(w.batches) > 0; {
			w.deliver(false)
		}
		if notices, _ := w.mainRecords(); len(notices) != 2*(i+1) || len(w.due) > 0 {
			t.Fatalf("%d notices and %d due events", len(notices), len(w.due))
		}
	}
}

func TestAnUnsentEntryOutlivesTheCleanerAndACrash(t *testing.T) {
	w := newWorld(t, 1, twoRoutes)
	w.command(wire.ActionOpen, "k")
	w.Now = w.Now.Add(20 * time.Hour)
	w.Settle()
	first := w.stage.journal.Committed()
	for range 30 {
		w.command(wire.ActionOpen, "k") // each new summary makes garbage
		w.Settle()
	}
	if _, err := w.Journal.Get(t.Context(), first); !errors.Is(err, journal.ErrNotFound) {
		t.Fatalf("the entry still pins the log: %v", err)
	}
	w.Crash()
	w.orphans = nil
	w.settle()
	w.check([]string{"k"}, nil)
}

// openLarge opens more tickets than the outbox may hold notices of, and has them fall due.
func (w *world) openLarge() int {
	const n = maxUnsent/wire.MaxData + 16
	data := []byte(`{"a":"` + strings.Repeat("x", wire.MaxData-10) + `"}`)
	for i := range n {
		var e record.Encoder
		record.EncodeCommand(&e, &wire.Command{Action: wire.ActionOpen, Policy: "p", Key: fmt.Sprint(i), AcceptedAt: w.Now, Data: data})
		w.Accept(e.Encoded())
	}
	w.Now = w.Now.Add(8 * time.Hour)
	w.Settle()
	return n
}

func TestFiringWaitsWhileTheOutboxIsFullButAPageDoesNot(t *testing.T) {
	w := newWorld(t, 1, twoRoutes+"  page: {levels: [{after: 1m, name: page, priority: 1}]}")
	n := w.openLarge()
	if unsent := w.stage.outbox.MainBytes(); unsent < maxUnsent || unsent > maxUnsent+record.MaxRecords {
		t.Errorf("%d bytes are unsent", unsent)
	}
	var e record.Encoder
	record.EncodeCommand(&e, &wire.Command{Action: wire.ActionOpen, Policy: "page", Key: "k", AcceptedAt: w.Now})
	w.Accept(e.Encoded())
	w.Settle()
	w.Now = w.Wake
	w.Settle()
	if page := w.stage.tickets.Ticket(protocol.TicketRequest{Policy: "page", Key: "k"}, 0); page.Level != "page" {
		t.Errorf("the page waits: %+v", page)
	}
	if w.settle(); len(w.due) != n+1 {
		t.Errorf("%d due events for %d tickets", len(w.due), n+1)
	}
}

func TestAfterABurstOnlyAPageFiresUntilThereIsRoom(t *testing.T) {
	w := newWorld(t, 1, twoRoutes+"  page: {levels: [{after: 0s, name: page, priority: 1}]}")
	var resumes []func()
	w.stage.awaitRoom = func(_ burst, resume func()) { resumes = append(resumes, resume) }
	w.stage.routeShares, w.stage.maxDueDeferred = newRouteShares(1, 1), 0 // one notice fills a route
	fired := func(want int, when string) {
		t.Helper()
		for w.Settle(); len(w.batches) > 0; w.Settle() {
			w.deliver(false)
		}
		if len(w.due) != want {
			t.Fatalf("%s, %d have fired, and not %d", when, len(w.due), want)
		}
	}
	page := func(key string) {
		var e record.Encoder
		record.EncodeCommand(&e, &wire.Command{Action: wire.ActionOpen, Policy: "page", Key: key, AcceptedAt: w.Now})
		w.Accept(e.Encoded())
	}
	w.command(wire.ActionOpen, "a", "b", "c")
	w.Now = w.Now.Add(8 * time.Hour)
	fired(2, "once the routes are full")
	page("first")
	fired(3, "with a page")
	page("second")
	fired(3, "before there is room for that page")
	resumes[1]()
	fired(4, "once there is")
	resumes[2]()
	resumes[0]()
	fired(5, "once there is room for all")
	if notices, _ := w.mainRecords(); len(notices) != 6 {
		t.Errorf("%d notices were sent", len(notices))
	}
}

func TestDueEventsThatWaitAreBoundedAndShown(t *testing.T) {
	w := newWorld(t, 1, twoRoutes)
	w.stage.maxDueBacklog = 4 * wire.MaxData
	n := w.openLarge()
	for ; slices.ContainsFunc(w.batches, func(b *pendingBatch) bool { return !b.Side }); w.Settle() {
		w.batches = slices.DeleteFunc(w.batches, func(b *pendingBatch) bool { return b.Side })
		w.deliver(false)
	}
	status := w.stage.status(w.Now.Add(time.Minute))
	if notices, _ := w.mainRecords(); len(notices) != 2*n || status.Due != (wire.DueStatus{Waiting: 3, LagSeconds: 60}) || len(status.Problems) != 1 {
		t.Errorf("%d notices for %d tickets, and the status %+v", len(notices), n, status)
	}
}

func TestEachFollowUpReachesThoseWhoWereToldOnceThroughSimulatedCrashes(t *testing.T) {
	journaltest.Seeds(t, 10, func(t *testing.T, seed uint64) {
		w := newWorld(t, seed, strings.Replace(twoRoutes, "  p:\n", "  p:\n    follow_up: true\n", 1))
		keys := strings.Fields("a b c d e f g h")
		w.command(wire.ActionOpen, keys...)
		w.Now = w.Now.Add(8 * time.Hour)
		w.Settle()
		for _, key := range keys {
			w.command(wire.ActionAck, key)
			for range 40 {
				if w.Step(); w.Rand.IntN(5) == 0 {
					w.deliver(true)
				}
			}
		}
		w.settle()
		notices, waiting := w.mainRecords()
		if len(notices) != 3*len(keys) || slices.Max(slices.Collect(maps.Values(notices))) != 1 || !maps.Equal(waiting, map[string]int{"mail": len(keys)}) {
			t.Errorf("the notices are %v, of which %v wait", notices, waiting)
		}
	})
}

func TestABadCommandIsSetAsideAndTheRestApply(t *testing.T) {
	w := newWorld(t, 1, twoRoutes)
	w.Input.Rand = nil
	var e record.Encoder
	record.EncodeCommand(&e, &wire.Command{Action: wire.ActionOpen, Policy: "p", Key: "bad", AcceptedAt: w.Now, Data: []byte(`{"cut":`)})
	record.EncodeMessage(&e, &wire.Message{Route: "mail"})
	record.EncodeCommand(&e, &wire.Command{Action: wire.ActionOpen, Policy: "p", Key: "good", AcceptedAt: w.Now})
	w.Accept(e.Encoded())
	w.settle()
	if w.Quarantined != 1 || w.ticket("bad") != nil || w.ticket("good") == nil {
		t.Errorf("%d packs set aside, and the tickets %+v", w.Quarantined, w.stage.tickets.Counts())
	}
}
