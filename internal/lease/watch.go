package lease

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// Watch tells which other replicas are alive, without joining them.
type Watch struct {
	Conn      *nats.Conn
	Bucket    jetstream.KeyValue
	Namespace wire.Namespace
	Shards    int
	// Replica is the watcher's own name, which only a dead process can have left in a table.
	Replica string
	Timing  Timing

	seen map[string]lastBeat
}

// Alive describes the replicas, of any service, that have not yet been seen to stop renewing for as long
// as an eviction takes. Call it several times in that span.
func (w *Watch) Alive(ctx context.Context) (replicas []string, err error) {
	began, seen := time.Now(), map[string]lastBeat{}
	for _, service := range wire.Services() {
		t, _, err := load(ctx, w.Bucket, service, w.Shards)
		if err != nil {
			w.seen = nil // the others may have been unable to renew too
			return nil, err
		}
		delete(t.Members, w.Replica)
		for name := range t.Members {
			replica := fmt.Sprintf("the %s %s", service, name)
			seen[replica] = w.observe(ctx, service, t, name, w.seen[replica])
			if began.Sub(seen[replica].at) <= w.Timing.evictAfter() {
				replicas = append(replicas, replica)
			}
		}
	}
	w.seen = seen
	slices.Sort(replicas)
	return replicas, nil
}

// Unattended returns the shards of a service that have no owner, or one that has missed a renewal.
// Call it about as often as replicas renew, and for one service only.
func (w *Watch) Unattended(ctx context.Context, service wire.Service) (shards []int, err error) {
	began, seen := time.Now(), map[string]lastBeat{}
	t, _, err := load(ctx, w.Bucket, service, w.Shards)
	if err != nil {
		return nil, err
	}
	for name := range t.Members {
		seen[name] = w.observe(ctx, service, t, name, w.seen[name])
	}
	w.seen = seen
	for shard, owner := range t.Owners {
		if s, known := seen[owner]; !known || began.Sub(s.at) > w.Timing.overdueAfter() {
			shards = append(shards, shard)
		}
	}
	return shards, nil
}

// observe returns when a member last showed that it is alive. One that is alone in its table may renew without a beat, so it is asked.
func (w *Watch) observe(ctx context.Context, service wire.Service, t table, name string, last lastBeat) lastBeat {
	s := last.update(t.Members[name])
	if len(t.Members) == 1 && time.Since(s.at) > w.Timing.overdueAfter() {
		ctx, cancel := context.WithTimeout(ctx, w.Timing.Term/8)
		defer cancel()
		if _, err := w.Conn.RequestWithContext(ctx, protocol.LeasesSubject(w.Namespace, service), []byte(name)); err == nil {
			s.at = time.Now()
		}
	}
	return s
}
