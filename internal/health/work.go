package health

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"
)

// Work is something that should keep moving. The monitor holds on to it only while it waits, so whoever
// abandons it calls [Work.Moved].
type Work struct {
	monitor    *Monitor
	part, name string
	outside    bool
	waits      atomic.Bool // it is in the monitor's map; this spares healthy work the lock
}

// Severity says what it takes for work to move again.
type Severity int

// The severities.
const (
	Stuck        Severity = iota // it moves when its cause passes
	Halted                       // an operator must act
	Damaged                      // stored data is lost, and an operator must act
	NeedsRestart                 // the process must be replaced
)

// wait is the state of work that is not moving. Its times are the monitor's.
type wait struct {
	cause        error
	severity     Severity
	since, logAt time.Duration
	expires      time.Duration // 0 for never
}

func (w *wait) stuck(now time.Duration) bool { return w.severity > Stuck || now-w.since >= StuckAfter }

// Watch returns work that is not waiting. part is one of a few fixed words, as it labels a metric. name says to
// a person what the work is, such as "writing to SLUICE_MAIN_0".
func (m *Monitor) Watch(part, name string) *Work {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.parts[part] = true
	return &Work{monitor: m, part: part, name: name}
}

// WatchOutside is [Monitor.Watch] for work whose trouble lies outside this process, such as one route's source.
// It leaves the process ready, since turning traffic away from it would not help.
func (m *Monitor) WatchOutside(part, name string) *Work {
	work := m.Watch(part, name)
	work.outside = true
	return work
}

// Tried reports one attempt: nil is [Work.Moved]. Work whose attempts keep failing is stuck, and work that is not
// tried again within a few seconds has been given up.
func (work *Work) Tried(err error) {
	if err == nil {
		work.Moved()
	} else {
		work.report(err, Stuck, retryWithin)
	}
}

// Waiting reports why the work waits, until [Work.Moved]. Call it before something that may not return.
func (work *Work) Waiting(cause error) { work.report(cause, Stuck, 0) }

// Stopped reports at once, and as an error, that the work will not move by itself. That too lasts until [Work.Moved].
func (work *Work) Stopped(severity Severity, cause error) { work.report(cause, severity, 0) }

func (work *Work) report(cause error, severity Severity, ttl time.Duration) {
	m := work.monitor
	m.mu.Lock()
	w := m.waiting[work]
	if w == nil {
		w = &wait{since: m.now}
		m.waiting[work] = w
		work.waits.Store(true)
	}
	worse := severity > w.severity
	w.cause, w.severity, w.expires = cause, severity, 0
	if ttl > 0 {
		w.expires = m.now + ttl
	}
	if !worse {
		m.mu.Unlock()
		return
	}
	w.logAt = m.now + remindEvery
	p := m.problem(work)
	m.mu.Unlock()
	p.log(m.log)
}

// Moved reports that the work has moved, or that none waits.
func (work *Work) Moved() {
	if !work.waits.Load() {
		return
	}
	m := work.monitor
	m.mu.Lock()
	w := m.waiting[work]
	m.forget(work)
	m.mu.Unlock()
	if w != nil && w.logAt != 0 {
		m.log.Info("no longer stuck", "work", work.name)
	}
}

// Problem is work that is stuck.
type Problem struct {
	Part     string        `json:"part"`
	Work     string        `json:"work"`
	Cause    string        `json:"cause"`
	Severity Severity      `json:"severity"`
	For      time.Duration `json:"for"`
	Outside  bool          `json:"outside,omitempty"`
}

func (p Problem) String() string {
	if p.Severity == Stuck {
		return fmt.Sprintf("%s: stuck for %v: %s", p.Work, p.For.Truncate(time.Second), p.Cause)
	}
	return fmt.Sprintf("%s: %s: %s", p.Work, p.Severity, p.Cause)
}

func (s Severity) String() string {
	switch s {
	case Stuck:
		return "stuck"
	case Damaged:
		return "damaged"
	case NeedsRestart:
		return "halted until a restart"
	default:
		return "halted"
	}
}

func (p Problem) log(log *slog.Logger) {
	level := slog.LevelError
	if p.Severity == Stuck {
		level = slog.LevelWarn
	}
	log.Log(context.Background(), level, "work is "+p.Severity.String(), "work", p.Work, "for", p.For.Truncate(time.Second), "cause", p.Cause)
}
