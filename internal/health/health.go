// Package health has the one rule by which a process detects trouble in itself: work that has waited for [StuckAfter]
// without moving is stuck. What is stuck is logged, counted in a metric, listed for `sluice status`, and fails /readyz.
//
// Each loop that can wait has a [Work], and reports its progress:
//
//	work := monitor.Watch("history", "writing the history of shard 2")
//	work.Tried(err) // after each attempt
//
// Calls to a log of package broker do that by themselves. The package runs on real time.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// StuckAfter is how long work may wait before it is stuck. With the time that it takes to notice a failure, and
	// to tell the other processes, stuck work shows within 15 s.
	StuckAfter = 8 * time.Second
	// retryWithin is how soon a failed attempt must be followed by another, or the work counts as given up.
	retryWithin = 6 * time.Second
	// remindEvery spaces the log lines about work that stays stuck.
	remindEvery = time.Minute
	tick        = 500 * time.Millisecond
)

// ErrStarting is the problem of a part that has not finished starting. The process sets it for each service,
// under the service's name, and the service clears it.
var ErrStarting = errors.New("starting")

// Monitor knows what is wrong with one process. It is safe for concurrent use.
type Monitor struct {
	log *slog.Logger

	mu sync.Mutex
	// now counts ticks, so that time for which the whole process was frozen does not count as waiting.
	now     time.Duration
	waiting map[*Work]*wait
	parts   map[string]bool // of all work ever watched
	unready map[string]error
	changed chan struct{}
}

// New returns a monitor that finds nothing stuck until it is Run.
func New(log *slog.Logger) *Monitor {
	return &Monitor{log: log, waiting: map[*Work]*wait{}, parts: map[string]bool{}, unready: map[string]error{}, changed: make(chan struct{})}
}

// Run applies the rule until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.advance()
		case <-ctx.Done():
			return
		}
	}
}

func (m *Monitor) advance() {
	var due []Problem
	m.mu.Lock()
	m.now += tick
	for work, w := range m.waiting {
		switch {
		case w.expires != 0 && m.now > w.expires:
			m.forget(work)
		case w.stuck(m.now) && m.now >= w.logAt:
			w.logAt = m.now + remindEvery
			due = append(due, m.problem(work))
		}
	}
	m.mu.Unlock()
	for _, p := range due {
		p.log(m.log)
	}
}

func (m *Monitor) forget(work *Work) {
	delete(m.waiting, work)
	work.waits.Store(false)
}

// Problems lists the work that is stuck, the most severe first.
func (m *Monitor) Problems() []Problem {
	m.mu.Lock()
	defer m.mu.Unlock()
	var problems []Problem
	for work, w := range m.waiting {
		if w.stuck(m.now) {
			problems = append(problems, m.problem(work))
		}
	}
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(a.Work, b.Work))
	})
	return problems
}

func (m *Monitor) problem(work *Work) Problem {
	w := m.waiting[work]
	return Problem{Part: work.part, Work: work.name, Cause: w.cause.Error(), Severity: w.severity, For: m.now - w.since, Outside: work.outside}
}

// Set keeps the process unready for a reason that is no fault, such as starting, or with nil ends that.
func (m *Monitor) Set(part string, reason error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unready[part] = reason
	if reason == nil {
		delete(m.unready, part)
	}
	close(m.changed)
	m.changed = make(chan struct{})
}

// Starting reports whether any part is, and returns a channel that closes when that may have changed.
func (m *Monitor) Starting() (starting bool, changed <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(m.unready)), ErrStarting), m.changed
}

// Ready returns the reasons why the process is not ready, one a line, or nil.
func (m *Monitor) Ready() error {
	var reasons []error
	for _, p := range m.Problems() {
		if !p.Outside {
			reasons = append(reasons, errors.New(p.String()))
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, part := range slices.Sorted(maps.Keys(m.unready)) {
		reasons = append(reasons, fmt.Errorf("%s: %w", part, m.unready[part]))
	}
	return errors.Join(reasons...)
}

// Alive returns what only a restart of the process can fix, or nil.
func (m *Monitor) Alive() error {
	if problems := m.Problems(); len(problems) > 0 && problems[0].Severity == NeedsRestart {
		return errors.New(problems[0].String())
	}
	return nil
}
