package calendar

import (
	"encoding/json"
	"math"
	"os"
	"sync"
	"testing"
	"time"
)

func mustNew(t testing.TB, zone, days, hours string, holidays ...string) *Calendar {
	t.Helper()
	c, err := New(Spec{Zone: zone, Hours: map[string][]string{days: {hours}}, Holidays: holidays})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func utc(text string) time.Time {
	t, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		panic(err)
	}
	return t
}

// dueAfter runs a budget down from opened, stopping the clock for each pause.
func dueAfter(c *Calendar, opened time.Time, budget time.Duration, pauses [][2]time.Time) time.Time {
	for _, pause := range pauses {
		if !c.Add(opened, budget).After(pause[0]) {
			break
		}
		budget -= c.Between(opened, pause[0])
		opened = pause[1]
	}
	return c.Add(opened, budget)
}

func TestPublishedCases(t *testing.T) {
	f, err := os.Open("testdata/business-hours.ndjson")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	count := 0
	for lines := json.NewDecoder(f); lines.More(); count++ {
		var c struct {
			Spec
			ID, After   string
			Opened, Due time.Time
			Pauses      [][2]time.Time
		}
		if err := lines.Decode(&c); err != nil {
			t.Fatal(err)
		}
		cal, err := New(c.Spec)
		if err != nil {
			t.Fatal(c.ID, err)
		}
		budget, err := time.ParseDuration(c.After)
		if err != nil {
			t.Fatal(c.ID, err)
		}
		if got := dueAfter(cal, c.Opened, budget, c.Pauses); !got.Equal(c.Due) {
			t.Errorf("%s: due %v, want %v", c.ID, got, c.Due)
		}
	}
	if count != 20 {
		t.Errorf("read %d cases", count)
	}
}

func TestAdd(t *testing.T) {
	for name, c := range map[string]struct {
		calendar *Calendar
		from     string
		hours    int
		want     string
	}{
		"no calendar":                 {nil, "2027-03-01 20:00", 8, "2027-03-02 04:00"},
		"always open":                 {mustNew(t, "UTC", "mon-sun", "00:00-24:00"), "2027-03-01 20:00", 8, "2027-03-02 04:00"},
		"no minute lost at midnight":  {mustNew(t, "UTC", "mon-fri", "00:00-24:00"), "2027-03-01 20:00", 8, "2027-03-02 04:00"},
		"clocks go back at a weekend": {mustNew(t, "Europe/London", "mon-fri", "08:30-17:30"), "2023-10-27 16:00", 1, "2023-10-30 09:00"},
		"repeat over a weekend":       {mustNew(t, "UTC", "mon-fri", "09:00-17:00"), "2027-03-05 16:00", 4, "2027-03-08 12:00"},
		"a night runs into a holiday": {mustNew(t, "UTC", "sat", "22:00-06:00", "2027-03-07"), "2027-03-06 00:00", 7, "2027-03-07 05:00"},
		"a holiday has no night":      {mustNew(t, "UTC", "sat", "22:00-06:00", "2027-03-06"), "2027-03-06 00:00", 7, "2027-03-14 05:00"},
		"Samoa skipped this Friday":   {mustNew(t, "Pacific/Apia", "fri", "09:00-17:00"), "2011-12-28 00:00", 1, "2011-12-30 20:00"},
		"a century of weeks":          {mustNew(t, "UTC", "mon", "09:00-10:00"), "2027-03-01 00:00", 5218, "2127-02-24 10:00"},
	} {
		from, d := utc(c.from), time.Duration(c.hours)*time.Hour
		if got := c.calendar.Add(from, d); !got.Equal(utc(c.want)) {
			t.Errorf("%s: Add = %v, want %s", name, got, c.want)
		}
		if got := c.calendar.Between(from, utc(c.want)); got != d {
			t.Errorf("%s: Between = %v, want %v", name, got, d)
		}
		if got := c.calendar.Between(utc(c.want), from); got != 0 {
			t.Errorf("%s: Between backwards = %v", name, got)
		}
	}
}

func TestNanosecondsAreKept(t *testing.T) {
	c := mustNew(t, "UTC", "mon-fri", "09:00-17:00")
	if got, want := c.Add(utc("2027-03-01 16:00").Add(871), time.Hour), utc("2027-03-02 09:00").Add(871); !got.Equal(want) {
		t.Errorf("Add = %v, want %v", got, want)
	}
}

func TestRoundTheClockNeverChanges(t *testing.T) {
	for _, c := range []*Calendar{nil, mustNew(t, "Europe/Paris", "mon-sun", "0:00-24:00")} {
		now := utc("2027-03-01 09:00")
		if open, until := c.Open(now); !open || !until.IsZero() || !c.NextOpen(now).Equal(now) {
			t.Errorf("Open = %t until %v", open, until)
		}
	}
}

func TestEndsOfTime(t *testing.T) {
	c := mustNew(t, "UTC", "mon-sat", "00:00-24:00")
	far := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	var askers sync.WaitGroup // they race to build every page
	askers.Go(func() {
		if got := c.Add(utc("2027-03-01 09:00"), math.MaxInt64); got.UnixNano() != math.MaxInt64 {
			t.Errorf("Add = %v", got)
		}
	})
	askers.Go(func() {
		if got := c.Between(time.Time{}, far); got != math.MaxInt64 {
			t.Errorf("Between = %v", got)
		}
	})
	askers.Wait()
	if open, until := c.Open(far); open || !until.IsZero() {
		t.Errorf("Open = %t until %v", open, until)
	}
}

func BenchmarkAdd(b *testing.B) {
	c, from := mustNew(b, "Europe/Berlin", "mon-fri", "09:00-12:00, 13:00-17:00"), utc("2027-03-01 09:00")
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		c.Add(from.Add(time.Duration(i%9000)*time.Hour), 20*time.Hour)
	}
}
