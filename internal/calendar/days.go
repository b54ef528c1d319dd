package calendar

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rickar/cal/v2"
)

// maxRangeDays bounds one range of dates, and maxSpecialDays all of a calendar's holidays and exceptions.
const (
	maxRangeDays   = 366
	maxSpecialDays = 50_000
)

var dateSeparators = strings.NewReplacer("/", "-", ".", "-")

// parseDates reads a date, or a range such as 2027-08-02..2027-08-13, as local days since 1970-01-01.
// Both ends are included.
func parseDates(text string) (first, last int64, err error) {
	from, to, isRange := strings.Cut(text, "..")
	if !isRange {
		to = from
	}
	var days [2]int64
	for i, end := range [...]string{from, to} {
		date, err := time.Parse("2006-1-2", dateSeparators.Replace(strings.TrimSpace(end)))
		if err != nil {
			return 0, 0, fmt.Errorf("%q is not a date; write year-month-day, as in 2027-12-25, or a range, as in 2027-08-02..2027-08-13", text)
		}
		days[i] = date.Unix() / daySeconds
	}
	switch first, last = days[0], days[1]; {
	case last < first:
		return 0, 0, fmt.Errorf("%q ends before it starts", text)
	case last-first >= maxRangeDays:
		return 0, 0, fmt.Errorf("%q is longer than a year", text)
	}
	return first, last, nil
}

// setDays gives those dates these periods, in place of the week's.
func (c *Calendar) setDays(dates string, periods []period) error {
	first, last, err := parseDates(dates)
	if err != nil {
		return err
	}
	for day := first; day <= last; day++ {
		c.special[day] = periods
	}
	if len(c.special) > maxSpecialDays {
		return fmt.Errorf("a calendar may have at most %d holidays and exceptions", maxSpecialDays)
	}
	return nil
}

func (c *Calendar) setSpecialDays(spec Spec) error {
	for i, dates := range spec.Holidays {
		if err := c.setDays(dates, nil); err != nil {
			return &SpecError{fmt.Sprintf("holidays[%d]", i), err.Error()}
		}
	}
	// Ranges go first, so that a single date wins over a range that holds it.
	isRange := func(dates string) bool { return strings.Contains(dates, "..") }
	for _, ranges := range [...]bool{true, false} {
		for _, dates := range slices.Sorted(maps.Keys(spec.Exceptions)) {
			if isRange(dates) != ranges {
				continue
			}
			field := "exceptions." + dates
			periods, err := parsePeriods(field, spec.Exceptions[dates])
			if err != nil {
				return err
			}
			if err := c.setDays(dates, periods); err != nil {
				return &SpecError{field, err.Error()}
			}
		}
	}
	for i, code := range spec.PublicHolidays {
		holidays, err := publicHolidays(code)
		if err != nil {
			return &SpecError{fmt.Sprintf("public_holidays[%d]", i), err.Error()}
		}
		c.public = append(c.public, holidays...)
	}
	return nil
}

func publicHolidays(code string) ([]*cal.Holiday, error) {
	code = strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(code), "_", "-"))
	if holidays, known := regions[code]; known {
		return holidays, nil
	}
	country, _, _ := strings.Cut(code, "-")
	var countries, within []string
	for _, known := range slices.Sorted(maps.Keys(regions)) {
		countries = append(countries, known[:2])
		if known[:2] == country {
			within = append(within, known)
		}
	}
	if within == nil {
		within = slices.Compact(countries)
	}
	return nil, fmt.Errorf("the public holidays of %q are not known; choose from %s, or list the dates under holidays", code, strings.Join(within, ", "))
}

// The library makes each date at midnight in this zone, by default the host's. Where a change of clocks skips that
// midnight, the date would come out a day early.
func init() { cal.DefaultLoc = time.UTC }

// holidayMu is held while a holiday's date is worked out, as some of the library's rules write to themselves.
var holidayMu sync.Mutex

// publicDays returns the public holidays from one year before a day until one year after it. A holiday that
// is made up for on a weekday closes both days.
func (c *Calendar) publicDays(around int64) map[int64]bool {
	holidayMu.Lock()
	defer holidayMu.Unlock()
	days, year := map[int64]bool{}, time.Unix(around*daySeconds, 0).UTC().Year()
	for _, holiday := range c.public {
		for y := year - 1; y <= year+1; y++ {
			rule := *holiday // so that what one year writes does not carry over to the next
			actual, observed := rule.Calc(y)
			for _, t := range [...]time.Time{actual, observed} {
				if !t.IsZero() {
					days[time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC).Unix()/daySeconds] = true
				}
			}
		}
	}
	return days
}
