package escalator

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/protocol"
)

func admits(r *routeShares, route string, bytes int, kind messageKind) bool {
	admitted, _ := r.admit(route, bytes, kind)
	return admitted
}

func TestARouteTakesTicketsMessagesUpToItsShare(t *testing.T) {
	const capacity = 64_000
	for name, c := range map[string]struct {
		held, others    int64
		repeat, message bool
	}{
		"as full as a sender can make it": {held: 32_000, repeat: true, message: true},
		"fuller":                          {held: 40_000, message: true},
		"full":                            {held: 52_000},
		"full beside others":              {held: 30_000, others: 30_000},
		"nearly empty in a full store":    {held: 500, others: 70_000, repeat: true, message: true},
	} {
		r := newRouteShares(capacity, 1)
		r.measure(t.Context(), func(context.Context) ([]protocol.Usage, error) {
			return []protocol.Usage{{Bytes: c.held, Routes: map[string]int64{"sms": c.held}}, {Bytes: c.others}}, nil
		})
		if repeat, message := admits(r, "sms", 1, ofRepeat), admits(r, "sms", 1, ofCommand); repeat != c.repeat || message != c.message {
			t.Errorf("%s: a repeat fits: %v, and another message: %v", name, repeat, message)
		}
	}
}

func TestWhatWasSentCountsUntilTheDispatchersHaveAnswered(t *testing.T) {
	r := newRouteShares(64_000, 2)
	admits(r, "sms", 30_000, ofCommand)
	watch := r.measure(t.Context(), func(context.Context) ([]protocol.Usage, error) { return nil, errors.New("not answering") })
	if !watch || admits(r, "sms", 1, ofCommand) || !admits(r, "mail", 1, ofCommand) {
		t.Error("the route is not full, or not alone in that")
	}
	watch = r.measure(t.Context(), func(context.Context) ([]protocol.Usage, error) { return nil, nil })
	if watch || !admits(r, "sms", 1, ofCommand) {
		t.Error("the route is still full, though it has drained")
	}
}

func TestARouteTakesTicketsMessagesUpToItsShareOfMemory(t *testing.T) {
	const limit = 64 << 20
	for held, want := range map[int64][2]bool{56 << 20: {true, true}, 61 << 20: {false, true}, 63 << 20: {false, false}} {
		r := newRouteShares(1<<40, 1)
		r.measure(t.Context(), func(context.Context) ([]protocol.Usage, error) {
			return []protocol.Usage{{Memory: protocol.MemoryUsage{Limit: limit, Bytes: held, Holders: map[string]int64{"sms": held}}}}, nil
		})
		if got := [2]bool{admits(r, "sms", 1, ofRepeat), admits(r, "sms", 1, ofCommand)}; got != want || !admits(r, "mail", 1, ofRepeat) {
			t.Errorf("with %d bytes held, a repeat and another message fit: %v; or another route's does not", held, got)
		}
	}
}

func TestFiringWaitsForAFullRouteUntilThatProvesSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var held atomic.Int64
		r := newRouteShares(64_000, 1)
		go r.run(t.Context(), func(context.Context) ([]protocol.Usage, error) {
			return []protocol.Usage{{Bytes: 2 * held.Load(), Routes: map[string]int64{"sms": held.Load(), "mail": held.Load()}}}, nil
		})
		fillAndWait := func() time.Duration {
			t.Helper()
			held.Store(60_000)
			r.askToMeasure()
			time.Sleep(time.Second)
			if admitted, full := r.admit("sms", 1, ofLevel); !admitted || !full {
				t.Fatalf("a level's notice is admitted: %v, and the route full: %v", admitted, full)
			}
			began := time.Now()
			r.awaitDrain(t.Context(), []string{"sms"})
			return time.Since(began)
		}

		if wait := fillAndWait(); wait < drainWait || admits(r, "sms", 1, ofLevel) || admits(r, "mail", 1, ofLevel) {
			t.Errorf("a route that does not drain was waited for for %v, or it or the other full one is again", wait)
		}
		held.Store(0)
		time.Sleep(2 * nearlyFullInterval)
		time.AfterFunc(time.Second+drainWait/4, func() { held.Store(0) })
		if wait := fillAndWait(); wait > drainWait/2 || !admits(r, "sms", 1, ofRepeat) {
			t.Errorf("one that drains was waited for for %v, or is still full", wait)
		}
	})
}
