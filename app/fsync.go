package app

import (
	"fmt"

	"github.com/sluice/sluice/internal/broker"
)

// checkFsync refuses a NATS that does not show that it acknowledges writes only once they are on disk.
func (a *App) checkFsync() error {
	o := &a.options
	if a.server != nil {
		a.fsync = a.server.Fsync()
		return nil
	}
	finding, why, err := broker.NewServers(a.env.Broker, o.monitoring()).CheckFsync(a.ctx)
	a.fsync = finding
	switch {
	case err != nil || finding == broker.FsyncConfirmed:
		return err
	case o.AcceptNoFsync:
		o.Log.Warn("a power cut could lose accepted messages", "fsync", finding, "reason", why)
		return nil
	case finding == broker.FsyncOff:
		return fmt.Errorf("%s, so a power cut could lose accepted messages: set `sync_interval: always` in its jetstream block, or take that risk with --accept-no-fsync", why)
	}
	return fmt.Errorf("cannot confirm that NATS fsyncs, and by default it does not, so a power cut could lose accepted messages (%s): "+
		"set `sync_interval: always` in its jetstream block and let Sluice see that with --nats-monitor or --nats-system, or take the risk with --accept-no-fsync", why)
}

func (a *App) fsyncState() string { return string(a.fsync) }
