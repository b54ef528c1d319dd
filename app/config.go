package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/config/configstore"
	"github.com/sluice/sluice/internal/query"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest"
)

// escalatorWait is how long a starting process waits for the escalators, to ask them about a policy.
const escalatorWait = time.Minute

// openConfig applies the process's file before any service can act on the old config. Only the escalator may
// start earlier, as it has to be asked before a policy is removed.
func (a *App) openConfig() (err error) {
	b := a.env.Broker
	if stopped := b.Await(a.ctx, func() error {
		a.env.Config, err = configstore.Open(a.ctx, b.Config, b.Shards, a.env.Log)
		if errors.Is(err, context.DeadlineExceeded) { // a server that has just died may have been asked
			return err
		}
		return nil
	}); stopped != nil || err != nil {
		return cmp.Or(stopped, err)
	}
	a.closers = append(a.closers, a.env.Config.Close)
	a.services.Go(a.syncOnReconnect)
	veto := ingest.Veto(a.env.Broker)
	changes, err := a.env.Config.ApplyAtStart(a.ctx, a.options.Config, func(ctx context.Context, policy string) error {
		a.run(wire.Escalator)
		for began := time.Now(); ; {
			err := veto(ctx, policy)
			if !errors.Is(err, query.ErrUnavailable) || ctx.Err() != nil || time.Since(began) > escalatorWait {
				return err
			}
		}
	})
	if err != nil {
		return fmt.Errorf("applying the config: %w", err)
	}
	if len(changes) > 0 {
		a.env.Log.Info("applied the config", "changes", len(changes))
	}
	for _, change := range changes {
		for _, note := range change.Notes {
			a.env.Log.Warn(note, string(change.Kind), change.Name)
		}
	}
	return nil
}

// syncOnReconnect catches up on the config after each reconnect, sooner than its watch would by itself.
func (a *App) syncOnReconnect() {
	conn := a.env.Broker.Conn
	connected := conn.StatusChanged(nats.CONNECTED)
	defer conn.RemoveStatusListener(connected)
	for {
		select {
		case <-connected:
			if err := a.env.Config.Sync(a.ctx); err != nil && a.ctx.Err() == nil {
				a.env.Log.Warn("the config may be out of date", "error", err)
			}
		case <-a.ctx.Done():
			return
		}
	}
}
