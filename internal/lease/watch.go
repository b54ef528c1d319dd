package lease

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/pkg/wire"
)

// Watch tells which other replicas are alive, without joining them.
type Watch struct {
	Bucket jetstream.KeyValue
	Shards int
	// Replica is the watcher's own name, which only a dead process can have left in a table.
	Replica string
	Timing  Timing

	seen map[string]sighting
}

// Alive describes the replicas, of any service, that have not yet been seen to stop renewing for as long
// as an eviction takes. Call it several times in that span.
func (w *Watch) Alive(ctx context.Context) (replicas []string, err error) {
	began, seen := time.Now(), map[string]sighting{}
	for _, service := range wire.Services() {
		t, _, err := load(ctx, w.Bucket, service, w.Shards)
		if err != nil {
			w.seen = nil // the others may have been unable to renew too
			return nil, err
		}
		delete(t.Members, w.Replica)
		for name, m := range t.Members {
			replica := fmt.Sprintf("the %s %s", service, name)
			s, known := w.seen[replica]
			if !known || s.beat != m.Beat {
				s = sighting{m.Beat, time.Now()}
			}
			if seen[replica] = s; began.Sub(s.at) <= w.Timing.evictAfter() {
				replicas = append(replicas, replica)
			}
		}
	}
	w.seen = seen
	slices.Sort(replicas)
	return replicas, nil
}
