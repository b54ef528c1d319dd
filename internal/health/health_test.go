package health_test

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/health"
)

var errFull = errors.New("the disk is full")

// watched is a running monitor, with all the places in which it reports.
type watched struct {
	*health.Monitor
	t *testing.T

	mu  sync.Mutex
	log strings.Builder
}

func (w *watched) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func watch(t *testing.T, test func(*testing.T, *watched)) {
	synctest.Test(t, func(t *testing.T) {
		w := &watched{t: t}
		w.Monitor = health.New(slog.New(slog.NewTextHandler(w, nil)))
		go w.Run(t.Context())
		test(t, w)
	})
}

type report struct {
	listed, counted, warnings, errors int
	unready, dead                     bool
}

func (w *watched) want(want report) {
	w.t.Helper()
	synctest.Wait()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(w)
	families, err := registry.Gather()
	if err != nil {
		w.t.Fatal(err)
	}
	got := report{listed: len(health.NewBoard(w.Monitor, "a").Problems()), unready: w.Ready() != nil, dead: w.Alive() != nil}
	for _, family := range families {
		if family.GetName() == "sluice_work_stuck" {
			got.counted = int(family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	got.warnings, got.errors = strings.Count(w.log.String(), "level=WARN"), strings.Count(w.log.String(), "level=ERROR")
	if got != want {
		w.t.Fatalf("got %+v, want %+v\n%s", got, want, &w.log)
	}
}

func failFor(work *health.Work, d time.Duration) {
	for range d / time.Second {
		work.Tried(errFull)
		time.Sleep(time.Second)
	}
}

func TestWorkThatKeepsFailingShowsEverywhereUntilItMoves(t *testing.T) {
	watch(t, func(t *testing.T, w *watched) {
		work := w.Watch("store", "writing")
		failFor(work, health.StuckAfter-time.Second)
		w.want(report{})
		failFor(work, 2*time.Second)
		w.want(report{listed: 1, counted: 1, warnings: 1, unready: true})
		if got := w.Ready().Error(); got != "writing: stuck for 9s: the disk is full" {
			t.Error(got)
		}
		failFor(work, time.Minute)
		w.want(report{listed: 1, counted: 1, warnings: 2, unready: true})
		work.Tried(nil)
		w.want(report{warnings: 2})
	})
}

func TestWorkThatMovesNowAndThenOrIsGivenUpIsNotStuck(t *testing.T) {
	watch(t, func(_ *testing.T, w *watched) {
		work := w.Watch("store", "writing")
		for range 5 {
			failFor(work, health.StuckAfter/2)
			work.Tried(nil)
		}
		work.Tried(errFull)
		time.Sleep(time.Hour)
		w.want(report{})
	})
}

func TestACallThatNeverReturnsIsStuck(t *testing.T) {
	watch(t, func(_ *testing.T, w *watched) {
		w.WatchOutside("source", "reading").Waiting(errFull)
		time.Sleep(30 * time.Second)
		w.want(report{listed: 1, counted: 1, warnings: 1})
	})
}

func TestStoppedWorkShowsAtOnce(t *testing.T) {
	watch(t, func(_ *testing.T, w *watched) {
		work := w.Watch("bundler", "the bundler")
		work.Stopped(health.Damaged, errFull)
		work.Stopped(health.Damaged, errFull)
		w.want(report{listed: 1, counted: 1, errors: 1, unready: true})
		work.Stopped(health.NeedsRestart, errFull)
		w.want(report{listed: 1, counted: 1, errors: 2, unready: true, dead: true})
	})
}
