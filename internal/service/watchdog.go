package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/health"
)

const (
	// pingEvery is how often a shard's loop is asked whether it still runs.
	pingEvery = 2 * time.Second
	// hungPings is how many such periods a loop may stay silent before only a restart will do.
	hungPings = 30
	// recoveredPings is how many answers show that a shard which was halted is no longer.
	recoveredPings = 3
)

var (
	errRecovering = errors.New("it is still recovering from its journal")
	errHung       = errors.New("its loop does not answer")
)

// watchLoop reports a shard that is slow to recover, or whose loop hangs, until ctx ends. The logs report the rest.
func (s *Shard) watchLoop(ctx context.Context) {
	work := s.env.Health.Watch(string(s.role.Service), s.role.shardName(s.Index))
	defer work.Moved()
	work.Waiting(errRecovering)
	select {
	case <-s.recovered:
	case <-ctx.Done():
		return
	}
	for answered, silent := 0, 0; ctx.Err() == nil; {
		pinging, cancel := context.WithTimeout(ctx, pingEvery)
		err := s.Owner.When(pinging, false, func(time.Time) bool { return true })
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			silent++
			if silent < hungPings {
				work.Waiting(errHung)
			} else {
				work.Stopped(health.NeedsRestart, fmt.Errorf("%w, and has not for %v", errHung, time.Duration(silent)*pingEvery))
			}
			continue
		}
		work.Moved()
		answered, silent = answered+1, 0
		if err == nil && answered == recoveredPings {
			s.halt.Moved()
		}
		_ = clock.Pause(ctx, pingEvery) // the loop's condition sees the same end
	}
}
