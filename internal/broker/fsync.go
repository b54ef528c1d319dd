package broker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/clock"
)

// Fsync says whether NATS acknowledges a write only once it is on disk. JetStream's own API does not tell.
type Fsync string

// The findings.
const (
	FsyncConfirmed   Fsync = "confirmed"
	FsyncUnconfirmed Fsync = "unconfirmed"
	FsyncOff         Fsync = "off"
)

const (
	// embeddedName is the name of Sluice's own server, which always fsyncs.
	embeddedName = "sluice-embedded"
	// fsyncCheckTimeout is how long a server of a cluster has to answer, or to be seen to be down.
	fsyncCheckTimeout = 2 * followerDownAfter
)

// CheckFsync asks about every server that holds one of the deployment's streams, and says why it found as it did.
// A server that is down is passed over, or no process could start until it was back.
func (s Servers) CheckFsync(ctx context.Context) (finding Fsync, why string, err error) {
	for began := time.Now(); ; {
		// The answer to a stream's creation need not name its server, and the one that we are connected to may be a mere leaf.
		for _, stream := range s.broker.streams() {
			if err := s.broker.Await(ctx, func() error { return refresh(ctx, stream) }); err != nil {
				return FsyncUnconfirmed, "", err
			}
		}
		holders := s.holders()
		servers, failures := s.ask(ctx, holders)
		finding, why = fsyncOf(holders, servers)
		if finding != FsyncUnconfirmed {
			return finding, why, nil
		}
		if len(holders) < 2 || len(servers) == 0 || time.Since(began) > fsyncCheckTimeout {
			return finding, strings.Join(append([]string{why}, failures...), "; "), nil
		}
		if err := clock.Pause(ctx, probeTimeout); err != nil {
			return finding, why, err
		}
	}
}

// refresh brings a stream's cached info up to date.
func refresh(ctx context.Context, s jetstream.Stream) error {
	info, err := s.Info(ctx)
	if err == nil && info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return fmt.Errorf("the stream %s has no leader", info.Config.Name)
	}
	return err
}

func fsyncOf(holders map[string]bool, servers map[string]server.JetStreamVarz) (finding Fsync, why string) {
	if len(holders) == 0 {
		return FsyncUnconfirmed, "NATS does not say which server holds the streams"
	}
	finding = FsyncConfirmed
	for _, name := range slices.Sorted(maps.Keys(holders)) {
		switch config := servers[name].Config; {
		case config != nil && !config.SyncAlways:
			return FsyncOff, fmt.Sprintf("the NATS server %s acknowledges writes before they are on disk", name)
		case config == nil && holders[name] && name != embeddedName:
			finding, why = FsyncUnconfirmed, "nothing is known of the server "+name
		}
	}
	return finding, why
}
