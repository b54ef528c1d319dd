package calendar

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// Time is cut into pages of about 194 days. A page's open spans are worked out
// when it is first needed and then kept, so a question costs a binary search
// and one step for each page that it crosses.
const (
	pageSeconds = 1 << 24
	pageLength  = pageSeconds * time.Second
	pageCount   = 1098
	firstSecond = -pageCount / 2 * pageSeconds // Unix time of page 0

	daySeconds = 24 * 60 * 60
	// spillDays bounds how far a day's periods can lie from that date in UTC: a
	// night shift, the zone's offset, and a day that the zone skipped.
	spillDays = 4
)

// page is immutable once built.
type page struct {
	spans []span // sorted, and neither overlapping nor touching
	total time.Duration
}

// span is a stretch of open time, as offsets from the start of its page.
type span struct {
	start, end time.Duration
	before     time.Duration // the page's open time before start
}

// locate returns t's page and its offset there. A time that no page covers
// counts as the nearest end.
func locate(t time.Time) (n int, offset time.Duration) {
	switch sec := t.Unix(); {
	case sec < firstSecond:
		return 0, 0
	case sec >= -firstSecond:
		return pageCount - 1, pageLength
	default:
		sec -= firstSecond
		return int(sec / pageSeconds), time.Duration(sec%pageSeconds)*time.Second + time.Duration(t.Nanosecond())
	}
}

func pageStart(n int) int64 { return firstSecond + int64(n)*pageSeconds }

func timeAt(n int, offset time.Duration) time.Time { return time.Unix(pageStart(n), int64(offset)) }

// spanFrom returns the first span that ends after offset.
func (p *page) spanFrom(offset time.Duration) (span, bool) {
	i := sort.Search(len(p.spans), func(i int) bool { return p.spans[i].end > offset })
	if i == len(p.spans) {
		return span{}, false
	}
	return p.spans[i], true
}

func (p *page) openBefore(offset time.Duration) time.Duration {
	s, ok := p.spanFrom(offset)
	if !ok {
		return p.total
	}
	return s.before + max(0, offset-s.start)
}

// offsetAfter returns the first offset by which the page has been open for so long,
// which must be in (0, p.total].
func (p *page) offsetAfter(open time.Duration) time.Duration {
	s := p.spans[sort.Search(len(p.spans), func(i int) bool { return p.spans[i].before >= open })-1]
	return s.start + open - s.before
}

// page returns page n. Goroutines that race to build it build the same thing.
func (c *Calendar) page(n int) *page {
	p := c.pages[n].Load()
	if p == nil {
		p = c.buildPage(pageStart(n))
		c.pages[n].Store(p)
	}
	return p
}

func (c *Calendar) buildPage(start int64) *page {
	var open []period // in seconds from the page's start
	public := c.publicDays(start / daySeconds)
	for day := start/daySeconds - spillDays; day <= (start+pageSeconds)/daySeconds+spillDays; day++ {
		midnight := day * daySeconds
		periods, special := c.special[day]
		if !special && !public[day] {
			periods = c.week[time.Unix(midnight, 0).UTC().Weekday()]
		}
		for _, p := range periods {
			from := max(Resolve(c.zone, midnight+p.start)-start, 0)
			to := min(Resolve(c.zone, midnight+p.end)-start, pageSeconds)
			if from < to {
				open = append(open, period{from, to})
			}
		}
	}
	open = merge(open)
	p := &page{spans: make([]span, len(open))}
	for i, o := range open {
		s := span{time.Duration(o.start) * time.Second, time.Duration(o.end) * time.Second, p.total}
		p.spans[i] = s
		p.total += s.end - s.start
	}
	return p
}

// period is [start, end) in seconds. In a week they count from local midnight.
type period struct{ start, end int64 }

// merge sorts periods and joins those that overlap or touch, in place.
func merge(periods []period) []period {
	slices.SortFunc(periods, func(a, b period) int { return cmp.Compare(a.start, b.start) })
	merged := periods[:0]
	for _, p := range periods {
		if last := len(merged) - 1; last >= 0 && p.start <= merged[last].end {
			merged[last].end = max(merged[last].end, p.end)
		} else {
			merged = append(merged, p)
		}
	}
	return merged
}
