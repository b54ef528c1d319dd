package escalator

import (
	"bytes"
	"errors"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/pkg/wire"
)

func parseConfig(t testing.TB, text string) *config.Config {
	t.Helper()
	cfg, err := configfile.Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func parseLines(lines [][]byte) iter.Seq2[wire.Command, error] {
	return func(yield func(wire.Command, error) bool) {
		for _, line := range lines {
			if !yield(wire.ParseCommand(line)) {
				return
			}
		}
	}
}

func simulateLines(t *testing.T, configText string, lines [][]byte) (events []wire.DueEvent, err error) {
	err = Simulate(parseConfig(t, configText), parseLines(lines), func(e wire.DueEvent) error {
		events = append(events, e)
		return nil
	})
	return events, err
}

func helpDeskLog(t *testing.T) [][]byte {
	data, err := os.ReadFile("../../../shared/data/helpdesk.ndjson")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the help desk log is not beside the project")
	} else if err != nil {
		t.Fatal(err)
	}
	return slices.Collect(bytes.Lines(data))
}

func TestSimulatingARealHelpDesk(t *testing.T) {
	byTime := helpDeskLog(t)
	byTicket := slices.Clone(byTime)
	fromKey := func(line []byte) []byte { return bytes.SplitN(line, []byte(`"key"`), 2)[1] }
	slices.SortStableFunc(byTicket, func(a, b []byte) int { return bytes.Compare(fromKey(a), fromKey(b)) })

	for _, lines := range [][][]byte{byTime, byTicket} {
		events, err := simulateLines(t, configfile.Starter, lines)
		if err != nil {
			t.Fatal(err)
		}
		got := map[string]int{}
		for i, e := range events {
			if got[e.Level]++; !e.At.Equal(e.DueAt) || i > 0 && e.At.Before(events[i-1].At) {
				t.Fatalf("event %d is out of time: %+v", i, e)
			}
		}
		if diff := cmp.Diff(map[string]int{"low": 2347, "medium": 2344, "high": 2303, "urgent": 2130}, got); diff != "" {
			t.Error(diff)
		}
	}
}

const repeating = `policies: {p: {repeat: 2h, levels: [{after: 1h, name: a}, {after: 2h, name: b}]}}`

func TestASimulationEndsWhenTheLastTicketIsAtItsTop(t *testing.T) {
	events, err := simulateLines(t, repeating, bytes.Fields([]byte(`
		{"action":"open","policy":"p","key":"x","at":"2027-03-01T00:00:00Z"}
		{"action":"open","policy":"p","key":"y"}
		{"action":"open","policy":"p","key":"z"}
		{"action":"ack","policy":"p","key":"z","at":"2027-03-01T01:00:00Z"}
		{"action":"pause","policy":"p","key":"y","at":"2027-03-01T00:30:00Z","until":"2027-03-01T04:00:00Z"}`)))
	var got []string
	for _, e := range events {
		got = append(got, e.Key+" "+e.Level+e.At.Format(" 15:04"))
	}
	if diff := cmp.Diff([]string{"x a 01:00", "x b 02:00", "x b 04:00", "y a 04:30", "y b 05:30"}, got); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestASimulationRefusesAnUnknownPolicyBeforeItEmits(t *testing.T) {
	events, err := simulateLines(t, repeating, bytes.Fields([]byte(`
		{"action":"open","policy":"p","key":"x","at":"2027-03-01T00:00:00Z"}
		{"action":"open","policy":"q","key":"x","at":"2027-04-01T00:00:00Z"}`)))
	if len(events) > 0 || err == nil || !strings.Contains(err.Error(), `command 2: policy: the config has no policy "q"`) {
		t.Errorf("%d events, and the error %v", len(events), err)
	}
}
