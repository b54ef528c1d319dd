package oncall_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/calendar"
	"github.com/sluice/sluice/internal/oncall"
	"github.com/sluice/sluice/pkg/wire"
)

const day = 24 * time.Hour

var berlin, _ = calendar.LoadZone("Europe/Berlin")

func at(text string) time.Time {
	t, _ := time.ParseInLocation("2006-01-02 15:04", text, berlin)
	return t
}

func layer(t *testing.T, from string, every time.Duration, people ...string) *oncall.Layer {
	start, err := oncall.ParseLocalTime(from)
	if err != nil {
		t.Fatal(err)
	}
	return &oncall.Layer{Zone: berlin, People: people, From: start, Every: every}
}

func office(t *testing.T) *calendar.Calendar {
	c, err := calendar.New(calendar.Spec{Zone: "Europe/Berlin", Hours: map[string][]string{"mon-fri": {"09:00-17:00"}}})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func expectShifts(t *testing.T, s *oncall.Schedule, from, until string, want ...string) {
	t.Helper()
	var got []string
	for shift := range s.Shifts(at(from), at(until)) {
		got = append(got, fmt.Sprint(shift.Person, " ", shift.From.In(berlin).Format("01-02 15:04"), " ", shift.Until.Sub(shift.From).Hours()))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestHandOffsFollowTheWallClock(t *testing.T) {
	s := &oncall.Schedule{Layers: []*oncall.Layer{layer(t, "2027-01-04 09:00", 7*day, "ann", "bo")}}
	expectShifts(t, s, "2027-01-04 00:00", "2027-01-11 10:00", " 01-04 00:00 9", "ann 01-04 09:00 168", "bo 01-11 09:00 1")
	expectShifts(t, s, "2027-03-22 09:00", "2027-04-05 09:00", "bo 03-22 09:00 167", "ann 03-29 09:00 168")
	expectShifts(t, s, "2027-10-25 09:00", "2027-11-01 10:00", "ann 10-25 09:00 169", "bo 11-01 09:00 1")

	// 02:30 does not exist on 28 March, and comes twice on 31 October.
	s.Layers[0] = layer(t, "2027-03-27T02:30", day, "ann", "bo")
	expectShifts(t, s, "2027-03-27 02:30", "2027-03-29 02:30", "ann 03-27 02:30 24", "bo 03-28 03:30 23")
	expectShifts(t, s, "2027-10-30 02:30", "2027-11-01 02:30", "bo 10-30 02:30 24", "ann 10-31 02:30 25")
}

func TestARotationOverWeekdaysReachesEveryone(t *testing.T) {
	days := layer(t, "2027-01-04", day, "a", "b", "c", "d", "e", "f", "g")
	days.Calendar = office(t)
	s := &oncall.Schedule{Layers: []*oncall.Layer{layer(t, "2027-01-01", 0, "night"), days}}
	expectShifts(t, s, "2027-01-08 09:00", "2027-01-13 10:00",
		"e 01-08 09:00 8", "night 01-08 17:00 64", "f 01-11 09:00 8", "night 01-11 17:00 16", "g 01-12 09:00 8", "night 01-12 17:00 16", "a 01-13 09:00 1")
}

func TestTheLatestOverrideWins(t *testing.T) {
	s := &oncall.Schedule{Layers: []*oncall.Layer{layer(t, "2027-01-01", 0, "ann")}, Overrides: []wire.Override{
		{ID: "1", Person: "bo", From: at("2027-01-05 00:00"), Until: at("2027-01-06 00:00")},
		{ID: "2", Person: "ann", From: at("2027-01-04 20:00"), Until: at("2027-01-05 02:00")},
	}}
	expectShifts(t, s, "2027-01-04 00:00", "2027-01-07 00:00", "ann 01-04 00:00 20", "ann 01-04 20:00 6", "bo 01-05 02:00 22", "ann 01-06 00:00 24")
	if got := s.OnCall(at("2027-01-04 00:00")); got != (wire.OnCall{Person: "ann", Until: at("2027-01-05 02:00").UTC(), Next: "bo"}) {
		t.Errorf("got %+v", got)
	}
	if got := s.OnCall(at("2027-02-01 00:00")); got != (wire.OnCall{Person: "ann"}) {
		t.Errorf("with no end in sight, got %+v", got)
	}
}

func TestShiftsAgreeWithAskingEachQuarterHour(t *testing.T) {
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 0))
		top := layer(t, "2027-03-20 00:00", time.Duration(1+r.IntN(30))*time.Hour, "x", "y", "z")
		top.Calendar, top.Until = office(t), top.From+oncall.LocalTime(r.IntN(200)*86400)
		s := &oncall.Schedule{Layers: []*oncall.Layer{layer(t, "2027-03-01 02:15", time.Duration(1+r.IntN(8))*15*time.Minute, "a", "b", "c"), top}}
		for _, from := range []time.Time{at("2027-03-25 00:00"), at("2027-10-28 00:00")} {
			now := from
			for shift := range s.Shifts(from, from.Add(6*day)) {
				if !shift.From.Equal(now) || shift.Person == "" {
					t.Fatalf("seed %d: after %v comes %+v", seed, now, shift)
				}
				for ; now.Before(shift.Until); now = now.Add(15 * time.Minute) {
					if got := s.At(now).Person; got != shift.Person {
						t.Fatalf("seed %d: %s is on call at %v, within %+v", seed, got, now, shift)
					}
				}
			}
		}
	}
}
