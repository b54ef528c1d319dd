package calendar

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestHoursAsPeopleTypeThem(t *testing.T) {
	for want, spellings := range map[period][]string{
		{9 * 3600, 17 * 3600}: {"09:00-17:00", "9:00-17:00", " 9:00 - 17:00 ", "9:00–17:00", "9:00\u00a0—\u00a017:00", "9-17", "9.00-17.00",
			"0900-1700", "09:00:00-17:00:00", "9am-5pm", "9:00 A.M. to 5:00 P.M.", "9-13, 12-15, 15-17"},
		{22 * 3600, 30 * 3600}: {"22:00-06:00", "22-6", "10pm-6am"},
		{12 * 3600, 24 * 3600}: {"12:00-24:00", "12:00-0:00", "12pm-12am"},
		{9 * 3600, 29 * 3600}:  {"9:00-05:00"},
	} {
		for _, text := range spellings {
			if got := mustNew(t, "", "mon", text).week[time.Monday]; !slices.Equal(got, []period{want}) {
				t.Errorf("%q gives %v, want %v", text, got, want)
			}
		}
	}
}

func TestDaysAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string][]time.Weekday{
		"MON": {1}, "Tuesday": {2}, " thurs. ": {4}, "Mo–We": {1, 2, 3}, "fri to sun": {5, 6, 0},
	} {
		if got, err := parseDays(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %v (%v), want %v", text, got, err, want)
		}
	}
}

func TestErrorsNameTheFieldAndTheCause(t *testing.T) {
	monday := func(second string) map[string][]string { return map[string][]string{"mon": {"07:00-08:00", second}} }
	good := monday("09:00-17:00")
	var crowded []string
	for minute := range maxPeriods + 1 {
		crowded = append(crowded, fmt.Sprintf("10:%02d-10:%02d", 2*minute, 2*minute+1))
	}
	for _, c := range []struct {
		spec          Spec
		field, reason string
	}{
		{Spec{Zone: "Berlin", Hours: good}, "zone", "IANA"},
		{Spec{Zone: "Local", Hours: good}, "zone", "IANA"},
		{Spec{}, "hours", "never open"},
		{Spec{Hours: map[string][]string{"mon": {}}}, "hours", "never open"},
		{Spec{Hours: map[string][]string{"t": {"9-17"}}}, "hours.t", "not a day"},
		{Spec{Hours: map[string][]string{"mon": crowded}}, "hours.mon", "at most 24"},
		{Spec{Hours: monday("all day")}, "hours.mon[1]", "not a period"},
		{Spec{Hours: monday("09:60-17:00")}, "hours.mon[1]", "no clock"},
		{Spec{Hours: monday("09:00-24:01")}, "hours.mon[1]", "no clock"},
		{Spec{Hours: monday("9am-13pm")}, "hours.mon[1]", "no clock"},
		{Spec{Hours: monday("24:00-06:00")}, "hours.mon[1]", "next day"},
		{Spec{Hours: monday("00:00-00:00")}, "hours.mon[1]", "00:00-24:00"},
		{Spec{Hours: monday("9:00-5:00")}, "hours.mon[1]", "afternoon"},
		{Spec{Hours: monday("1-5pm")}, "hours.mon[1]", "one time only"},
		{Spec{Hours: good, Holidays: []string{"2027/1/1", "2027-02-30"}}, "holidays[1]", "not a date"},
		{Spec{Hours: good, Holidays: []string{"03/04/2027"}}, "holidays[0]", "year-month-day"},
	} {
		_, err := New(c.spec)
		if e, ok := errors.AsType[*SpecError](err); !ok || e.Field != c.field || !strings.Contains(e.Reason, c.reason) {
			t.Errorf("%v: got %v, want %s: …%s…", c.spec, err, c.field, c.reason)
		}
	}
}

// FuzzHours checks that whatever is accepted is open in each week, and that Add undoes Between.
func FuzzHours(f *testing.F) {
	for _, hours := range []string{"09:00-17:00", "10pm – 6 a.m.", "0-24", "9-12,11-1300", "9-5", "-"} {
		f.Add("Wed", hours)
	}
	f.Fuzz(func(t *testing.T, day, hours string) {
		c, err := New(Spec{Hours: map[string][]string{day: {hours}}})
		if err != nil {
			if e, ok := errors.AsType[*SpecError](err); !ok || !strings.HasPrefix(e.Field, "hours.") {
				t.Fatalf("error %v names no day", err)
			}
			return
		}
		const week = 7 * 24 * time.Hour
		from := utc("2027-03-01 00:00")
		open := c.Between(from, from.Add(week))
		if due := c.Add(from, open); open <= 0 || open > week || due.After(from.Add(week)) || c.Between(from, due) != open {
			t.Fatalf("open for %v a week, which is used up at %v", open, due)
		}
	})
}

// FuzzSpecialDays checks that any holiday or exception that is accepted decides the days that it names.
func FuzzSpecialDays(f *testing.F) {
	for _, dates := range []string{"2027-12-25", "2027/8/2 .. 2027.08.13", "2027-03-28..2028-03-27", "1700-1-1", "2027-02-30"} {
		f.Add(dates, "DE-BY")
	}
	f.Fuzz(func(t *testing.T, dates, region string) {
		hours := map[string][]string{"mon-sun": {"09:00-17:00"}}
		if _, err := New(Spec{Hours: hours, PublicHolidays: []string{region}}); err != nil {
			region = "FR"
		}
		for perDay, spec := range map[time.Duration]Spec{
			0:         {Hours: hours, PublicHolidays: []string{region}, Holidays: []string{dates}},
			time.Hour: {Hours: hours, PublicHolidays: []string{region}, Holidays: []string{dates}, Exceptions: map[string][]string{dates: {"10:00-11:00"}}},
		} {
			c, err := New(spec)
			if err != nil {
				if e, ok := errors.AsType[*SpecError](err); !ok || e.Field != "holidays[0]" {
					t.Fatalf("error %v names no holiday", err)
				}
				return
			}
			first, last, _ := parseDates(dates)
			from, until := time.Unix(first*daySeconds, 0), time.Unix((last+1)*daySeconds, 0)
			if open := c.Between(from, until); from.Year() > 1679 && until.Year() < 2261 && open != time.Duration(last-first+1)*perDay {
				t.Errorf("open for %v in %q, want %v a day", open, dates, perDay)
			}
		}
	})
}
