package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// ErrNeedsRestart means that a part of the process has hung, so that it cannot stop cleanly.
var ErrNeedsRestart = errors.New("the process must be restarted")

// Wait returns once the process has stopped: nil if it was asked to. It returns [ErrNeedsRestart] with the
// process still running, and failing /healthz. The caller must then replace or end it, which is as safe as a crash.
func (a *App) Wait() error {
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-a.done:
			return a.err
		case <-ticker.C:
		}
		if problem := a.env.Health.Alive(); problem != nil {
			return fmt.Errorf("%w: %w", ErrNeedsRestart, problem)
		}
	}
}

// shareProblems lets any process's status show what is stuck in the others.
func (a *App) shareProblems() error {
	b := a.env.Broker
	a.board = health.NewBoard(a.env.Health, a.env.Replica)
	a.background(func(ctx context.Context) {
		if err := a.board.Run(ctx, b.Leases.Conn, protocol.HealthSubject(b.Namespace)); err != nil {
			a.fail(fmt.Errorf("listening for other processes' problems: %w", err))
		}
	})
	return nil
}

// watchForDamage looks for damage before anything is written, and from then on. A process that takes work in also
// reports services that nobody runs.
func (a *App) watchForDamage() error {
	detector, err := broker.NewDamageDetector(a.ctx, a.env.Broker)
	if err != nil {
		return err
	}
	a.background(detector.Run)
	if a.options.runs(wire.Ingest) {
		for _, s := range []wire.Service{wire.Bundler, wire.Dispatcher, wire.Escalator} {
			a.services.Go(func() { a.env.WatchOwners(a.ctx, s) })
		}
	}
	return nil
}
