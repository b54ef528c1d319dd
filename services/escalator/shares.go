package escalator

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/internal/protocol"
)

// Ingest lets senders fill a route up to half of the capacity that other routes leave. Tickets' messages may fill
// more, so that a route which senders have filled still takes notices. A level's repeats are dropped first.
const (
	repeatShare  = 0.6
	messageShare = 0.8
	// A route may always hold 1/minShareDivisor of the capacity, however full the store is.
	minShareDivisor = 64
	// Once 1/remeasureDivisor of the capacity has been sent, the routes are measured again, at most once a minMeasureInterval.
	remeasureDivisor   = 256
	minMeasureInterval = 100 * time.Millisecond
	// noticeMemory is about what a message from a ticket counts for in the backlog, with its own recipient and tag.
	noticeMemory = memory.PerMessage + memory.PerRecipient + memory.PerTag + 96
	// While a route is nearly full they are measured this often, so that no message is dropped on a stale figure.
	nearlyFullInterval = time.Second
	// drainWait is how long firing waits for a route that it has filled. One that is still full then is slow, and is not waited for again.
	drainWait = 2 * time.Second
)

// routeShares keeps the messages that tickets send from filling the store or the dispatchers' memory, and so getting other
// routes refused. It asks the dispatchers only while much is being sent, or a route is nearly full. It is safe for concurrent use.
type routeShares struct {
	capacity, shards int64
	wanted           chan struct{}

	mu    sync.Mutex
	usage protocol.Usage // of all shards; its memory has no limit until they have answered
	// sent has each route that this shard has sent to, with what it has sent there since usage was last asked for.
	sent      map[string]sentLoad
	sentTotal sentLoad
	// reservedBytes is what tickets take of the capacity, and reservedMemory of the backlog's memory.
	reservedBytes, reservedMemory int64
	slow                          map[string]bool // see drainWait
}

// messageKind says what becomes of a message whose route is full.
type messageKind uint8

const (
	// ofCommand is left out, as commands never wait.
	ofCommand messageKind = iota
	// ofRepeat is left out sooner.
	ofRepeat
	// ofLevel is sent, unless the route is slow, and firing then waits for the route to drain.
	ofLevel
)

type sentLoad struct{ bytes, messages int64 }

func (l sentLoad) plus(bytes, messages int64) sentLoad {
	return sentLoad{l.bytes + bytes, l.messages + messages}
}

func newRouteShares(capacity int64, shards int) *routeShares {
	return &routeShares{
		capacity: capacity, shards: int64(shards), wanted: make(chan struct{}, 1), sent: map[string]sentLoad{}, slow: map[string]bool{},
	}
}

func (r *routeShares) reserve(bytes, memory int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reservedBytes, r.reservedMemory = bytes, memory
}

// exceeds reports whether a route holds more than that share of the store, or of memory. Each shard is taken to have sent
// as much as this one.
func (r *routeShares) exceeds(route string, ofStore, ofMemory float64) bool {
	held, sent, m := r.usage.Routes[route], r.sent[route], r.usage.Memory
	left := max(r.capacity-r.reservedBytes-(r.usage.Bytes-held), r.capacity/minShareDivisor)
	if float64(held+r.shards*sent.bytes) > ofStore*float64(left) {
		return true
	}
	holds, total := m.Holders[route]+r.shards*sent.messages*noticeMemory, m.Bytes+r.shards*r.sentTotal.messages*noticeMemory
	if m.Shared {
		total += r.reservedMemory
	}
	return m.Limit > 0 && !memory.Fits(holds, total, m.Limit, ofMemory)
}

func (r *routeShares) takesRepeats(route string) bool {
	return !r.exceeds(route, repeatShare, memory.RepeatShare)
}

// admit reports whether a message may be sent, and if so counts it. If it may although the route is full, the caller is to
// send no more until [routeShares.awaitDrain] returns.
func (r *routeShares) admit(route string, bytes int, kind messageKind) (admitted, full bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	full = r.exceeds(route, messageShare, memory.NoticeShare) || kind == ofRepeat && !r.takesRepeats(route)
	admitted = !full || kind == ofLevel && !r.slow[route]
	var added sentLoad
	if admitted {
		added = sentLoad{int64(bytes), 1}
	}
	r.addSent(route, added, +1)
	if full || r.shards*r.sentTotal.bytes > r.capacity/remeasureDivisor || r.shards*r.sentTotal.messages*noticeMemory > r.usage.Memory.Limit/remeasureDivisor {
		r.askToMeasure()
	}
	return admitted, full
}

func (r *routeShares) askToMeasure() {
	select {
	case r.wanted <- struct{}{}:
	default:
	}
}

// awaitDrain returns once full routes have room again, or drainWait is up, or ctx has ended.
func (r *routeShares) awaitDrain(ctx context.Context, routes []string) {
	for deadline := time.Now().Add(drainWait); !r.endsWait(routes, time.Now().After(deadline)); r.askToMeasure() {
		if clock.Pause(ctx, minMeasureInterval) != nil {
			return
		}
	}
}

// endsWait reports whether there is no more reason to wait for the routes. If the time is up, it takes every route that is
// full for slow, and not only those, so that the waits for several do not add up.
func (r *routeShares) endsWait(routes []string, timeIsUp bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if timeIsUp {
		for _, route := range slices.Concat(routes, slices.Collect(maps.Keys(r.usage.Routes)), slices.Collect(maps.Keys(r.usage.Memory.Holders))) {
			r.slow[route] = true
		}
		r.forgetDrained()
	}
	return !slices.ContainsFunc(routes, func(route string) bool { return !r.slow[route] && !r.takesRepeats(route) })
}

func (r *routeShares) forgetDrained() {
	maps.DeleteFunc(r.slow, func(route string, _ bool) bool { return r.takesRepeats(route) })
}

// addSent counts what has been sent, or with -1 takes it out.
func (r *routeShares) addSent(route string, l sentLoad, sign int64) {
	r.sent[route], r.sentTotal = r.sent[route].plus(sign*l.bytes, sign*l.messages), r.sentTotal.plus(sign*l.bytes, sign*l.messages)
}

// run measures the routes whenever admit asks for it, and while one is nearly full, until ctx ends.
func (r *routeShares) run(ctx context.Context, ask func(context.Context) ([]protocol.Usage, error)) {
	for again := (<-chan time.Time)(nil); ; {
		select {
		case <-r.wanted:
		case <-again:
		case <-ctx.Done():
			return
		}
		again = nil
		if r.measure(ctx, ask) {
			again = time.After(nearlyFullInterval)
		}
		_ = clock.Pause(ctx, minMeasureInterval) // the select above sees the same end
	}
}

// measure reports whether a route is nearly full. If a dispatcher does not answer, the old figures stand, and sent keeps growing.
func (r *routeShares) measure(ctx context.Context, ask func(context.Context) ([]protocol.Usage, error)) (nearlyFull bool) {
	r.mu.Lock()
	sentBefore := maps.Clone(r.sent)
	r.mu.Unlock()
	shards, err := ask(ctx)

	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.usage = sumUsage(shards)
		for route, sent := range sentBefore {
			r.addSent(route, sent, -1)
		}
	}
	r.forgetDrained()
	for route := range r.sent {
		nearlyFull = nearlyFull || r.exceeds(route, repeatShare/2, memory.RepeatShare/2)
	}
	return nearlyFull
}

// sumUsage adds up the shards. They must all fit the smallest of their owners.
func sumUsage(shards []protocol.Usage) protocol.Usage {
	sum := protocol.Usage{Routes: map[string]int64{}, Memory: protocol.MemoryUsage{Holders: map[string]int64{}}}
	for i, shard := range shards {
		sum.Bytes += shard.Bytes
		sum.Memory.Bytes += shard.Memory.Bytes
		for route, bytes := range shard.Routes {
			sum.Routes[route] += bytes
		}
		for route, bytes := range shard.Memory.Holders {
			sum.Memory.Holders[route] += bytes
		}
		if i == 0 || shard.Memory.Limit < sum.Memory.Limit {
			sum.Memory.Limit, sum.Memory.Shared = shard.Memory.Limit, shard.Memory.Shared
		}
	}
	return sum
}
