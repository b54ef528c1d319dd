package records

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestDates(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		order DateOrder
		want  string // a time, or part of an error
		texts []string
	}{
		{"", "2027-01-31T14:05:00Z", []string{
			"2027-01-31T14:05:00Z", "2027-01-31 14:05:00Z", "2027-01-31t14:05z", "2027-01-31T19:35:00+0530", "2027-01-31 09:05:00-05",
			"2027-01-31 14:05:00 +0000 UTC", "2027-01-31 15:05 GMT+1", "2027-01-31 15:05", "2027/01/31 15:05:00", "31/01/2027 15:05",
			"1/31/2027 3:05 PM", "1/31/27 3:05\u202fpm", "31.01.2027 15:05", "31 Jan 2027 15:05", "31-JAN-27 15:05", "January 31st, 2027 at 3:05 p.m.",
			"Sun, 31 Jan 2027 14:05:00 GMT", "1801404300", "1801404300000", "31/01/2027T14:05:00Z",
		}},
		{"", "2027-01-31T14:05:00.25Z", []string{"2027-01-31 15:05:00,25", "1801404300.25"}},
		{"", "2027-04-02T22:00:00Z", []string{"03.04.2027", "2027-04-03", "20270403", "Apr 3 2027 12:00 AM"}},
		{DayFirst, "2027-04-02T22:00:00Z", []string{"03/04/2027", "3/4/27", "2027-04-03"}},
		{MonthFirst, "2027-03-03T23:00:00Z", []string{"03/04/2027"}},
		{"", "2027-03-28T01:30:00Z", []string{"2027-03-28 02:30"}}, // skipped by the clock change
		{"", "2027-10-31T00:30:00Z", []string{"2027-10-31 02:30"}}, // repeated by it
		{"", "--date-order", []string{"03/04/2027", "3-4-2027 10:00", "27/01/12"}},
		{"", "day number", []string{"46418", "46418.587"}},
		{"", "is not a date", []string{"soon", "2027-02-30", "2027-01-31 25:00", "2027-01-31 14:05 CST", "12"}},
		{MonthFirst, "is not a date", []string{"31/01/2027"}},
	} {
		for _, text := range c.texts {
			at, _, err := Dates{Order: c.order, Zone: berlin}.Parse(text)
			got := at.Format(time.RFC3339Nano)
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("%q in order %q: got %s, want %s", text, c.order, got, c.want)
			}
		}
	}
}

// FuzzDates holds that a time which names its zone does not depend on the one that is given, and that one which
// names none moves with it.
func FuzzDates(f *testing.F) {
	for _, text := range []string{"2027-03-01T09:00:00Z", "Mon, 1st March 2027 at 9:00:01.5 pm", "13.3.27 09:00 +01", "1803891600", "20270301"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		inUTC, zoned, err := Dates{Order: DayFirst, Zone: time.UTC}.Parse(text)
		east, eastZoned, eastErr := Dates{Order: DayFirst, Zone: time.FixedZone("", 3600)}.Parse(text)
		want := time.Hour
		if zoned {
			want = 0
		}
		if (err == nil) != (eastErr == nil) || err == nil && (zoned != eastZoned || inUTC.Sub(east) != want) {
			t.Errorf("%q is %v, %v in UTC, and %v, %v an hour east", text, inUTC, err, east, eastErr)
		}
	})
}
