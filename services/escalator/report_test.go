package escalator

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/pkg/wire"
)

// The twin walks through the log's years a minute at a time, asking the wall clock whether the office is open.
func TestTheReportOnARealHelpDeskAgreesWithAMinuteByMinuteTwin(t *testing.T) {
	lines := helpDeskLog(t)
	dates := map[string]map[wire.Action]time.Time{}
	for c, err := range parseLines(lines) {
		if err != nil {
			t.Fatal(err)
		}
		if dates[c.Key] == nil {
			dates[c.Key] = map[wire.Action]time.Time{}
		}
		if _, repeated := dates[c.Key][c.Action]; !repeated {
			dates[c.Key][c.Action] = c.At
		}
	}
	rome, err := time.LoadLocation("Europe/Rome")
	if err != nil {
		t.Fatal(err)
	}
	start := time.Date(2010, 1, 1, 0, 0, 0, 0, time.UTC)
	var isOpen []bool
	for at := start; at.Year() < 2015; at = at.Add(time.Minute) {
		local := at.In(rome)
		_, month, day := local.Date()
		weekend, summer := local.Weekday() == time.Saturday || local.Weekday() == time.Sunday, local.Year() == 2011 && month == time.August && day <= 19
		isOpen = append(isOpen, !weekend && !summer && local.Hour() >= 9 && local.Hour() < 17)
	}
	openSeconds := func(from, until time.Time) (seconds int) {
		first, end := int(from.Sub(start).Seconds()), int(until.Sub(start).Seconds())
		for minute := first / 60; minute*60 < end; minute++ {
			if isOpen[minute] {
				seconds += min(end, minute*60+60) - max(first, minute*60)
			}
		}
		return seconds
	}

	for _, mode := range []string{"mute", "stop"} {
		times := map[string][]int{}
		for _, at := range dates {
			end, resolved := at[wire.ActionResolve]
			if ack, acked := at[wire.ActionAck]; acked && mode == "stop" && ack.Before(end) {
				end = ack
			}
			if month := at[wire.ActionResolve].Format("2006-01"); resolved {
				times[month] = append(times[month], openSeconds(at[wire.ActionOpen], end))
			}
		}
		var want []wire.SLARow
		for _, month := range slices.Sorted(maps.Keys(times)) {
			used := slices.Sorted(slices.Values(times[month]))
			met, _ := slices.BinarySearch(used, 16*3600)
			n := len(used)
			want = append(want, wire.SLARow{Group: month, Resolved: n, Met: met, Breached: n - met,
				P50Seconds: float64(used[(n+1)/2-1]), P90Seconds: float64(used[(9*n+9)/10-1])})
		}

		rand.New(rand.NewPCG(1, 1)).Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		got, err := Report(parseConfig(t, `
calendars: {office: {zone: Europe/Rome, hours: {mon-fri: ["09:00-17:00"]}, holidays: [2011-08-01..2011-08-19]}}
policies: {support: {calendar: office, ack: `+mode+`, levels: [{after: 16h, name: late, breach: true}]}}`), parseLines(lines), wire.SLARequest{By: "month"})
		if diff := cmp.Diff(want, got.Rows); err != nil || diff != "" || len(want) < 40 {
			t.Errorf("ack: %s, %d months: %v\n%s", mode, len(want), err, diff)
		}
	}
}
