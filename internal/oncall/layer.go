package oncall

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/calendar"
)

// LocalTime is a reading of a schedule's wall clock, in seconds, as if it were Unix time.
type LocalTime int64

// ParseLocalTime reads a date, with or without a time of day, and with no zone.
func ParseLocalTime(text string) (LocalTime, error) {
	tidy := strings.Join(strings.Fields(strings.Replace(text, "T", " ", 1)), " ")
	for _, layout := range []string{"2006-1-2 15:04", "2006-1-2 15:04:05", "2006-1-2"} {
		if t, err := time.Parse(layout, tidy); err == nil && t.Year() > 1970 && t.Year() < 2200 {
			return LocalTime(t.Unix()), nil
		}
	}
	return 0, fmt.Errorf("%q is not a date and time on the schedule's own clock; write it with no zone, as in 2027-01-04 09:00", text)
}

// Layer is a rotation. Its turns are laid out on the wall clock, each ending where the next starts, so a change
// of clocks makes one turn longer or shorter and leaves no gap. Do not change or copy one that is in use.
type Layer struct {
	Zone   *time.Location
	People []string
	// Until is 0 for a layer that never ends.
	From, Until LocalTime
	// Every is the length of a turn, in whole seconds. It may be 0 if there is one person.
	Every time.Duration
	// Calendar, if not nil, confines the layer to its open hours. A turn with no open time is nobody's, so that
	// a daily rotation over weekdays still reaches everyone.
	Calendar *calendar.Calendar

	mu sync.Mutex
	// openTurns[n] counts the turns before turn n that have open time. It grows as later turns are asked about.
	openTurns []int32
}

func (l *Layer) resolve(t LocalTime) time.Time {
	return time.Unix(calendar.Resolve(l.Zone, int64(t)), 0)
}

// at returns who has the layer at t, if anyone, and a later time before which that does not change.
func (l *Layer) at(t time.Time) (person string, until time.Time) {
	if start := l.resolve(l.From); t.Before(start) {
		return "", start
	}
	until = never
	if l.Until != 0 {
		if until = l.resolve(l.Until); !t.Before(until) {
			return "", never
		}
	}
	open, change := l.Calendar.Open(t)
	if !change.IsZero() && change.Before(until) {
		until = change
	}
	switch {
	case !open:
		return "", until
	case len(l.People) == 1:
		return l.People[0], until
	}
	turn := l.turnAt(t)
	if end := l.startOf(turn + 1); end.Before(until) {
		until = end
	}
	return l.People[l.countTurnsBefore(turn)%len(l.People)], until
}

func (l *Layer) startOf(turn int) time.Time {
	local := l.From + LocalTime(turn)*LocalTime(l.Every/time.Second)
	start := l.resolve(local)
	// A time that a change of clocks skips moves forward by the gap, but never past the next turn's.
	if _, offset := start.In(l.Zone).Zone(); start.Unix()+int64(offset) != int64(local) {
		if next := l.startOf(turn + 1); next.Before(start) {
			return next
		}
	}
	return start
}

func (l *Layer) turnAt(t time.Time) int {
	_, offset := t.In(l.Zone).Zone()
	turn := int(max(t.Unix()+int64(offset)-int64(l.From), 0) / int64(l.Every/time.Second))
	// The wall clock's guess is off only within an hour that a change of clocks skips or repeats.
	for turn > 0 && l.startOf(turn).After(t) {
		turn--
	}
	for !l.startOf(turn + 1).After(t) {
		turn++
	}
	return turn
}

func (l *Layer) countTurnsBefore(turn int) int {
	if l.Calendar == nil {
		return turn
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.openTurns == nil {
		l.openTurns = []int32{0}
	}
	for n := len(l.openTurns) - 1; n < turn; n++ {
		count := l.openTurns[n]
		if l.Calendar.Between(l.startOf(n), l.startOf(n+1)) > 0 {
			count++
		}
		l.openTurns = append(l.openTurns, count)
	}
	return int(l.openTurns[turn])
}
