package intake

import (
	"context"
	"crypto/rand"
	"strings"
	"sync/atomic"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/access"
	"github.com/sluice/sluice/services/ingest/internal/admission"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// maxSuggestions is how many unknown names in a batch are told the nearest, which costs a pass over all names.
	maxSuggestions = 4
	// A batch that grew past keptItems is not used again.
	keptItems = 16 << 10
	// noClaim marks an item that always passes.
	noClaim = -1
	// ticketAllowance is about what a ticket's record takes beyond its texts.
	ticketAllowance = 96
)

// Batch gathers items, each encoded at once into its shard's buffer, and stores them together.
// Add items, Commit once, read Items, then Release. It belongs to one goroutine at a time.
type Batch struct {
	// Items has an entry for each item added, in order.
	Items []Item

	pool    *BatchPool
	caller  *access.Caller
	now     time.Time
	config  *config.Snapshot
	entropy *ulid.MonotonicEntropy
	parts   []part // by shard
	claims  []admission.Claim
	claimOf map[string]int32 // by route or policy
	routes  []*config.Route  // by claim, in a batch of messages
	events  events

	expected, encoded int // bytes; see [Batch.Expect]

	synced    bool
	syncErr   error
	suggested int

	admitted, weight int64
	outstanding      atomic.Int32
	then             func()
	committed        chan struct{}
	signal           func() // sends on committed
}

// Item is what became of one message, command or control.
type Item struct {
	// ID is a message's id or a ticket's key. It may be a slice of what was added.
	ID string
	// Err is why it was refused, or its commit is unconfirmed. After Commit, nil means that it is on disk.
	Err error
	// Event is nil unless it is one.
	Event *Fanout

	shard, claim, size int32
}

type part struct {
	records record.Encoder
	done    func(seq uint64, err error)
	seq     uint64
	err     error
}

func newBatch(pool *BatchPool) *Batch {
	b := &Batch{
		pool: pool, entropy: ulid.Monotonic(rand.Reader, 1), parts: make([]part, len(pool.appenders)),
		claimOf: map[string]int32{}, committed: make(chan struct{}, 1),
	}
	b.signal = func() { b.committed <- struct{}{} }
	for i := range b.parts {
		p := &b.parts[i]
		p.done = func(seq uint64, err error) {
			p.seq, p.err = seq, err
			b.partDone()
		}
	}
	return b
}

// Release hands the batch back for reuse.
func (b *Batch) Release() {
	b.emptyBuffers()
	for i := range b.parts {
		b.parts[i].err = nil
	}
	if cap(b.Items) > keptItems || cap(b.claims) > keptItems || cap(b.events.subscribers) > keptItems {
		return
	}
	clear(b.Items)
	clear(b.claimOf)
	clear(b.routes)
	clear(b.events.claimOf)
	b.events.matches, b.events.extraBytes = 0, 0
	b.routes = b.routes[:0]
	b.Items, b.claims, b.config = b.Items[:0], b.claims[:0], nil
	b.synced, b.syncErr, b.suggested, b.admitted, b.weight, b.then = false, nil, 0, 0, 0, nil
	b.pool.free.Put(b)
}

// Refuse adds an item that is refused already, and returns err.
func (b *Batch) Refuse(err error) error {
	b.Items = append(b.Items, Item{Err: err})
	return err
}

// Route returns a route's config, or nil if there is no such route.
func (b *Batch) Route(ctx context.Context, name string) *config.Route {
	if route := b.caller.Route(b.config, name); route != nil || name == "" {
		return route
	}
	return b.caller.Route(b.sync(ctx), name)
}

// Now is when the batch's items are accepted.
func (b *Batch) Now() time.Time { return b.now }

// Message adds a valid message or event, giving it an id if it has none. It returns the item's Err.
func (b *Batch) Message(ctx context.Context, m *wire.Message) error {
	if b.caller.Narrowed() {
		if err := b.checkScope(ctx, m); err != nil {
			return err
		}
	}
	if m.IsEvent() {
		return b.event(m)
	}
	claim, known := b.claimOf[m.Route]
	if !known {
		route := b.Route(ctx, m.Route)
		if route == nil {
			return b.refuseUnknown(problem.UnknownRoute, m.Route, b.config.RouteNames)
		}
		claim = b.newClaim(admission.Claim{Name: strings.Clone(m.Route), Shard: b.config.Shard(m.Route, len(b.parts))})
		b.routes = append(b.routes, route)
	}
	if len(m.Headers) > 0 {
		if err := b.routes[claim].KeepForwarded(m); err != nil {
			return b.Refuse(err)
		}
	}
	b.stamp(m)
	shard := b.claims[claim].Shard
	b.makeRoom(shard, len(m.Payload))
	records := &b.parts[shard].records
	start := records.Len()
	record.EncodeMessage(records, m)
	b.add(m.ID, shard, claim, records.Len()-start)
	b.claims[claim].Add(messageLoad(m.Route, m))
	return nil
}

// stamp gives a message its time of acceptance, and an id if it has none.
func (b *Batch) stamp(m *wire.Message) {
	if m.ID == "" {
		m.ID = ulid.MustNew(ulid.Timestamp(b.now), b.entropy).String()
	}
	if m.Resend && !b.now.After(m.AcceptedAt) { // the time is part of the webhook id, which must be a new one
		m.AcceptedAt = m.AcceptedAt.Add(time.Nanosecond)
	} else {
		m.AcceptedAt = b.now
	}
}

// messageLoad is what a route's message takes beside its record.
func messageLoad(route string, m *wire.Message) admission.Load {
	return admission.Load{Index: int64(event.StoredSize(route, m.To, m.Tag)), Memory: memory.Message(m.To, m.Tag)}
}

// Command adds a valid command. Only one that can open a ticket needs room. It returns the item's Err.
func (b *Batch) Command(ctx context.Context, c *wire.Command) error {
	if err := b.caller.CheckCommand(c.Action); err != nil {
		return b.Refuse(err)
	}
	for field, name := range c.PolicyNames {
		// A link is for a ticket, which may have been moved from a policy that has since been removed.
		if !b.caller.SeesPolicy(name) || c.Opening == 0 && b.config.Policy(name) == nil && b.sync(ctx).Policy(name) == nil {
			return b.refuseUnknown(func(name string, known []string) *wire.Problem {
				return problem.InField(field, problem.UnknownPolicy(name, known))
			}, name, func() []string { return b.caller.PolicyNames(b.config) })
		}
	}
	if err := c.Accept(b.now); err != nil {
		return b.Refuse(err)
	}
	shard, claim := protocol.TicketOf(c).Shard(len(b.parts)), int32(noClaim)
	if c.Action.Opens() {
		claim = b.claimTickets(c, shard)
	}
	b.makeRoom(shard, len(c.Data))
	records := &b.parts[shard].records
	start := records.Len()
	record.EncodeCommand(records, c)
	b.add(c.Key, shard, claim, records.Len()-start)
	return nil
}

// Control adds a control, which needs no room in the store, and whose route need not be in the config.
func (b *Batch) Control(c *record.Control) {
	shard := b.config.Shard(c.Route, len(b.parts))
	records := &b.parts[shard].records
	start := records.Len()
	c.Encode(records)
	b.add(c.Token, shard, noClaim, records.Len()-start)
}

// claimTickets asks for room for the tickets that a command opens. They are all put down to the first of its policies.
func (b *Batch) claimTickets(c *wire.Command, shard int) int32 {
	policy, tickets := c.Policy, int64(max(len(c.Policies), 1))
	if len(c.Policies) > 0 {
		policy = c.Policies[0]
	}
	claim, known := b.claimOf[policy]
	if !known {
		claim = b.newClaim(admission.Claim{Name: strings.Clone(policy), Policy: true, Shard: shard})
	}
	size := int64(ticketAllowance + len(c.Key) + len(c.Summary) + len(c.Data))
	b.claims[claim].Add(admission.Load{Index: ticketAllowance + (tickets-1)*size, Memory: memory.Tickets(tickets, tickets*size)})
	return claim
}

func (b *Batch) newClaim(c admission.Claim) int32 {
	b.claimOf[c.Name] = int32(len(b.claims))
	b.claims = append(b.claims, c)
	return int32(len(b.claims) - 1)
}

func (b *Batch) add(id string, shard int, claim int32, size int) {
	b.Items = append(b.Items, Item{ID: id, shard: int32(shard), claim: claim, size: int32(size)})
	b.encoded += size
	if claim != noClaim {
		b.claims[claim].Bytes += int64(size)
	}
}

// sync brings the batch's config up to date, once, since a name may have been made through another replica.
func (b *Batch) sync(ctx context.Context) *config.Snapshot {
	if !b.synced {
		store := b.pool.in.env.Config
		b.synced, b.syncErr = true, store.Sync(ctx)
		b.config = store.Current()
	}
	return b.config
}

func (b *Batch) refuseUnknown(unknown func(string, []string) *wire.Problem, name string, names func() []string) error {
	if b.syncErr != nil {
		return b.Refuse(b.syncErr)
	}
	var known []string
	b.suggested++
	if b.suggested <= maxSuggestions {
		known = names()
	}
	return b.Refuse(unknown(name, known))
}
