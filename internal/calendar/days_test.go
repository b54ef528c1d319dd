package calendar_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/calendar"
)

var weekdays = map[string][]string{"mon-fri": {"09:00-17:00"}}

func TestHolidaysAndExceptions(t *testing.T) {
	for region, days := range map[string]map[string]float64{
		"de-by": {
			"2027-01-05": 8, "2027-01-06": 0, "2027-03-26": 0, "2027-05-27": 0, // Epiphany, Good Friday, Corpus Christi
			"2027-08-02": 0, "2027-08-04": 1, "2027-08-13": 0, "2027-08-16": 8, // a range, with an exception in it
			"2027-12-24": 3, "2027-12-25": 2, "2027-12-27": 0, "2027-12-28": 4, "2027-12-29": 0, "2040-10-03": 0,
		},
		"DE-HH": {"2027-01-06": 8},
		"US":    {"2027-07-05": 0, "2027-07-06": 8, "2027-12-31": 0}, // made up for, even in the year before
	} {
		c, err := calendar.New(calendar.Spec{
			Zone: "Europe/Berlin", Hours: weekdays, PublicHolidays: []string{region}, Holidays: []string{"2027-08-02 .. 2027-08-13"},
			Exceptions: map[string][]string{
				"2027-08-04": {"09:00-10:00"}, "2027-12-24": {"09:00-12:00"}, "2027-12-25": {"10:00-12:00"},
				"2027-12-28": {"08:00-12:00"}, "2027-12-27..2027-12-29": {},
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		for date, hours := range days {
			day, _ := time.Parse(time.DateOnly, date)
			if got := c.Between(day, day.AddDate(0, 0, 1)); got.Hours() != hours {
				t.Errorf("%s is open for %v on %s, want %v hours", region, got, date, hours)
			}
		}
	}
}

func TestMistakesInDaysAreNamed(t *testing.T) {
	for want, spec := range map[string]calendar.Spec{
		"holidays[0]: \"2027-08-13..2027-08-02\" ends before": {Holidays: []string{"2027-08-13..2027-08-02"}},
		"longer than a year":                       {Holidays: []string{"2027-08-02..2207-08-13"}},
		"exceptions.24 Dec: ":                      {Exceptions: map[string][]string{"24 Dec": nil}},
		"exceptions.2027-12-24[0]: ":               {Exceptions: map[string][]string{"2027-12-24": {"morning"}}},
		"choose from AU-ACT, AU-NSW":               {PublicHolidays: []string{"AU"}},
		"\"UK\" are not known; choose from AR, AT": {PublicHolidays: []string{"uk"}},
	} {
		spec.Hours = weekdays
		if _, err := calendar.New(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
