package escalator

import (
	"context"
	"errors"
	"testing"

	"github.com/sluice/sluice/internal/protocol"
)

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
		if repeat, message := r.admit("sms", 1, true), r.admit("sms", 1, false); repeat != c.repeat || message != c.message {
			t.Errorf("%s: a repeat fits: %v, and another message: %v", name, repeat, message)
		}
	}
}

func TestWhatWasSentCountsUntilTheDispatchersHaveAnswered(t *testing.T) {
	r := newRouteShares(64_000, 2)
	r.admit("sms", 30_000, false)
	watch := r.measure(t.Context(), func(context.Context) ([]protocol.Usage, error) { return nil, errors.New("not answering") })
	if !watch || r.admit("sms", 1, false) || !r.admit("mail", 1, false) {
		t.Error("the route is not full, or not alone in that")
	}
	watch = r.measure(t.Context(), func(context.Context) ([]protocol.Usage, error) { return nil, nil })
	if watch || !r.admit("sms", 1, false) {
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
		if got := [2]bool{r.admit("sms", 1, true), r.admit("sms", 1, false)}; got != want || !r.admit("mail", 1, true) {
			t.Errorf("with %d bytes held, a repeat and another message fit: %v; or another route's does not", held, got)
		}
	}
}
