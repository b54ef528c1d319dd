package route

import (
	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

// window is a route's opening hours, as last looked up. The zero value is always open. Its instants are the wall clock's.
type window struct {
	calendar *calendar.Calendar
	exempt   int // the least urgent priority that goes at any hour, or 0

	shut        bool
	from, until delayq.Instant
}

// lowest returns the least urgent priority that may be sent now, or 0 for none.
func (w *window) lowest(wall delayq.Instant) int {
	if wall < w.from || wall >= w.until {
		open, until := w.calendar.Open(record.TimeOf(wall))
		w.shut, w.from, w.until = !open, wall, record.Instant(until)
		if until.IsZero() {
			w.until = delayq.Never
		}
	}
	if w.shut {
		return w.exempt
	}
	return wire.PriorityLow
}

// shutsFor returns when a priority that may be sent now no longer may.
func (w *window) shutsFor(priority int) delayq.Instant {
	if priority <= w.exempt {
		return delayq.Never
	}
	return w.until
}
