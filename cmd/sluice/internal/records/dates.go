package records

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/calendar"
)

// DateOrder says how to read a date such as 03/04/2027. With none, that is an error.
type DateOrder string

// The orders.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
)

// Dates reads times in the spellings of spreadsheets, databases and people.
type Dates struct {
	Order DateOrder
	// Zone is that of a time that names none; nil means this machine's.
	Zone *time.Location
}

var (
	clockPart   = regexp.MustCompile(`(?i)(?:T|,? (?:at )?)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)? ?(?:([ap])\.?m\.?)? ?(Z|UTC|GMT)?(?:([+-])(\d\d?):?(\d\d)?)?(?: UTC)?$`)
	numericDate = regexp.MustCompile(`^(\d{1,4})([-/.]) ?(\d\d?)[-/.] ?(\d{1,4})$`)
	weekday     = regexp.MustCompile(`(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? `)
	ordinal     = regexp.MustCompile(`(\d)(st|nd|rd|th)\b`)
	plainNumber = regexp.MustCompile(`^(\d+)(?:[.,](\d+))?$`)
	punctuation = strings.NewReplacer(",", " ", "-", " ", ".", " ", "/", " ")

	errNoDate = errors.New("is not a date that can be read; write it as 2027-03-01T09:00:00Z, or 2027-03-01 09:00 +01:00")
)

// Parse reads a time. A date alone is the start of that day. zoned says whether the text fixed the zone.
func (d Dates) Parse(text string) (t time.Time, zoned bool, err error) {
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return t.UTC(), true, nil
	}
	if t, zoned, err = d.parse(strings.Join(strings.Fields(text), " ")); err != nil {
		return t, false, fmt.Errorf("%.60q %w", text, err)
	}
	return t.UTC(), zoned, nil
}

func (d Dates) parse(text string) (t time.Time, zoned bool, err error) {
	if m := plainNumber.FindStringSubmatch(text); m != nil && len(m[1]) != len("20060102") {
		t, err = unixTime(m[1], m[2])
		return t, true, err
	}
	m := clockPart.FindStringSubmatch(text)
	if m == nil {
		m = make([]string, 1+clockPart.NumSubexp())
	}
	day, err := d.day(strings.TrimSuffix(text, m[0]))
	if err != nil {
		return t, false, err
	}
	hour, minute, second, half := number(m[1]), number(m[2]), number(m[3]), strings.ToLower(m[5])
	if hour > 23 || minute > 59 || second > 59 || half != "" && hour > 12 || number(m[8]) > 14 || number(m[9]) > 59 {
		return t, false, errNoDate
	}
	if half != "" {
		hour = hour%12 + 12*strings.Count(half, "p")
	}
	wall := day.Add(time.Duration(hour*3600+minute*60+second)*time.Second + nanoseconds(m[4]))
	offset := time.Duration(number(m[8])*60+number(m[9])) * time.Minute
	switch {
	case m[7] == "-":
		return wall.Add(offset), true, nil
	case m[7] == "+" || m[6] != "":
		return wall.Add(-offset), true, nil
	}
	return inZone(wall, cmp.Or(d.Zone, time.Local)), false, nil
}

// unixTime takes seconds or milliseconds, which for the years 1973 to 2200 cannot be confused.
func unixTime(whole, fraction string) (time.Time, error) {
	n, _ := strconv.ParseInt(whole, 10, 64)
	switch len(whole) {
	case 9, 10:
		return time.Unix(n, 0).Add(nanoseconds(fraction)), nil
	case 12, 13:
		return time.UnixMilli(n), nil
	case 5:
		return time.Time{}, errors.New("may be a spreadsheet's day number, which counts from 1900 or from 1904; format the column as a date and save it again")
	}
	return time.Time{}, errNoDate
}

// day returns a date's midnight in UTC.
func (d Dates) day(text string) (time.Time, error) {
	m := numericDate.FindStringSubmatch(text)
	if m == nil {
		text = ordinal.ReplaceAllString(weekday.ReplaceAllString(text, ""), "$1")
		text = strings.Replace(strings.Join(strings.Fields(punctuation.Replace(text)), " "), "Sept ", "Sep ", 1)
		return firstLayout(text, "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2006 Jan 2", "2 Jan 06", "20060102")
	}
	a, b, order, shortYear := number(m[1]), number(m[3]), d.Order, len(m[4]) == 2
	text = m[1] + " " + m[3] + " " + m[4]
	switch {
	case len(m[1]) == 4:
		return firstLayout(text, "2006 1 2")
	case order != "":
	case m[2] == ".", !shortYear && (a > 12 || a == b): // no country puts the month first with dots
		order = DayFirst
	case b > 12 && (!shortYear || a <= 12):
		order = MonthFirst
	default:
		return time.Time{}, errors.New("can be read with the day or the month first; say which with --date-order dmy or --date-order mdy")
	}
	if order == DayFirst {
		return firstLayout(text, "2 1 2006", "2 1 06")
	}
	return firstLayout(text, "1 2 2006", "1 2 06")
}

func firstLayout(text string, layouts ...string) (time.Time, error) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errNoDate
}

// inZone returns the moment at which the zone's clocks show wall, which is given as if in UTC.
func inZone(wall time.Time, zone *time.Location) time.Time {
	return time.Unix(calendar.Resolve(zone, wall.Unix()), int64(wall.Nanosecond()))
}

// number reads digits that a pattern has matched; none are 0.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func nanoseconds(fraction string) time.Duration {
	return time.Duration(number((fraction + "000000000")[:9]))
}

// time reads a time in the file, and tells once of any zone that it had to assume.
func (s *Source) time(text string) (time.Time, error) {
	t, zoned, err := s.Dates.Parse(text)
	if err == nil && !zoned && s.Dates.Zone == nil {
		s.Dates.Zone = time.Local
		s.notef("times that name no zone are read in this machine's, so %.60q is %s; give another with --zone, as in --zone Europe/Berlin",
			text, t.Format(time.RFC3339))
	}
	return t, err
}
