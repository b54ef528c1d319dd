package service

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/lease"
	"github.com/sluice/sluice/pkg/wire"
)

// WatchOwners reports, until ctx ends, the shards of a service that no living replica owns. A replica that has died
// cannot say so itself, and stays in the leases until another takes its shards.
func (e *Env) WatchOwners(ctx context.Context, service wire.Service) {
	work := e.Health.WatchOutside(string(service), "the "+string(service))
	defer work.Moved()
	b := e.Broker
	watch := lease.Watch{Conn: b.Leases.Conn, Bucket: b.State, Namespace: b.Namespace, Shards: b.Shards, Timing: e.Leases}
	for clock.Pause(ctx, e.Leases.Renew) == nil {
		bounded, cancel := context.WithTimeout(ctx, 2*time.Second)
		shards, err := watch.Unattended(bounded, service)
		cancel()
		switch {
		case err != nil:
			err = fmt.Errorf("its leases cannot be read: %w", err)
		case len(shards) > 0:
			err = fmt.Errorf("no replica renews the lease of %d of the %d shards, so their work waits: see that one is running", len(shards), e.Broker.Shards)
		}
		work.Tried(err)
	}
}
