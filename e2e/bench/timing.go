package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// latency times messages, sent at a steady rate, from the start of their POST to the receiver.
// Beside them, stuck is sent to routes whose receiver never answers.
func latency(rate int, length time.Duration, stuck work) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		const warm = 20
		w := usual(warm + int(length.Seconds()*float64(rate)))
		to, err := s.newTimedSink(w.messages)
		if err != nil {
			return nil, err
		}
		hole, err := s.newHole()
		if err != nil {
			return nil, err
		}
		if err := oneProcess(ctx, s, "routes:\n"+w.config(single, to.url)+stuck.config(single, hole.URL)); err != nil {
			return nil, err
		}
		if stuck.messages > 0 {
			if err := fill(ctx, s.api(), stuck, 0); err != nil {
				return nil, err
			}
		}
		if _, err := deliver(ctx, oneByOne(singleSenders)(w, s.api())(0, warm), to, warm); err != nil {
			return nil, err
		}
		if err := s.startProfile(ctx); err != nil {
			return nil, err
		}
		delays, err := sendSteadily(ctx, s.api(), w, to, rate, warm, func(int) bool { return true })
		if err != nil {
			return nil, err
		}
		return spread(delays), nil
	}
}

// sendSteadily posts the work's messages at that rate, from first on and for as long as wanted accepts their numbers.
// It returns how many milliseconds each took from the start of its POST to the receiver.
func sendSteadily(ctx context.Context, s *harness.Sluice, w work, to *sink, rate, first int, wanted func(n int) bool) (delays []float64, err error) {
	// No POST waits for another, so a stall delays every message that falls into it.
	var started []time.Time
	start := time.Now()
	posts, posting := errgroup.WithContext(ctx)
	for n := first; n < w.messages && wanted(n) && posting.Err() == nil; n++ {
		time.Sleep(time.Until(start.Add(time.Duration(n-first) * time.Second / time.Duration(rate))))
		started = append(started, time.Now())
		posts.Go(func() error { return post(posting, s.URL+"/v1/messages", w.appendMessage(nil, n)) })
	}
	if err := posts.Wait(); err != nil {
		return nil, err
	}
	if _, err := to.wait(ctx, first+len(started)); err != nil {
		return nil, err
	}
	for i, at := range started {
		delays = append(delays, milliseconds(to.arrivedAt(first+i).Sub(at)))
	}
	return delays, nil
}

const (
	used unit = "% used"
	over unit = "too many in a second"
)

// pacing drains a backlog through connectors of those rates a second, whose replies take that long.
// The share used leaves out the first second, in which connections open; the check of the limits does not.
func (b *bench) pacing(reply time.Duration, rates ...int) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		to, err := s.newReceiver(harness.Answer{Delay: reply})
		if err != nil {
			return nil, err
		}
		var connectors []string
		total := 0
		for i, rate := range rates {
			total += rate
			connectors = append(connectors, fmt.Sprintf(`{name: c%d, rate: %d/s, http: {url: "%s/%[1]d"}}`, i, rate, to.URL))
		}
		w := usual(total * int(b.span(6*time.Second, 4*time.Second).Seconds()))
		if err := oneProcess(ctx, s, fmt.Sprintf("routes: {%s: {connectors: [%s]}}", w.route(0), strings.Join(connectors, ", "))); err != nil {
			return nil, err
		}
		if err := fillPaused(ctx, s.api(), w, 0); err != nil {
			return nil, err
		}
		if err := errors.Join(s.startProfile(ctx), order(ctx, s.api(), w, "resume")); err != nil {
			return nil, err
		}
		requests, err := to.WaitRequests(ctx, w.messages)
		if err != nil {
			return nil, err
		}
		all := makeSink(w.messages)
		for _, r := range requests {
			all.checkOffFor(0, r.Body, r.At)
		}
		if got := all.count().arrived; got != w.messages {
			return nil, fmt.Errorf("%d requests held only %d different messages", len(requests), got)
		}
		var sent float64
		excess := 0
		for i, rate := range rates {
			times := harness.Arrivals(requests, "/"+strconv.Itoa(i))
			sent += steadyRate(times)
			excess = max(excess, harness.Fullest(times, time.Second)-rate)
		}
		return figures{{100 * sent / float64(total), used}, {float64(excess), over}}, nil
	}
}

// steadyRate is how many of the sorted times fall in a second, after the first second.
func steadyRate(times []time.Time) float64 {
	first := slices.IndexFunc(times, func(at time.Time) bool { return at.Sub(times[0]) >= time.Second })
	if first < 0 || first == len(times)-1 {
		return 0
	}
	return float64(len(times)-1-first) / times[len(times)-1].Sub(times[first]).Seconds()
}

const slots unit = "slots at worst"

// urgent sends urgent messages past a backlog, and counts the requests from each one's acceptance up to its own.
func urgent(w work) measurement {
	return func(ctx context.Context, s *system) (figures, error) {
		const rate, tries = 20, 20
		to, err := s.newReceiver(harness.Answer{})
		if err != nil {
			return nil, err
		}
		if err := sluice(oneProcess, bulk, limited(rate))(ctx, s, w, to.URL); err != nil {
			return nil, err
		}
		if err := fill(ctx, s.api(), w, 0); err != nil {
			return nil, err
		}
		worst := 0
		for try := range tries {
			// Each try falls at another point between two slots.
			if err := sleep(ctx, time.Duration(tries+try)*time.Second/rate/tries); err != nil {
				return nil, err
			}
			id := "urgent" + strconv.Itoa(try)
			if _, err := s.api().Send(ctx, harness.Message{Route: w.route(0), To: "d0", ID: id, Priority: 1}); err != nil {
				return nil, err
			}
			accepted := time.Now()
			if err := to.WaitDelivered(ctx, id); err != nil {
				return nil, err
			}
			taken := 1
			for _, r := range to.Requests() {
				if slices.Contains(r.IDs, id) {
					break
				}
				if r.At.After(accepted) {
					taken++
				}
			}
			worst = max(worst, taken)
		}
		return figures{{float64(worst), slots}}, nil
	}
}

// medianTime runs do so many times, and returns the median in milliseconds.
func medianTime(runs int, do func() error) (float64, error) {
	took := make([]float64, runs)
	for i := range took {
		start := time.Now()
		if err := do(); err != nil {
			return 0, err
		}
		took[i] = milliseconds(time.Since(start))
	}
	return quantile(took, 0.5), nil
}
