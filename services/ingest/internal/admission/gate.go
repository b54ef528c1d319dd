// Package admission keeps the store and the backlog's memory within their limits by refusing new work.
//
// It measures the streams, and asks their owners what each route and policy holds, only while something is being
// accepted or someone asks. Between readings it counts what it has let in. It runs on real time.
package admission

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	// freshFor is the age at which traffic calls for another reading, and past which one may not refuse.
	freshFor = 250 * time.Millisecond
	// readingGap is the least time between readings.
	readingGap = 50 * time.Millisecond
	// maxHold is how long claims wait for room. It is under the five seconds that JetStream clients wait for a reply.
	maxHold = 3 * time.Second
)

// Claim asks for room for one route's messages, or one policy's tickets.
type Claim struct {
	Name   string // kept, so not a slice of a buffer
	Policy bool
	// Subscriber says that the claim is for copies of events, which are skipped if the route is over its share.
	Subscriber bool
	Shard      int
	// Tenant is the route's, if it has one.
	Tenant string
	Load
	// Refusal is set by [Gate.Admit].
	Refusal *wire.Problem
}

// Skipped reports whether the claim was turned away alone, at no cost to the others of its batch.
func (c Claim) Skipped() bool {
	return c.Subscriber && c.Refusal != nil && c.Refusal.Code == wire.CodeRouteFull
}

// Refused reports whether the claim was turned away, and not merely skipped.
func (c Claim) Refused() bool { return c.Refusal != nil && !c.Skipped() }

// Gate admits or refuses claims. It is safe for concurrent use.
type Gate struct {
	read     func(ctx context.Context, r *reading) error
	freeDisk func() (int64, error) // or nil
	wanted   chan struct{}

	mu      sync.Mutex
	budget  *budget
	updated chan struct{} // closed by the next reading
}

// New returns a gate for env.MaxStore. freeDisk may be nil. Call Run, and then Store once, before Admit.
func New(env *service.Env, freeDisk func() (int64, error)) *Gate {
	m := &meter{broker: env.Broker, freeDisk: freeDisk, shards: make([]shardMeter, env.Broker.Shards)}
	g := newGate(newBudget(env.Store(), env.Memory, env.Broker.Shards), m.read)
	g.freeDisk = freeDisk
	return g
}

func newGate(b *budget, read func(context.Context, *reading) error) *Gate {
	return &Gate{read: read, budget: b, wanted: make(chan struct{}, 1), updated: make(chan struct{})}
}

// Run takes readings as they are wanted, until ctx ends.
func (g *Gate) Run(ctx context.Context, log *slog.Logger) {
	logging := rate.Sometimes{Interval: 10 * time.Second}
	for {
		select {
		case <-g.wanted:
		case <-ctx.Done():
			return
		}
		g.mu.Lock()
		r := g.budget.nextReading(time.Now())
		g.mu.Unlock()
		err := g.read(ctx, &r)
		r.ended = time.Now()

		g.mu.Lock()
		if err == nil {
			g.budget.update(r)
		}
		select {
		case <-g.wanted: // those who wait ask again
		default:
		}
		close(g.updated)
		g.updated = make(chan struct{})
		g.mu.Unlock()
		if err != nil && ctx.Err() == nil {
			logging.Do(func() { log.Warn("cannot measure the store", "error", err) })
		}
		_ = clock.Pause(ctx, readingGap) // the select above sees the same end
	}
}

func (g *Gate) want() {
	select {
	case g.wanted <- struct{}{}:
	default:
	}
}

// Admit sets each claim's Refusal, and returns the bytes that it let in, to be reported to [Gate.Finished].
// Unless partial, one refusal lets nothing in. It may wait, briefly, for room that is about to be freed.
func (g *Gate) Admit(ctx context.Context, claims []Claim, partial bool) int64 {
	arrived := time.Now()
	for now := arrived; ; now = time.Now() {
		g.mu.Lock()
		fresh := now.Sub(g.budget.last.ended) < freshFor
		if !fresh && g.freeDisk != nil { // a full disk may be why NATS does not answer, and no reading ends
			if free, err := g.freeDisk(); err == nil {
				g.budget.last.freeDisk = free
			}
		}
		refused, wait := g.check(now, claims, partial)
		wait = (wait || !fresh && (refused || slices.ContainsFunc(claims, Claim.Skipped))) && now.Sub(arrived) < maxHold && ctx.Err() == nil
		if wait || !fresh {
			g.want()
		}
		if !wait {
			defer g.mu.Unlock()
			return g.charge(claims, partial || !refused)
		}
		updated := g.updated
		g.mu.Unlock()
		select {
		case <-updated:
		case <-ctx.Done():
		case <-time.After(maxHold - now.Sub(arrived)):
		}
	}
}

func (g *Gate) check(now time.Time, claims []Claim, partial bool) (refused, wait bool) {
	var size, memory int64
	tenants := map[string]Load{}
	for i, c := range claims {
		v := g.budget.checkShare(now, c).and(g.budget.checkMemory(now, c, memory))
		if before := tenants[c.Tenant]; c.Tenant != "" {
			v = v.and(g.budget.checkTenant(c, before))
			if v.refusal == nil {
				before.Add(c.Load)
				tenants[c.Tenant] = before
			}
		}
		claims[i].Refusal = v.refusal
		refused, wait = refused || claims[i].Refused(), wait || v.wait
		if v.refusal == nil || v.wait || !partial && claims[i].Refused() {
			size, memory = size+c.stored(), memory+c.Memory
		}
	}
	// A store that refuses everyone is the better explanation, but one that merely delays must not hold up a refusal.
	store := g.budget.checkStore(now, size)
	if store.refusal == nil || size == 0 || store.wait && refused && !wait && !partial {
		return refused, wait
	}
	for i := range claims {
		claims[i].Refusal = store.refusal
	}
	return true, store.wait
}

func (g *Gate) charge(claims []Claim, admit bool) (bytes int64) {
	for _, c := range claims {
		if admit && c.Refusal == nil {
			g.budget.charge(c)
			bytes += c.Bytes
		}
	}
	return bytes
}

// Finished reports that the write of admitted bytes has ended, well or badly.
func (g *Gate) Finished(bytes int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.budget.finished += bytes
}

// Store says how full the store is, by a fresh reading. If ctx ends first, it gives the last one and an error.
func (g *Gate) Store(ctx context.Context) (wire.StoreStatus, error) {
	for asked := time.Now(); ; {
		g.mu.Lock()
		b, updated := g.budget, g.updated
		status := b.status()
		fresh := b.last.began.After(asked)
		if !fresh {
			g.want()
		}
		g.mu.Unlock()
		if fresh {
			return status, nil
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return status, ctx.Err()
		}
	}
}

// Refusing says why even the smallest message for an empty route would be refused; nil if it would not.
func (g *Gate) Refusing() *wire.Problem {
	g.mu.Lock()
	defer g.mu.Unlock()
	if v := g.budget.checkStore(time.Now(), 1); !v.wait {
		return v.refusal
	}
	return nil
}
