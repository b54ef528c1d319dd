package breaker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/pkg/delayq"
)

const start delayq.Instant = 1 << 40

// play runs a script, and returns the breaker and the time at its end. The words are a duration, which passes; a letter,
// a failure for that recipient, in capitals if others wait; and ok, fault, promise, probe, probe-failing and ended.
func play(script string) (*Breaker, delayq.Instant) {
	b, now := new(Breaker), start
	b.Reset(now)
	for word := range strings.FieldsSeq(script) {
		switch d, err := time.ParseDuration(word); {
		case err == nil:
			now = now.Add(d)
			b.Advance(now)
		case word == "ok":
			b.Succeeded(now)
		case word == "fault":
			b.Trip(now)
		case word == "promise":
			b.NoteNewMessage()
		case strings.HasPrefix(word, "probe"):
			b.ProbeStarted(now, word == "probe-failing")
		case word == "ended":
			b.ProbeEnded(now)
		default:
			b.Failed(now, strings.ToLower(word), word != strings.ToLower(word), 0)
		}
	}
	return b, now
}

func TestASlowReceiverUnderARateNeedsALongerRun(t *testing.T) {
	b, now := play("")
	for failures := 1; failures <= 40; failures++ {
		b.Failed(now, "a", false, 40)
		if b.IsOpen() != (failures == 40) {
			t.Fatalf("after %d failures, open is %v", failures, b.IsOpen())
		}
	}
}

func TestStates(t *testing.T) {
	nine := strings.Repeat("a ", 9)
	for script, want := range map[string]State{
		"":                          Closed,
		nine:                        Failing,
		nine + "a":                  Open,
		nine + "ok a":               Failing,
		nine + "a 14s":              Open,
		nine + "a 15s":              Down,
		nine + "a 1h ok":            Closed,
		nine + "A 1h":               Failing, // one recipient among several may be to blame
		nine + "B":                  Open,
		"a a 1h":                    Failing,
		"a a a 29s":                 Failing,
		"a a a 30s":                 Open,
		"1h ok 20s a a a 9s":        Failing,
		"1h ok 20s a a a 10s":       Open,
		"fault":                     Open,
		"fault 10s fault 5s":        Down,
		"fault probe ok ended a 1s": Failing,
	} {
		if b, now := play(script); b.State(now) != want {
			t.Errorf("%q: got state %d, want %d", script, b.State(now), want)
		}
	}
}

func TestProbes(t *testing.T) {
	for _, c := range []struct {
		script      string
		alternative bool
		want        string // the wait for the next probe
	}{
		{"fault", false, "0s"},
		{"fault probe", false, "never"},
		{"fault probe ended", false, "10ms"},
		{"fault 20s probe ended", false, "2s"},
		{"fault 1h probe ended", false, "15s"},
		{"fault 1h probe ended promise", false, "1s"},
		{"fault 1h probe promise", false, "1s"},
		{"fault 1s probe-failing promise", false, "100ms"},
		{"fault 1h probe ended promise probe ended", false, "1s"}, // that one was drawn at random
		{"fault 1h probe ended promise probe ended probe ended", false, "15s"},
		{"fault probe ended", true, "1s"},
		{"fault 1h probe ended promise", true, "15s"},
		{"fault 1h probe promise", true, "never"},
	} {
		b, now := play(c.script)
		got := fmt.Sprint(max(b.ProbeAt(c.alternative).Sub(now), 0))
		if b.ProbeAt(c.alternative) == delayq.Never {
			got = "never"
		}
		if got != c.want {
			t.Errorf("%q, alternative %v: got %s, want %s", c.script, c.alternative, got, c.want)
		}
	}
}

func TestAnOutageIsMeasuredFromItsFirstFailure(t *testing.T) {
	for script, want := range map[string]time.Duration{"a 10s a a 1m": 70 * time.Second, "a 1h": 0} {
		if b, now := play(script); b.Succeeded(now) != want {
			t.Errorf("%q: want %v", script, want)
		}
	}
}
