package history

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// fixture writes random entries to a history, and keeps them all for a naive search.
type fixture struct {
	testing.TB
	rand    *rand.Rand
	store   *countingLog
	log     *Log
	writer  *Writer
	now     time.Time
	written []written
}

type written struct {
	route  string
	report event.Report
}

// countingLog counts what is fetched, and can lose an entry. Searches fetch side by side.
type countingLog struct {
	*journaltest.Log
	fetched atomic.Int64
	lost    uint64
}

func (l *countingLog) Get(ctx context.Context, seq uint64) (journal.Entry, error) {
	l.fetched.Add(1)
	if seq == l.lost {
		return journal.Entry{}, journal.ErrNotFound
	}
	return l.Log.Get(ctx, seq)
}

func newFixture(t testing.TB, seed uint64, limits Limits) *fixture {
	f := &fixture{TB: t, rand: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)}
	f.store = &countingLog{Log: &journaltest.Log{Rand: f.rand}}
	f.log = New(f.store, limits)
	f.reopen()
	return f
}

func (f *fixture) must(err error) {
	if err != nil {
		f.Helper()
		f.Fatal(err)
	}
}

func (f *fixture) reopen() {
	var err error
	f.writer, err = f.log.OpenWriter(f.Context())
	f.must(err)
}

// write stores a pack of n entries.
func (f *fixture) write(n int) {
	var e record.Encoder
	for range n {
		f.now = f.now.Add(time.Duration(f.rand.IntN(3)) * time.Second)
		number := strconv.Itoa(len(f.written))
		w := written{fmt.Sprint("route", f.rand.IntN(1+f.rand.IntN(20))), event.Report{
			At: record.Instant(f.now), Outcome: wire.Outcomes()[f.rand.IntN(1+f.rand.IntN(4))], To: fmt.Sprint("to", f.rand.IntN(50)), WebhookID: "msg_" + number,
			Messages: []event.ReportedMessage{{ID: "a" + number}, {ID: "b" + number, Tag: fmt.Sprint("tag", f.rand.IntN(30))}},
		}}
		e.Reset(nil)
		event.Encode(&e, w.route, &w.report)
		f.writer.AddEntry(w.route, &w.report, e.Encoded())
		f.written = append(f.written, w)
	}
	f.must(f.writer.Store(f.Context(), f.now, Position{Commit: uint64(len(f.written))}))
}

// search returns the webhook ids of all that match, newest first, and how many pages that took.
func (f *fixture) search(filter wire.HistoryFilter, limit int) (ids []string, pages int) {
	reached := f.now
	for before := uint64(math.MaxUint64); before != 0; pages++ {
		page, err := f.log.Search(f.Context(), protocol.HistoryRequest{HistoryFilter: filter, Before: before, Limit: limit}, func(string) string { return "" })
		f.must(err)
		for _, e := range page.Entries {
			ids = append(ids, e.WebhookID)
			if e.At.After(reached) {
				f.Fatalf("an entry of %v follows a page that reached %v", e.At, reached)
			}
		}
		before, reached = page.Rest, page.Reached
	}
	return ids, pages
}

// naive looks at every entry from the oldest that is kept on.
func (f *fixture) naive(filter wire.HistoryFilter, kept int) (ids []string) {
	for _, w := range slices.Backward(f.written[len(f.written)-kept:]) {
		r, at := w.report, record.TimeOf(w.report.At)
		mentions := slices.DeleteFunc(slices.Clone(r.Messages), func(m event.ReportedMessage) bool {
			return filter.ID != "" && m.ID != filter.ID || filter.Tag != "" && m.Tag != filter.Tag
		})
		switch {
		case filter.Route != "" && filter.Route != w.route, filter.To != "" && filter.To != r.To, len(mentions) == 0:
		case filter.WebhookID != "" && filter.WebhookID != r.WebhookID, filter.Outcome != "" && filter.Outcome != r.Outcome:
		case at.Before(filter.Since), !filter.Until.IsZero() && !at.Before(filter.Until):
		default:
			ids = append(ids, r.WebhookID)
		}
	}
	return ids
}

func (f *fixture) randomFilter() (filter wire.HistoryFilter) {
	w := f.written[f.rand.IntN(len(f.written))]
	at := record.TimeOf(w.report.At)
	for _, set := range []func(){
		func() { filter.Route = w.route }, func() { filter.To = w.report.To }, func() { filter.ID = w.report.Messages[f.rand.IntN(2)].ID },
		func() { filter.WebhookID = w.report.WebhookID }, func() { filter.Tag = w.report.Messages[1].Tag }, func() { filter.Outcome = w.report.Outcome },
		func() { filter.Since = at.Add(-time.Duration(f.rand.IntN(300)) * time.Second) }, func() { filter.Until = at.Add(time.Duration(f.rand.IntN(300)) * time.Second) },
	} {
		if f.rand.IntN(4) == 0 {
			set()
		}
	}
	return filter
}

func TestSimulationSearchesFindWhatANaiveOneDoes(t *testing.T) {
	journaltest.Seeds(t, 2, func(t *testing.T, seed uint64) {
		limits := Limits{For: []time.Duration{time.Hour, 10 * time.Minute}[seed%2], Bytes: 200 << 10}
		f := newFixture(t, seed, limits)
		for range 100 {
			f.write(f.rand.IntN(40))
			if f.rand.IntN(10) == 0 {
				f.reopen()
				if f.writer.Position().Commit != uint64(len(f.written)) {
					t.Fatalf("the position is %+v after %d entries", f.writer.Position(), len(f.written))
				}
			}
			if len(f.written) == 0 {
				continue
			}
			all, _ := f.search(wire.HistoryFilter{}, 1000)
			for _, filter := range []wire.HistoryFilter{{}, f.randomFilter(), f.randomFilter()} {
				if got, _ := f.search(filter, 1+f.rand.IntN(200)); !slices.Equal(got, f.naive(filter, len(all))) {
					t.Fatalf("%+v found %v, want %v", filter, got, f.naive(filter, len(all)))
				}
			}
			x, _ := f.store.Extent(t.Context())
			if size := x.Bytes + int64(x.Entries)*packOverhead; size > limits.Bytes {
				t.Fatalf("the log holds %d bytes", size)
			} else if young := len(f.naive(wire.HistoryFilter{Since: f.now.Add(1 - limits.For)}, len(f.written))); len(all) < young && size < limits.Bytes/4*3 {
				t.Fatalf("%d entries are kept in %d bytes, and %d are young enough", len(all), size, young)
			}
		}
		if len(f.writer.contents.closed) == 0 && limits.For == time.Hour {
			t.Error("no segment was closed")
		}
	})
}

func TestOldEntriesGoThoughNothingIsAdded(t *testing.T) {
	f := newFixture(t, 1, Limits{For: time.Hour, Bytes: 1 << 20})
	f.write(10)
	f.write(10)
	for wakes := 0; f.writer.TrimAt() != math.MaxInt64; wakes++ {
		f.now = record.TimeOf(f.writer.TrimAt())
		if wakes > 2 {
			t.Fatal("trimming never ends")
		}
		f.must(f.writer.Trim(f.Context(), f.now))
	}
	f.reopen()
	if found, _ := f.search(wire.HistoryFilter{}, 10); len(found) != 0 || f.writer.Position().Commit != 20 {
		t.Errorf("found %v, at the position %+v", found, f.writer.Position())
	}
}

func TestALongRunOfPacksStaysWithinTheLimit(t *testing.T) {
	const limit = 64 << 10
	f := newFixture(t, 1, Limits{For: time.Hour, Bytes: limit})
	for range 200 {
		f.write(20)
		extent, err := f.store.Extent(f.Context())
		f.must(err)
		if extent.Bytes > limit {
			t.Fatalf("the log holds %d bytes", extent.Bytes)
		}
	}
}

func TestASearchByKeyReadsOnePageOfEachSegment(t *testing.T) {
	f := newFixture(t, 1, Limits{For: 1000 * time.Hour, Bytes: 4 << 20})
	for range 400 {
		f.write(50)
	}
	f.store.fetched.Store(0)
	found, _ := f.search(wire.HistoryFilter{ID: "a5000"}, 10)
	if segments, fetched := len(f.writer.contents.closed), f.store.fetched.Load(); len(found) != 1 || segments == 0 || fetched != int64(segments)+1 {
		t.Errorf("found %v in %d fetches from %d segments", found, fetched, segments)
	}
}

func TestASearchThatCannotBeNarrowedStopsEarlyWithACursor(t *testing.T) {
	f := newFixture(t, 1, Limits{For: 1000 * time.Hour, Bytes: 1 << 30})
	for range searchBudget/minFetchCost + 100 {
		f.write(1)
	}
	if found, pages := f.search(wire.HistoryFilter{Outcome: wire.OutcomeDelivered}, math.MaxInt); pages < 2 || !slices.Equal(found, f.naive(wire.HistoryFilter{Outcome: wire.OutcomeDelivered}, len(f.written))) {
		t.Errorf("found %d in %d pages", len(found), pages)
	}
}

func TestALostPackCostsOnlyItsOwnEntries(t *testing.T) {
	f := newFixture(t, 1, Limits{For: 1000 * time.Hour, Bytes: 1 << 20})
	for len(f.writer.contents.closed) == 0 {
		f.write(50)
	}
	closed := f.writer.contents.closed[0]
	for _, f.store.lost = range []uint64{closed.end + uint64(keyOf(fieldID, "a7").page()), closed.end + pages - 1, 2} {
		f.reopen()
		if found, _ := f.search(wire.HistoryFilter{ID: "a7"}, 10); len(found) != 1 {
			t.Errorf("without pack %d, found %v", f.store.lost, found)
		}
	}
	if found, _ := f.search(wire.HistoryFilter{}, 1000); len(found) != len(f.written)-50 {
		t.Errorf("found %d of %d", len(found), len(f.written))
	}
}

func TestOfTwoWritersOneIsFenced(t *testing.T) {
	f := newFixture(t, 1, Limits{For: time.Hour, Bytes: 1 << 20})
	stale := f.writer
	f.reopen()
	f.write(1)
	if err := stale.Store(t.Context(), f.now, Position{Commit: 9}); !errors.Is(err, journal.ErrFenced) {
		t.Errorf("got %v", err)
	}
}

// Whatever the log holds, opening, searching and trimming it never panic.
func FuzzLog(f *testing.F) {
	seed := newFixture(f, 1, Limits{For: time.Hour, Bytes: 1 << 20})
	seed.write(3)
	f.Add(seed.store.History()[0])
	f.Fuzz(func(t *testing.T, data []byte) {
		x := newFixture(t, 1, Limits{For: time.Hour, Bytes: 4 << 10})
		x.store.Rand = nil
		x.write(20)
		_, _ = x.store.Append(t.Context(), data, journal.Anywhere)
		x.reopen()
		x.write(20)
		x.search(wire.HistoryFilter{To: "to1", Until: x.now.Add(time.Hour * 24 * 365 * 200)}, 5)
	})
}

// A follower that was told "nothing" by a new owner would be given all of history again.
func TestASearchWaitsUntilTheLogHasBeenOpened(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	log := New(&journaltest.Log{}, Limits{})
	if page, err := log.Search(ended, protocol.HistoryRequest{Before: math.MaxUint64, Limit: 1}, nil); err == nil {
		t.Errorf("a search gave %+v", page)
	}
	if m, err := log.Message(ended, "r", wire.Ref{ID: "m"}); err == nil {
		t.Errorf("a look-up gave %+v", m)
	}
}
