package dispatcher

import (
	"time"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
)

// firstInstant is where a new journal's steady time begins. Any instant long after 0 would do.
const firstInstant delayq.Instant = 1 << 56

// timeline is a shard's steady time, by which limits and holds go. Within one owner it follows the monotonic clock. From
// one owner to the next it follows the store's clock, which both can read. So no step or skew of a clock opens a window early.
type timeline struct {
	opened time.Time // just after the journal was claimed
	start  delayq.Instant
	// injected means that the process runs on a test's clock, of which the store knows nothing. The wall clock then stands in.
	injected bool

	// During recovery: the last Clock event, and when its commit was stored.
	last       event.Clock
	lastStored time.Time
}

// saw notes when a commit was begun and stored.
func (t *timeline) saw(c event.Clock, stored time.Time) { t.last, t.lastStored = c, stored }

// sawFormat1 notes a commit whose limits went by the wall clock.
func (t *timeline) sawFormat1() {
	t.saw(event.Clock{Now: record.Instant(t.opened), Wall: record.Instant(t.opened)}, time.Time{})
}

// passed notes any commit, of which the last is the claim. The delays of both commits make the start early, which is the safe side.
func (t *timeline) passed(stored time.Time) {
	since := stored.Sub(t.lastStored)
	if t.injected || t.lastStored.IsZero() {
		since = record.Instant(t.opened).Sub(t.last.Wall)
	}
	t.start = firstInstant
	if t.last.Now != 0 {
		t.start = t.last.Now.Add(max(since, 0))
	}
}

// instant and time convert between the process's clock and the timeline. Once recovery is over, any goroutine may call them.
func (t *timeline) instant(now time.Time) delayq.Instant { return t.start.Add(now.Sub(t.opened)) }
func (t *timeline) time(at delayq.Instant) time.Time     { return t.opened.Add(at.Sub(t.start)) }
