package main

import (
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/config"
)

// gapDays is how far ahead `sluice check` looks for gaps.
const gapDays = 90

// gap is a time for which a schedule's layers have nobody on call.
type gap struct {
	Schedule string    `json:"schedule"`
	From     time.Time `json:"from"`
	Until    time.Time `json:"until"`
}

// findGaps gives their times in each schedule's own zone.
func findGaps(cfg *config.Config, now time.Time) (gaps []gap, _ error) {
	snapshot, err := config.NewSnapshot(cfg)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Schedules)) {
		schedule := snapshot.OnCall(name)
		for shift := range schedule.Shifts(now, now.AddDate(0, 0, gapDays)) {
			if zone := schedule.Layers[0].Zone; shift.Person == "" {
				gaps = append(gaps, gap{name, shift.From.In(zone), shift.Until.In(zone)})
			}
		}
	}
	return gaps, nil
}

func showGaps(term *terminal, gaps []gap) {
	const listed, layout = 5, "Mon 2006-01-02 15:04 MST"
	for len(gaps) > 0 {
		name, n := gaps[0].Schedule, 1
		for n < len(gaps) && gaps[n].Schedule == name {
			n++
		}
		term.linef("The schedule %s has %s in the next %d days, with nobody on call:", name, counted(n, "gap"), gapDays)
		for _, g := range gaps[:min(n, listed)] {
			term.linef("  %s to %s", g.From.Format(layout), g.Until.Format(layout))
		}
		if n > listed {
			term.linef("  and %s more, which --json lists", count(n-listed))
		}
		gaps = gaps[n:]
	}
}
