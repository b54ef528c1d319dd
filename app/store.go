package app

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/pkg/wire"

	"github.com/shirou/gopsutil/v4/disk"
)

const (
	// defaultMaxStore is for a joined NATS whose account has no limit.
	defaultMaxStore = 10 << 30
	// measureEvery is how often a joined NATS is asked how much room it has, as others may use it too.
	measureEvery = 5 * time.Second
)

// sizeStore decides how much the streams may hold, and how to find out what room is left for them. The limits of an
// account and a server bound it in any case, as one that is full refuses even leases.
func (a *App) sizeStore() error {
	used, limit, err := a.env.Broker.StoreUsage(a.ctx)
	if err != nil {
		return err
	}
	if a.server == nil {
		return a.sizeJoinedStore(limit)
	}
	a.freeDisk = func() (int64, error) {
		usage, err := disk.Usage(a.options.Data)
		if err != nil {
			return 0, fmt.Errorf("measuring the disk: %w", err)
		}
		return int64(usage.Free), nil
	}
	free, err := a.freeDisk()
	a.env.MaxStore = cmp.Or(a.options.MaxStore, (free+used)/2) // so that a restart with a backlog does not lower it
	return err
}

func (a *App) sizeJoinedStore(accountLimit int64) error {
	b := a.env.Broker
	var space atomic.Pointer[broker.Space]
	measure := func(ctx context.Context) error {
		found, err := broker.NewServers(b, a.options.monitoring()).Space(ctx)
		if err == nil {
			space.Store(&found)
		}
		return err
	}
	if err := b.Await(a.ctx, func() error { return measure(a.ctx) }); err != nil {
		return err
	}
	wanted := cmp.Or(a.options.MaxStore, accountLimit, defaultMaxStore)
	a.env.MaxStore = min(wanted, cmp.Or(accountLimit, wanted), cmp.Or(space.Load().ServerLimit, wanted))
	if a.env.MaxStore < a.options.MaxStore {
		a.env.Log.Warn("NATS allows less than --max-store", "limit", humanize.IBytes(uint64(a.env.MaxStore)))
	}
	a.freeDisk = func() (int64, error) {
		if b.Account.Full() {
			return 0, nil
		}
		return space.Load().Free, nil
	}
	if a.options.runs(wire.Ingest) {
		a.background(func(ctx context.Context) {
			for clock.Pause(ctx, measureEvery) == nil {
				_ = measure(ctx) // the last figure stands, and a NATS that does not answer is reported by all that uses it
			}
		})
	}
	return nil
}
