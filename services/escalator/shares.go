package escalator

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/pkg/wire"
)

// The parts of --max-store that tickets may take beside the tickets themselves, whose share ingest keeps, and the
// most that each may take of one shard's memory.
const (
	dueStreamPart                  = 16
	dueBacklogPart, maxDueBacklog  = 16, 256 << 20
	archivePart, maxArchiveBytes   = 32, 256 << 20
	unopenedPart, maxUnopenedBytes = 64, 32 << 20
)

// Of the capacity that other routes leave, ingest lets a route fill half. Tickets cannot be refused at the door, so
// their messages may fill more, and a sender who has filled a route stops no page. Repeats stop first.
const (
	repeatShare  = 0.6
	messageShare = 0.8
	// A route may always hold one part in leastPart of the capacity, however full the store is.
	leastPart = 64
	// Once one part in measurePart has been sent, the routes are measured again, but at least measureGap apart.
	measurePart = 256
	measureGap  = 100 * time.Millisecond
	// While a route is nearly full they are measured this often, so that a stale figure costs no message.
	watchGap = time.Second
)

// routeShares keeps the messages that tickets send from filling the store, and so getting other routes refused.
// It asks the dispatchers only while much is being sent, or a route is nearly full. It is safe for concurrent use.
type routeShares struct {
	capacity, shards int64
	wanted           chan struct{}

	mu    sync.Mutex
	usage wire.Usage // of all shards
	// sent has each route that this shard has sent to, with the bytes since usage was asked for.
	sent      map[string]int64
	sentTotal int64
	// reserved is what tickets and due events take of the capacity.
	reserved int64
}

func newRouteShares(capacity int64, shards int) *routeShares {
	return &routeShares{capacity: capacity, shards: int64(shards), wanted: make(chan struct{}, 1), sent: map[string]int64{}}
}

func (r *routeShares) reserve(bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reserved = bytes
}

// over reports whether a route holds more than that share. Each shard is taken to have sent as much as this one.
func (r *routeShares) over(route string, share float64) bool {
	held := r.usage.Routes[route]
	left := max(r.capacity-r.reserved-(r.usage.Bytes-held), r.capacity/leastPart)
	return float64(held+r.shards*r.sent[route]) > share*float64(left)
}

// admit reports whether a route has room for a message, and if so counts it.
func (r *routeShares) admit(route string, bytes int, repeat bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	full := r.over(route, messageShare) || repeat && r.over(route, repeatShare)
	if full {
		bytes = 0
	}
	r.sent[route] += int64(bytes)
	if r.sentTotal += int64(bytes); full || r.shards*r.sentTotal > r.capacity/measurePart {
		select {
		case r.wanted <- struct{}{}:
		default:
		}
	}
	return !full
}

// run measures the routes as that is wanted, until ctx ends.
func (r *routeShares) run(ctx context.Context, ask func(context.Context) ([]wire.Usage, error)) {
	for again := (<-chan time.Time)(nil); ; {
		select {
		case <-r.wanted:
		case <-again:
		case <-ctx.Done():
			return
		}
		if again = nil; r.measure(ctx, ask) {
			again = time.After(watchGap)
		}
		_ = clock.Pause(ctx, measureGap) // the select above sees the same end
	}
}

// measure reports whether a route is nearly full. While a dispatcher does not answer, what was sent adds up.
func (r *routeShares) measure(ctx context.Context, ask func(context.Context) ([]wire.Usage, error)) (nearlyFull bool) {
	r.mu.Lock()
	sentBefore := maps.Clone(r.sent)
	r.mu.Unlock()
	shards, err := ask(ctx)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.usage = wire.Usage{Routes: map[string]int64{}}
		for _, shard := range shards {
			r.usage.Bytes += shard.Bytes
			maps.Copy(r.usage.Routes, shard.Routes)
		}
		for route, bytes := range sentBefore {
			r.sent[route], r.sentTotal = r.sent[route]-bytes, r.sentTotal-bytes
		}
	}
	for route := range r.sent {
		nearlyFull = nearlyFull || r.over(route, repeatShare/2)
	}
	return nearlyFull
}
