package client

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// The pause between attempts doubles from firstPause to maxPause. Up to a quarter is added, so that clients do not return together.
const (
	firstPause = 100 * time.Millisecond
	maxPause   = 5 * time.Second
)

// retryPolicy decides whether and when a call is tried again.
type retryPolicy struct {
	timeout time.Duration
	onRetry func(cause error) // or nil
}

// run makes attempts until one succeeds or fails for good, or time runs out. Each must end by the deadline.
func (p retryPolicy) run(ctx context.Context, attempt func(deadline time.Time) *failure) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	deadline, unconfirmed := time.Now().Add(p.timeout), false
	var cause error // of the last attempt that ran to its end
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, maxPause) {
		failed := attempt(deadline)
		if failed == nil {
			return nil
		}
		unconfirmed = unconfirmed || failed.unconfirmed
		if ctx.Err() != nil {
			break
		}
		left := time.Until(deadline)
		if cause == nil || left > 0 {
			cause = failed.err
		}
		wait := max(failed.retryAfter, pause)
		if wait += rand.N(wait / 4); !failed.temporary || wait >= left {
			return markIf(unconfirmed, cause)
		}
		if p.onRetry != nil {
			p.onRetry(cause)
		}
		sleep(ctx, wait)
	}
	if cause == nil {
		return markIf(unconfirmed, context.Cause(ctx))
	}
	return markIf(unconfirmed, fmt.Errorf("%w, after: %w", context.Cause(ctx), cause))
}

func markIf(unconfirmed bool, err error) error {
	if unconfirmed {
		return unconfirmedError{err}
	}
	return err
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
