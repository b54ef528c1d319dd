package app

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/internal/record"
)

const (
	// upgradePause is the time between looks for older processes.
	upgradePause = 250 * time.Millisecond
	// upgradeLogEvery is how often a process says that it is still waiting for them.
	upgradeLogEvery = 15 * time.Second
)

// upgradeStore raises the store to this release's format, once every older process has stopped. Until then the process
// writes nothing and accepts nothing, so it can be replaced by the old release again.
func (a *App) upgradeStore() error {
	b := a.env.Broker
	if err := b.Deployment.AnnounceFormat(a.env.Replica); err != nil {
		return err
	}
	from := b.Deployment.Format()
	watch := lease.Watch{Conn: b.Leases.Conn, Bucket: b.State, Namespace: b.Namespace, Shards: b.Shards, Replica: a.env.Replica, Timing: a.env.Leases}
	for logged := (time.Time{}); b.Deployment.Format() < record.FormatVersion; {
		var older string
		err := b.Await(a.ctx, func() (err error) {
			older, err = a.olderProcesses(a.ctx, &watch)
			if older == "" && err == nil {
				err = b.Deployment.RaiseFormat(a.ctx)
			}
			return err
		})
		if err != nil {
			return err
		}
		if older == "" {
			a.env.Log.Info("upgraded the store", "from_format", from, "to_format", b.Deployment.Format())
			break
		}
		reason := fmt.Errorf("waiting to upgrade the store from format %d to %d: stop every process of the older release; still running: %s",
			from, record.FormatVersion, older)
		a.env.Health.Set(process, reason)
		if time.Since(logged) > upgradeLogEvery {
			a.env.Log.Warn(reason.Error())
			logged = time.Now()
		}
		if err := clock.Pause(a.ctx, upgradePause); err != nil {
			return err
		}
	}
	a.env.Health.Set(process, health.ErrStarting)
	return nil
}

// olderProcesses describes those that may still be running, or returns "".
func (a *App) olderProcesses(ctx context.Context, watch *lease.Watch) (string, error) {
	b := a.env.Broker
	if err := b.Deployment.ReadFormat(ctx); err != nil || b.Deployment.Format() == record.FormatVersion {
		return "", err // another process has raised it, and the leases may be that one's
	}
	// Leases also show a process that has yet to reconnect to a NATS that has just started.
	holders, err := watch.Alive(ctx)
	if err != nil || len(holders) > 0 {
		return strings.Join(holders, ", "), err
	}
	return b.Deployment.OlderProcess(ctx, record.FormatVersion)
}
