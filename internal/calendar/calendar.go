// Package calendar counts time that passes during opening hours. It reads no
// clock and, once a zone is loaded, does no I/O.
//
// A period is [start, end) in local time, and one that runs past midnight
// belongs to the day on which it starts, also where holidays are concerned.
// Time counts as it really passes, so an open day can last 23 or 25 hours. A
// local time that a clock change skips moves forward by the gap, and one that
// repeats means its first occurrence.
//
// Calendars cover the years 1679 to 2261, which Unix nanoseconds can express.
// An answer that would lie later is time.Unix(0, math.MaxInt64).
package calendar

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/rickar/cal/v2"
)

// Calendar is a week of opening hours in a zone, less holidays. The nil
// Calendar is open round the clock. A Calendar is safe for concurrent use.
type Calendar struct {
	zone    *time.Location
	week    [7][]period        // by time.Weekday; sorted and disjoint within a day
	special map[int64][]period // holidays and exceptions, by local days since 1970-01-01
	public  []*cal.Holiday
	always  bool // open all week, with no holidays
	pages   [pageCount]atomic.Pointer[page]
}

func (c *Calendar) roundTheClock() bool { return c == nil || c.always }

// Add returns when d of open time will have passed since from. If that is
// exactly at closing, it returns the closing time. If d is not positive, it
// returns NextOpen(from).
func (c *Calendar) Add(from time.Time, d time.Duration) time.Time {
	switch {
	case d <= 0:
		return c.NextOpen(from)
	case c.roundTheClock():
		return from.Add(d)
	}
	for n, offset := locate(from); n < pageCount; n, offset = n+1, 0 {
		p := c.page(n)
		before := p.openBefore(offset)
		if d <= p.total-before {
			return timeAt(n, p.offsetAfter(before+d)).In(from.Location())
		}
		d -= p.total - before
	}
	return endOfTime(from)
}

// Between returns the open time from from to to, or 0 if to is the earlier.
func (c *Calendar) Between(from, to time.Time) time.Duration {
	switch {
	case !to.After(from):
		return 0
	case c.roundTheClock():
		return to.Sub(from)
	}
	first, start := locate(from)
	last, end := locate(to)
	open := c.page(last).openBefore(end) - c.page(first).openBefore(start)
	for n := first; n < last; n++ {
		total := c.page(n).total
		if open > math.MaxInt64-total {
			return math.MaxInt64
		}
		open += total
	}
	return open
}

// NextOpen returns t if the calendar is open then, or else its next opening.
func (c *Calendar) NextOpen(t time.Time) time.Time {
	if c.roundTheClock() {
		return t
	}
	for n, offset := locate(t); n < pageCount; n, offset = n+1, 0 {
		if s, ok := c.page(n).spanFrom(offset); ok {
			return timeAt(n, max(s.start, offset)).In(t.Location())
		}
	}
	return endOfTime(t)
}

// Open reports whether the calendar is open at t, and when that may next
// change. Until is zero if it never will. It comes early only where a calendar
// stays open for months on end: ask again then.
func (c *Calendar) Open(t time.Time) (open bool, until time.Time) {
	if c.roundTheClock() {
		return true, time.Time{}
	}
	switch next := c.NextOpen(t); {
	case next.Equal(endOfTime(t)):
		return false, time.Time{}
	case next.After(t):
		return false, next
	}
	n, offset := locate(t)
	s, _ := c.page(n).spanFrom(offset)
	if s.end == pageLength && n+1 < pageCount {
		if rest, ok := c.page(n + 1).spanFrom(0); ok && rest.start == 0 {
			n, s = n+1, rest
		}
	}
	return true, timeAt(n, s.end).In(t.Location())
}

func endOfTime(like time.Time) time.Time {
	return time.Unix(0, math.MaxInt64).In(like.Location())
}
