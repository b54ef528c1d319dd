package event

import (
	"time"

	"github.com/sluice/sluice/pkg/delayq"
)

// Shift moves a fact's steady times by d, which puts it on another timeline. It leaves other events alone:
// a [Spend] is only ever read on the timeline that it was written on, and the rest have wall-clock times.
func Shift(e Event, d time.Duration) {
	shift := func(at *delayq.Instant) {
		if *at != 0 && *at != delayq.Never {
			*at = at.Add(d)
		}
	}
	switch e := e.(type) {
	case *Health:
		shift(&e.DownSince)
		shift(&e.HeldUntil)
		shift(&e.QuotaReportedUntil)
	case *Reporting:
		shift(&e.Until)
	case *Hold:
		shift(&e.Until)
	case *Spending:
		shift(&e.Until)
		for i := range e.Spent {
			shift(&e.Spent[i].At)
		}
	}
}
