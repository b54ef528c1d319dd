package main

import (
	"context"
	"slices"
	"time"
)

const firstTurn unit = "% gone by the last destination's first turn"

// drain times the sending of a backlog, that many times in one process, and gives the median of each figure.
func drain(w work, times int) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		to, err := s.newTimedSink(w.messages * times)
		if err != nil {
			return nil, err
		}
		if err := sluice(oneProcess, bulk, bundled)(ctx, s, w, to.url); err != nil {
			return nil, err
		}
		var drains trial
		for i := range times {
			got, err := drainOnce(ctx, s, w, to, i*w.messages)
			if err != nil {
				return nil, err
			}
			drains.results = append(drains.results, got)
		}
		var medians figures
		for _, f := range drains.results[0] {
			medians = append(medians, figure{drains.median(f.unit), f.unit})
		}
		return medians, nil
	}
}

// drainOnce fills a paused route with messages that are numbered from first, and resumes it. The rate is that from the first
// arrival to the last, as the time that a resume takes would weigh more on a short backlog than on a long one.
func drainOnce(ctx context.Context, s *system, w work, to *sink, first int) (figures, error) {
	all := w
	all.messages += first
	if err := fillPaused(ctx, s.api(), all, first); err != nil {
		return nil, err
	}
	before := to.count()
	var resumed time.Time
	var after tally
	got, err := timed(ctx, s, w.messages, func() (_ time.Time, err error) {
		resumed = time.Now()
		if err = order(ctx, s.api(), w, "resume"); err == nil {
			after, err = to.wait(ctx, all.messages)
		}
		return after.last, err
	})
	if err != nil {
		return nil, err
	}
	arrivals := to.times[first:all.messages]
	sorted := slices.Sorted(slices.Values(arrivals))
	got[0].value = arrivalRate(sorted)
	return append(got,
		figure{arrivalRate(sorted[len(sorted)/20 : len(sorted)-len(sorted)/20]), "a second in the middle nine tenths"},
		figure{milliseconds(time.Unix(0, sorted[0]).Sub(resumed)), "ms to the first"},
		figure{float64(w.messages) / float64(after.requests-before.requests), perRequest},
		figure{goneByLastFirstTurn(w, arrivals), firstTurn},
	), nil
}

// arrivalRate is how many of the sorted times, in nanoseconds, fall in a second.
func arrivalRate(times []int64) float64 {
	return float64(len(times)) / time.Duration(times[len(times)-1]-times[0]).Seconds()
}

// goneByLastFirstTurn is the percentage of messages that had arrived when every destination had had one.
func goneByLastFirstTurn(w work, arrivals []int64) float64 {
	firsts := map[int]int64{}
	for n, at := range arrivals {
		if first, known := firsts[w.destination(n)]; !known || at < first {
			firsts[w.destination(n)] = at
		}
	}
	var last int64
	for _, at := range firsts {
		last = max(last, at)
	}
	gone := 0
	for _, at := range arrivals {
		if at <= last {
			gone++
		}
	}
	return 100 * float64(gone) / float64(len(arrivals))
}
