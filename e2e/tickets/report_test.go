package tickets

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/e2e/internal/harness"
	"github.com/sluice/sluice/pkg/wire"
)

// The log is that of an Italian company's help desk (Mirko Polato, 2017, 4TU.ResearchData). Its lines are sent
// shuffled, with a restart half way.
func TestTheReportOnARealHelpDeskAgreesWithAMinuteByMinuteTwin(t *testing.T) {
	log, err := os.ReadFile("../../../shared/data/helpdesk.ndjson")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the help desk log is not in ../shared/data, beside the project")
	}
	harness.Must(t, err)
	m := serve(t, `
calendars: {office: {zone: Europe/Rome, hours: {mon-fri: ["09:00-17:00"]}, holidays: [2011-08-01..2011-08-19], exceptions: {2012-12-24: ["09:00-12:00"]}}}
policies:
  mute: {calendar: office, levels: [{after: 16h, name: late, breach: true}]}
  stop: {calendar: office, ack: stop, levels: [{after: 16h, name: late, breach: true}]}`)
	twin := newTwin(t, log)
	lines := slices.Collect(bytes.Lines(bytes.ReplaceAll(log, []byte(`"policy":"support"`), []byte(`"policies":["mute","stop"]`))))
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	file := filepath.Join(m.Dir, "log.ndjson")
	harness.Must(t, os.WriteFile(file, slices.Concat(lines...), 0o600))
	m.post("%s", slices.Concat(lines[:len(lines)/2]...))
	harness.Must(t, m.Stop())
	harness.Must(t, m.Restart(t.Context()))
	m.cli("ticket", "import", file) // half of it for the second time

	for _, policy := range []string{"mute", "stop"} {
		var served, offline wire.SLAReport
		harness.Must(t, m.Call(t.Context(), http.MethodGet, "/v1/reports/sla?by=month&policy="+policy, nil, &served))
		harness.Must(t, json.Unmarshal([]byte(m.cli("ticket", "report", file, "--config", m.ConfigFile, "--by", "month", "--policy", policy, "--json")), &offline))
		if want := twin.report(policy == "stop"); len(want) < 40 || !slices.Equal(served.Rows, want) || !slices.Equal(offline.Rows, want) {
			t.Errorf("under %s the server has\n%v\nthe file\n%v\nand the twin\n%v", policy, served.Rows, offline.Rows, want)
		}
	}
}

// twin walks through the log's years a minute at a time, asking the wall clock whether the office is open.
type twin struct {
	dates  map[string]map[wire.Action]time.Time // of each ticket's first command of each kind
	start  time.Time
	isOpen []bool
}

func newTwin(t *testing.T, log []byte) *twin {
	w := &twin{dates: map[string]map[wire.Action]time.Time{}, start: time.Date(2010, 1, 1, 0, 0, 0, 0, time.UTC)}
	for line := range bytes.Lines(log) {
		var c wire.Command
		harness.Must(t, json.Unmarshal(line, &c))
		if w.dates[c.Key] == nil {
			w.dates[c.Key] = map[wire.Action]time.Time{}
		}
		if _, repeated := w.dates[c.Key][c.Action]; !repeated {
			w.dates[c.Key][c.Action] = c.At
		}
	}
	rome, err := time.LoadLocation("Europe/Rome")
	harness.Must(t, err)
	for at := w.start; at.Year() < 2015; at = at.Add(time.Minute) {
		local, closes := at.In(rome), 17
		year, month, day := local.Date()
		if year == 2012 && month == time.December && day == 24 {
			closes = 12
		}
		weekend, summer := local.Weekday() == time.Saturday || local.Weekday() == time.Sunday, year == 2011 && month == time.August && day <= 19
		w.isOpen = append(w.isOpen, !weekend && !summer && local.Hour() >= 9 && local.Hour() < closes)
	}
	return w
}

func (w *twin) openSeconds(from, until time.Time) (seconds int) {
	first, end := int(from.Sub(w.start).Seconds()), int(until.Sub(w.start).Seconds())
	for minute := first / 60; minute*60 < end; minute++ {
		if w.isOpen[minute] {
			seconds += min(end, minute*60+60) - max(first, minute*60)
		}
	}
	return seconds
}

func (w *twin) report(ackStops bool) (rows []wire.SLARow) {
	times := map[string][]int{}
	for _, at := range w.dates {
		end, resolved := at[wire.ActionResolve]
		if ack, acked := at[wire.ActionAck]; acked && ackStops && ack.Before(end) {
			end = ack
		}
		if month := at[wire.ActionResolve].Format("2006-01"); resolved {
			times[month] = append(times[month], w.openSeconds(at[wire.ActionOpen], end))
		}
	}
	for _, month := range slices.Sorted(maps.Keys(times)) {
		used := slices.Sorted(slices.Values(times[month]))
		met, _ := slices.BinarySearch(used, 16*3600)
		n := len(used)
		rows = append(rows, wire.SLARow{Group: month, Resolved: n, Met: met, Breached: n - met,
			P50Seconds: float64(used[(n+1)/2-1]), P90Seconds: float64(used[(9*n+9)/10-1])})
	}
	return rows
}
