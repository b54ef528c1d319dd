package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestMessagesHaveTheStatedSize(t *testing.T) {
	for _, size := range []int{20, 256, 256 << 10} {
		var m struct {
			Route, To, ID string
			Payload       json.RawMessage
		}
		if err := json.Unmarshal(usual(1000).withSize(size).withRoutes(4).appendMessage(nil, 123), &m); err != nil {
			t.Fatal(err)
		}
		if m.Route != "r3" || m.To != "d23" || m.ID != "m123" || len(m.Payload) != size {
			t.Errorf("size %d: got %s, %s, %s and %d bytes", size, m.Route, m.To, m.ID, len(m.Payload))
		}
	}
}

func TestVariedJSONIsValidAndTheSameEachTime(t *testing.T) {
	for _, size := range []int{256, 4 << 10} {
		w, again, to, ids := varied(200, size), varied(200, size), makeSink(200), map[string]bool{}
		var all []byte
		for n := range w.messages {
			line := w.appendMessage(nil, n)
			var m struct {
				ID      string
				Payload json.RawMessage
			}
			if err := json.Unmarshal(line, &m); err != nil || len(m.Payload) != size || !utf8.Valid(line) || len(m.ID) != 36 || ids[m.ID] {
				t.Fatalf("size %d: %v in %s", size, err, line)
			}
			if !bytes.Equal(line, again.appendMessage(nil, n)) {
				t.Fatalf("size %d: message %d differs between two works", size, n)
			}
			ids[m.ID], all = true, append(all, line...)
		}
		to.checkOffFor(0, all, time.Now())
		if got := to.count(); got.arrived != w.messages || got.repeats+got.strays > 0 {
			t.Errorf("size %d: the sink counts %+v", size, got)
		}
		for _, part := range []string{`\n`, `\"`, `\u00e9`, "東京", `:{"`, `:[`, "null"} {
			if !bytes.Contains(all, []byte(part)) {
				t.Errorf("size %d: no payload has %s", size, part)
			}
		}
	}
}

func TestRowsHaveNamesOfTheirOwn(t *testing.T) {
	rows, _ := (&bench{scale: 1}).choose("", regexp.MustCompile(""))
	seen := map[string]bool{}
	for _, r := range rows {
		if seen[r.name] {
			t.Errorf("two rows are named %s", r.name)
		}
		seen[r.name] = true
	}
}

func TestARepeatDoesNotStandInForALostMessage(t *testing.T) {
	w, s := usual(3), makeSink(3)
	s.checkOffFor(0, w.appendMessage(w.appendMessage(nil, 0), 2), time.Now())
	s.checkOffFor(0, w.appendPayload(nil, 2), time.Now())
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if got, err := s.wait(ended, 3); err == nil || got.arrived != 2 || got.repeats != 1 {
		t.Fatalf("with one lost: %+v, %v", got, err)
	}
	s.checkOffFor(0, w.appendPayload(nil, 1), time.Now())
	if got, err := s.wait(ended, 3); err != nil || got.requests != 3 {
		t.Fatalf("with all there: %+v, %v", got, err)
	}
}

func TestFairnessTellsTurnsFromRuns(t *testing.T) {
	w, inOrder := usual(8).withDestinations(2), []int64{1, 2, 3, 4, 5, 6, 7, 8}
	if turns, runs := goneByLastFirstTurn(w, inOrder), goneByLastFirstTurn(w.sorted(), inOrder); turns != 25 || runs != 62.5 {
		t.Errorf("got %v%% in turns and %v%% in runs, want 25 and 62.5", turns, runs)
	}
}

func TestABaselineRunsBesideEachTrialOfSluice(t *testing.T) {
	var ran []string
	fixed := func(name string, u unit, this, old float64) *trial {
		return &trial{name: name, run: func(_ context.Context, s *system) (figures, error) {
			ran = append(ran, s.binary+name)
			return figures{{map[string]float64{"": this, "old-": old}[s.binary], u}}, nil
		}}
	}
	peer := fixed("peer", perSecond, 1, 1)
	peer.peer = true
	rows := []row{{name: "first", of: fixed("bulk", perSecond, 300, 200), over: peer, unit: perSecond}, {name: "second", of: fixed("latency", p99, 4, 2), unit: p99}}
	pairWithBaseline(trialsOf(rows))
	if err := (&bench{baseline: "old-"}).runRounds(t.Context(), trialsOf(rows), 2); err != nil {
		t.Fatal(err)
	}
	if want := "bulk old-bulk peer latency old-latency old-bulk bulk peer old-latency latency"; strings.Join(ran, " ") != want {
		t.Errorf("ran %v, want %s", ran, want)
	}
	var report strings.Builder
	if err := printComparison(&report, rows); err != nil {
		t.Fatal(err)
	}
	want := "first bulk 300 200 a second 1.5 better second latency 4 2 ms at p99 2 WORSE"
	if !strings.HasSuffix(strings.Join(strings.Fields(report.String()), " "), want) {
		t.Errorf("the report does not end in %q:\n%s", want, &report)
	}
}

func TestRoundsInterleaveAndRowsCompareMedians(t *testing.T) {
	var ran []string
	scripted := func(name string, values ...float64) *trial {
		return &trial{name: name, run: func(context.Context, *system) (figures, error) {
			if ran = append(ran, name); len(values) == 0 {
				return nil, errors.New("lost a message")
			}
			value := values[0]
			values = values[1:]
			return figures{{value, perSecond}}, nil
		}}
	}
	a, b, broken := scripted("a", 900, 30, 20), scripted("b", 10, 1, 12), scripted("broken", 5)
	rows := []row{
		{"low", "", a, b, perSecond, atLeast(3)},
		{"high", "", a, b, perSecond, atLeast(4)},
		{"lossy", "", a, broken, perSecond, atLeast(1)},
		{"absent", "", a, &trial{skipped: "no binary"}, perSecond, atLeast(1)},
	}
	if err := new(bench).runRounds(t.Context(), trialsOf(rows), 3); err == nil {
		t.Error("a failed trial gave no error")
	}
	if want := []string{"a", "b", "broken", "a", "b", "broken", "a", "b"}; !slices.Equal(ran, want) {
		t.Errorf("ran %v, want %v", ran, want)
	}
	var report strings.Builder
	if err := printReport(&report, trialsOf(rows), rows); err != nil {
		t.Fatal(err)
	}
	want := "low 3 (1.67–90) times at least 3 met high 3 (1.67–90) times at least 4 MISSED lossy at least 1 FAILED absent at least 1 skipped: no binary"
	if !strings.HasSuffix(strings.Join(strings.Fields(report.String()), " "), want) {
		t.Errorf("the report does not end in %q:\n%s", want, &report)
	}
}
