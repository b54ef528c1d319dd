package calendar

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxPeriods is how many separate periods a day may have. It bounds a page.
const maxPeriods = 24

// Spec is a calendar as people write it.
type Spec struct {
	// Zone is an IANA name, such as Europe/Berlin. Empty means UTC.
	Zone string
	// Hours maps a day ("mon", "Monday") or a range of days ("mon-fri") to its
	// periods ("09:00-17:00", "9am - 5:30pm", "22:00-06:00"). Overlaps merge.
	Hours map[string][]string
	// Holidays are dates (2027-01-01) or ranges of dates (2027-08-02..2027-08-13) on which no period starts.
	Holidays []string
	// PublicHolidays are the ISO 3166 codes of countries (FR) or states (DE-BY) whose holidays count too.
	PublicHolidays []string
	// Exceptions maps a date or a range of dates to its periods, which replace the week's and any holiday.
	Exceptions map[string][]string
}

// SpecError says which part of a Spec is wrong, and why.
type SpecError struct {
	Field  string // such as "zone", "hours.mon[1]" or "holidays[0]"
	Reason string
}

func (e *SpecError) Error() string { return e.Field + ": " + e.Reason }

// New checks spec and returns its calendar. Any error is a *SpecError.
func New(spec Spec) (*Calendar, error) {
	zone, err := LoadZone(spec.Zone)
	if err != nil {
		return nil, &SpecError{"zone", err.Error()}
	}
	c := &Calendar{zone: zone, special: map[int64][]period{}}
	if err := c.setHours(spec.Hours); err != nil {
		return nil, err
	}
	if err := c.setSpecialDays(spec); err != nil {
		return nil, err
	}
	c.always = len(c.special) == 0 && len(c.public) == 0 && !slices.ContainsFunc(c.week[:], func(day []period) bool {
		return len(day) == 0 || day[0].start > 0 || day[0].end < daySeconds
	})
	return c, nil
}

func (c *Calendar) setHours(hours map[string][]string) error {
	everOpen := false
	for _, key := range slices.Sorted(maps.Keys(hours)) {
		days, err := parseDays(key)
		if err != nil {
			return &SpecError{"hours." + key, err.Error()}
		}
		periods, err := parsePeriods("hours."+key, hours[key])
		if err != nil {
			return err
		}
		everOpen = everOpen || len(periods) > 0
		for _, day := range days {
			if c.week[day] = merge(append(c.week[day], periods...)); len(c.week[day]) > maxPeriods {
				return tooManyPeriods("hours." + key)
			}
		}
	}
	if !everOpen {
		return &SpecError{"hours", `the calendar is never open; give at least one day a period, as in mon: ["09:00-17:00"]`}
	}
	return nil
}

// parsePeriods reads one day's periods, and merges them. An error is a *SpecError within field.
func parsePeriods(field string, lists []string) (periods []period, _ error) {
	for i, list := range lists {
		for text := range strings.SplitSeq(list, ",") {
			p, err := parsePeriod(text)
			if err != nil {
				return nil, &SpecError{fmt.Sprintf("%s[%d]", field, i), err.Error()}
			}
			periods = append(periods, p)
		}
	}
	if periods = merge(periods); len(periods) > maxPeriods {
		return nil, tooManyPeriods(field)
	}
	return periods, nil
}

func tooManyPeriods(field string) error {
	return &SpecError{field, fmt.Sprintf("a day may have at most %d separate periods", maxPeriods)}
}
