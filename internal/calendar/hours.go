package calendar

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	dashPattern  = `(?:\p{Pd}|−|to)`
	clockPattern = `(\d{1,2})(?:[:.]?(\d\d)(?::00)?)? ?(?:([ap])\.?m\.?)?`
)

var (
	daysSyntax   = regexp.MustCompile(`^([a-z]+)\.?(?: ?` + dashPattern + ` ?([a-z]+)\.?)?$`)
	periodSyntax = regexp.MustCompile(`^` + clockPattern + ` ?` + dashPattern + ` ?` + clockPattern + `$`)
)

// normalize lowers the case of text and leaves one plain space between its words.
func normalize(text string) string { return strings.Join(strings.Fields(strings.ToLower(text)), " ") }

// parseDays reads one day, or a range that may wrap round the week.
func parseDays(text string) ([]time.Weekday, error) {
	if m := daysSyntax.FindStringSubmatch(normalize(text)); m != nil {
		if m[2] == "" {
			m[2] = m[1]
		}
		first, ok1 := parseDay(m[1])
		last, ok2 := parseDay(m[2])
		if ok1 && ok2 {
			days := []time.Weekday{first}
			for day := first; day != last; {
				day = (day + 1) % 7
				days = append(days, day)
			}
			return days, nil
		}
	}
	return nil, fmt.Errorf("%q is not a day; write mon, tue, wed, thu, fri, sat or sun, or a range such as mon-fri", text)
}

// parseDay accepts an English name, whole or cut to two letters or more.
func parseDay(name string) (time.Weekday, bool) {
	for day := range time.Weekday(7) {
		if len(name) >= 2 && strings.HasPrefix(strings.ToLower(day.String()), name) {
			return day, true
		}
	}
	return 0, false
}

// parsePeriod reads a start and an end. An end before the start is on the next day.
func parsePeriod(text string) (period, error) {
	refuse := func(reason string) (period, error) {
		return period{}, fmt.Errorf("%q %s", strings.TrimSpace(text), reason)
	}
	m := periodSyntax.FindStringSubmatch(normalize(text))
	if m == nil {
		return refuse("is not a period; write a start and an end, as in 09:00-17:00")
	}
	from, to := timeOfDay{m[1], m[2], m[3]}, timeOfDay{m[4], m[5], m[6]}
	start, ok1 := from.seconds()
	end, ok2 := to.seconds()
	switch {
	case !ok1 || !ok2:
		return refuse("has a time that no clock shows; times run from 00:00 to 24:00, or 12am to 11:59pm")
	case start == daySeconds:
		return refuse("starts at the end of the day; write 00:00 under the next day")
	case (from.half == "") != (to.half == ""):
		return refuse("has am or pm on one time only; put it on both, or use the 24-hour clock")
	case start == end:
		return refuse("starts when it ends; write 00:00-24:00 for a whole day, or leave the day out if it is closed")
	case end < start && start < 13*3600 && to.half == "" && to.hour[0] != '0' && len(to.hour) == 1:
		return refuse("could end in the afternoon or the next morning; write the end with two digits on the 24-hour clock, as in 09:00-17:00")
	case end < start:
		end += daySeconds
	}
	return period{start, end}, nil
}

// timeOfDay is a time of day as typed. Minute and half ("a" or "p") may be empty.
type timeOfDay struct{ hour, minute, half string }

func (r timeOfDay) seconds() (int64, bool) {
	hour, _ := strconv.ParseInt(r.hour, 10, 64) // the syntax allows only digits
	minute, _ := strconv.ParseInt("0"+r.minute, 10, 64)
	if r.half != "" {
		if hour < 1 || hour > 12 {
			return 0, false
		}
		hour %= 12
		if r.half == "p" {
			hour += 12
		}
	}
	seconds := (hour*60 + minute) * 60
	return seconds, minute < 60 && seconds <= daySeconds
}
