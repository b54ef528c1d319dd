//go:build chaos

package faults

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/e2e/internal/harness"
)

// rateUsed is the percentage of a rate a second that the requests used from one time to another.
func rateUsed(requests []harness.Request, rate int, from, to time.Time) float64 {
	within := where(requests, func(r harness.Request) bool { return !r.At.Before(from) && r.At.Before(to) })
	return 100 * float64(len(within)) / (float64(rate) * to.Sub(from).Seconds())
}

// silences returns the gaps in which no request arrived from one time to another, longest first.
func silences(requests []harness.Request, from, to time.Time) (gaps []time.Duration) {
	for _, at := range append(harness.Arrivals(requests, ""), to) {
		if at.After(from) && !at.After(to) {
			gaps, from = append(gaps, at.Sub(from).Round(time.Millisecond)), at
		}
	}
	slices.Sort(gaps)
	slices.Reverse(gaps)
	return gaps
}

// arrivalsByID lists when each message's requests arrived.
func arrivalsByID(requests []harness.Request) map[string][]time.Time {
	times := map[string][]time.Time{}
	for _, r := range requests {
		for _, id := range r.IDs {
			times[id] = append(times[id], r.At)
		}
	}
	return times
}

// deliveredWithin waits that long at most for the messages, and returns how many of them were delivered.
func deliveredWithin(t *testing.T, r *harness.Receiver, limit time.Duration, ids []string) int {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	_ = r.WaitDelivered(ctx, ids...) // the count tells
	delivered := r.Delivered()
	return len(where(ids, func(id string) bool { return delivered[id] > 0 }))
}

// durations are sorted, and not empty.
type durations []time.Duration

func (d durations) quantile(q float64) time.Duration {
	return d[int(q*float64(len(d)-1))].Round(100 * time.Microsecond)
}

func (d durations) String() string {
	return fmt.Sprintf("%v at the median, %v at p99 and %v at worst", d.quantile(0.5), d.quantile(0.99), d.quantile(1))
}

// sent is a message of a steady stream, and when its POST began.
type sent struct {
	id string
	at time.Time
}

// sendSteadily posts message(0), message(1) and so on, one each interval, until stop is called. No POST waits
// for another, so a stall delays every message that falls into it.
func sendSteadily(t *testing.T, s *harness.Sluice, interval time.Duration, message func(n int) harness.Message) (stop func() []sent) {
	const longest = 5 * time.Minute
	var all []sent
	var ticking sync.WaitGroup
	var posts errgroup.Group
	running, cancel := context.WithTimeout(t.Context(), longest)
	ticking.Go(func() {
		tick := time.NewTicker(interval)
		defer tick.Stop()
		for n := 0; running.Err() == nil; n++ {
			m := message(n)
			all = append(all, sent{m.ID, time.Now()})
			posts.Go(func() error {
				_, err := s.Send(t.Context(), m)
				return err
			})
			select {
			case <-tick.C:
			case <-running.Done():
			}
		}
	})
	finish := func() error {
		cancel()
		ticking.Wait()
		return posts.Wait()
	}
	t.Cleanup(func() { _ = finish() })
	return func() []sent {
		t.Helper()
		harness.Must(t, finish())
		return all
	}
}

func sentBetween(all []sent, from, to time.Time) []sent {
	return where(all, func(m sent) bool { return !m.at.Before(from) && m.at.Before(to) })
}

// delays returns how long each message took from its POST to the receiver. It waits a little for those that
// have not arrived, and counts one that still has not as arriving then.
func delays(t *testing.T, r *harness.Receiver, messages []sent) (all durations) {
	t.Helper()
	if len(messages) == 0 {
		t.Fatal("no message was sent in the time to be measured")
	}
	var ids []string
	for _, m := range messages {
		ids = append(ids, m.id)
	}
	deliveredWithin(t, r, 15*time.Second, ids)
	arrivals, now := arrivalsByID(r.Requests()), time.Now()
	for _, m := range messages {
		all = append(all, append(arrivals[m.id], now)[0].Sub(m.at))
	}
	slices.Sort(all)
	return all
}
