package admission

import (
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/service"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// maxDiskFloor is the free disk below which nothing new is taken, unless the store is small.
	maxDiskFloor = 256 << 20
	// drainWindow is how lately a shard's input must have been read or cut to count as draining: three times the pause between cuts.
	drainWindow = 1500 * time.Millisecond
	// Past paceLag of input on a shard that is draining, claims of paceClaim or more wait for it. That keeps
	// bulk senders from building a queue in which everyone else's messages would stand.
	paceLag   = 128 << 20
	paceClaim = 32 << 10
	// trustedFor is how long a reading vouches for more than a trickle: other replicas accept too.
	trustedFor = 2 * time.Second
)

// reading is what the store held at about one time.
type reading struct {
	shards []shardReading
	// streams is the bytes of those that have a share of their own, and quarantine the packs set aside. Neither makes garbage.
	streams, quarantine int64
	// These say what to ask the owners about, however little the logs hold.
	askDispatchers, askEscalators bool
	freeDisk                      int64
	// finished is the budget's count of that name as the reading began.
	finished     int64
	began, ended time.Time
}

type shardReading struct {
	// main is what the bundler has not read of that log, and commands all of that one.
	main, commands int64
	messages       int64 // the rest of main, and the bundles and progress logs
	tickets        int64
	progress       int64
	moved          uint64 // changes whenever main or commands is read or cut
	// usage is nil if the dispatcher was not asked, or did not answer. Otherwise bundled is the part of
	// messages that it has yet to be told of.
	usage   *protocol.Usage
	bundled int64
	// undispatched is what the dispatcher has yet to take of main, going by its journal. It is set if it was asked.
	undispatched                    int64
	dispatcherAsked, escalatorAsked bool
	// escalator is nil if it was not asked, or did not answer. Then the garbage in tickets cannot be told from the rest.
	escalator *protocol.EscalatorStatus
}

// unread is the messages that are on their way to the dispatcher.
func (s shardReading) unread() int64 { return s.main + s.bundled }

func (s shardReading) input() int64 { return s.unread() + s.commands }

// logBytes is all but the streams that have a share of their own.
func (r *reading) logBytes() int64 {
	total := r.quarantine
	for _, s := range r.shards {
		total += s.main + s.commands + s.messages + s.tickets
	}
	return total
}

// budget decides what fits. It does no I/O and reads no clock.
//
// A log may hold as much garbage as live bytes, plus an allowance, and cleaning it copies the live ones first.
// So they may fill only a third of a small store, and nearly half of a large one: that is the capacity.
// They are either owned, in a dispatcher's or escalator's hands, or moving towards one. Moving bytes may be
// counted twice for a moment, so what fails only because of them is worth waiting for.
type budget struct {
	store service.StoreShares
	// admitted counts all bytes ever let in, and finished those whose write has ended.
	admitted, finished int64

	last   reading
	shards []shardBudget
	// commands is what this replica accepted that the escalators' reports do not show yet, and policies each large
	// policy's bytes on each shard, as they last told.
	commands transit
	policies []map[string]int64

	dispatchers, escalators *ownerMemory

	// These follow from last.
	bytes, lag, owned, capacity int64
	slowest                     int // the shard with most input
}

type shardBudget struct {
	// held is each large route's bytes, as its dispatcher last told.
	held map[string]int64
	// pending is what this replica accepted that held does not show yet.
	pending transit
	movedAt time.Time
}

func newBudget(store service.StoreShares, own memory.Shares, shards int) *budget {
	b := &budget{
		store: store, shards: make([]shardBudget, shards), policies: make([]map[string]int64, shards),
		dispatchers: newOwnerMemory(wire.Dispatcher, shards, own), escalators: newOwnerMemory(wire.Escalator, shards, own),
	}
	b.last.shards = make([]shardReading, shards)
	return b
}

func (b *budget) transitOf(c Claim) *transit {
	if c.Policy {
		return &b.commands
	}
	return &b.shards[c.Shard].pending
}

// unseen is what has been admitted and may be missing from the last reading.
func (b *budget) unseen() int64 { return b.admitted - b.last.finished }

// moving is the bytes that are on their way to an owner, with what it will add to those that this replica accepted.
func (b *budget) moving() int64 {
	bytes := b.lag + b.unseen() + b.commands.total.Index
	for i := range b.shards {
		bytes += b.shards[i].pending.total.Index
	}
	return bytes
}

func (b *budget) free() int64 { return b.capacity - b.owned - b.moving() }

// nextReading begins one, which asks the owners that anything has been claimed for since the last.
func (b *budget) nextReading(now time.Time) reading {
	r := reading{began: now, finished: b.finished, askDispatchers: b.dispatchers.wanted, askEscalators: b.escalators.wanted}
	b.dispatchers.wanted, b.escalators.wanted = false, false
	return r
}

func (b *budget) update(r reading) {
	before := b.last
	b.last, b.bytes, b.capacity = r, r.logBytes()+r.streams, b.store.Capacity-r.quarantine/2
	b.lag, b.owned = 0, 0
	for i, s := range r.shards {
		if was := before.shards[i]; s.moved != was.moved || was.input() == 0 && s.input() > 0 {
			b.shards[i].movedAt = r.ended
		}
		b.lag += s.input()
		if s.input() > r.shards[b.slowest].input() {
			b.slowest = i
		}
	}
	b.updateMessages()
	b.updateTickets()
}

func (b *budget) updateMessages() {
	var own Load
	var foreign int64
	memories := make([]memoryReading, len(b.shards))
	for i, s := range b.last.shards {
		shard, unreported := &b.shards[i], s.unread()+b.unseen()
		memories[i] = (memoryReading{asked: s.dispatcherAsked, journal: s.progress})
		if s.usage != nil {
			shard.held, memories[i].usage = s.usage.Routes, &s.usage.Memory
			b.owned += s.usage.Bytes
		} else {
			shrink(shard.held, s.messages)
			unreported += s.messages
			b.owned += max(s.messages-2*b.store.GarbageAllowance, 0)
		}
		shard.pending.keep(unreported)
		own.Add(shard.pending.total)
		foreign += max(s.undispatched-shard.pending.total.Bytes, 0)
	}
	b.dispatchers.update(memories, own, foreign)
}

func (b *budget) updateTickets() {
	var unread, unreported int64
	memories := make([]memoryReading, len(b.shards))
	for i, s := range b.last.shards {
		unread += s.commands
		memories[i] = (memoryReading{asked: s.escalatorAsked, journal: s.tickets})
		if s.escalator != nil {
			b.policies[i], memories[i].usage = s.escalator.Policies, &s.escalator.Memory
			b.owned += s.escalator.TicketBytes + s.escalator.DueBytes
		} else {
			shrink(b.policies[i], s.tickets)
			unreported += s.tickets
			b.owned += max(s.tickets-b.store.GarbageAllowance, 0)
		}
	}
	b.commands.keep(unread + unreported + b.unseen())
	b.escalators.update(memories, b.commands.total, max(unread-b.commands.total.Bytes, 0))
}

// shrink scales the routes' bytes down to a total that they cannot exceed.
func shrink(routes map[string]int64, most int64) {
	var total int64
	for _, n := range routes {
		total += n
	}
	if total <= most {
		return
	}
	for route, n := range routes {
		routes[route] = int64(float64(n) * float64(most) / float64(total))
		if routes[route] == 0 {
			delete(routes, route)
		}
	}
}

func (s *shardBudget) draining(now time.Time) bool { return now.Sub(s.movedAt) < drainWindow }

func (b *budget) anyDraining(now time.Time) bool {
	return slices.ContainsFunc(b.shards, func(s shardBudget) bool { return s.draining(now) })
}

// decision is the answer to a claim. The zero value admits it.
type decision struct {
	refusal *wire.Problem
	// wait means that a later reading may well admit it. With no refusal, it is admitted if none does in time.
	wait bool
}

// and is the decision on a claim that must pass both tests. A refusal that is final comes first.
func (v decision) and(other decision) decision {
	switch {
	case v.refusal == nil && other.refusal == nil:
		return decision{wait: v.wait || other.wait}
	case v.refusal == nil, v.wait && other.refusal != nil && !other.wait:
		return other
	}
	return v
}

// checkStore says whether the store has room for size more bytes.
func (b *budget) checkStore(now time.Time, size int64) decision {
	moving := b.lag + b.unseen()
	temporary := b.unseen() > 0 || b.shards[b.slowest].draining(now)
	// In a tiny store, garbage that is never cleaned could otherwise fill it for good.
	onDisk := b.last.logBytes() - max(b.store.TotalGarbageAllowance-b.store.Limit/2, 0)
	// Each new byte is written to its input log, and as garbage has one live byte copied. A ticket's is also written
	// to the next log, and a small message's index entries are as large as itself.
	onDisk += min(b.owned, service.MaxCopying) + 2*b.lag + 3*(b.unseen()+size)
	switch {
	case size > mostOf(b.store.Capacity):
		return decision{refusal: problem.New(wire.CodeTooLarge, "a store of %s cannot take %s at once: send less, or raise --max-store", show(b.store.Limit), show(size))}
	case b.last.freeDisk-2*(b.unseen()+size) < min(maxDiskFloor, b.store.Limit/4):
		return decision{problem.New(wire.CodeDiskLow, "the disk has only %s free", show(b.last.freeDisk)), b.unseen() > 0}
	case size > b.capacity-b.owned:
		return decision{refusal: b.storeFull()}
	case moving > b.capacity/2:
		return decision{problem.New(wire.CodeLagging, "%s has been accepted and not yet read: see whether the bundler and escalator are running", show(moving)), temporary}
	case size > b.free():
		return decision{b.storeFull(), temporary}
	case onDisk > b.store.Logs: // garbage that is about to be cut may lie on any shard
		return decision{b.storeFull(), temporary || b.anyDraining(now)}
	}
	// Other replicas spend the same room, so each takes only a part of it on one reading.
	allowance := b.free() / 4
	stale := now.Sub(b.last.ended) > trustedFor
	if stale {
		allowance /= 16
	}
	if b.unseen()+size > allowance && (stale || b.unseen() > 0) {
		return decision{problem.New(wire.CodeBusy, "the store's size could not be measured in time"), true}
	}
	return decision{}
}

func (b *budget) storeFull() *wire.Problem {
	return problem.New(wire.CodeStoreFull, "the store is full: it holds %s, and the rest of its %s is kept for garbage and copying; "+
		"wait for it to drain, drop dead letters, or raise --max-store", show(b.bytes), show(b.store.Limit))
}

// mostOf is what one large request may fill of the room that others leave.
func mostOf(room int64) int64 { return room - room/8 }

// held is what the owners last said that a claim's route or policy holds. A route's notices may wait on any shard.
func (b *budget) held(c Claim) (bytes int64) {
	for i := range b.shards {
		if c.Policy {
			bytes += b.policies[i][c.Name]
		} else {
			bytes += b.shards[i].held[c.Name]
		}
	}
	return bytes
}

// checkShare refuses a route or policy that holds more than is free, which is over half of what the others leave.
func (b *budget) checkShare(now time.Time, c Claim) decision {
	shard, read := &b.shards[c.Shard], b.last.shards[c.Shard]
	held, draining := b.held(c), shard.draining(now)
	// What others have on the move counts only if it is stuck. Otherwise their traffic alone would keep
	// a route that is near its share waiting for a decision.
	own, unread, answered := b.transitOf(c).of[c.Name], read.unread(), read.usage != nil
	if c.Policy {
		unread, answered = b.lag, read.escalator != nil
	}
	pending, moving := own.stored(), min(own.Bytes, unread+b.unseen())+own.Index
	if !b.shards[b.slowest].draining(now) {
		moving = b.moving()
	}
	holds, free := held+pending, b.capacity-b.owned-moving
	excess := max(holds-free, holds+c.stored()-mostOf(holds+free))
	if excess <= 0 {
		return decision{wait: draining && c.Bytes >= paceClaim && read.input() > paceLag}
	}
	mayBeGone := b.unseen() // what the next readings may show to be gone
	if draining && answered {
		mayBeGone += unread
	}
	temporary := mayBeGone > 0 && excess <= 2*min(pending, mayBeGone+own.Index)
	if c.Policy {
		return decision{problem.New(wire.CodeStoreFull, "the policy %s has no room for more tickets in its share of the store, of which they take %s: "+
			"raise --max-store", c.Name, show(holds)), temporary}
	}
	return decision{problem.New(wire.CodeRouteFull, "the route %s has no room for more in its share of the store, of which it holds %s: "+
		"wait for it to drain, drop its dead letters, or raise --max-store", c.Name, show(holds)), temporary}
}

func (b *budget) charge(c Claim) {
	b.admitted += c.Bytes
	b.transitOf(c).admit(c.Name, c.Load)
	m, _, _ := b.memoryOf(c.Policy)
	m.charge(c.Memory)
}

func show(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
