package admission

import (
	"slices"
	"time"

	"github.com/dustin/go-humanize"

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
	shards   []shardReading
	other    int64 // due events and packs set aside, which make no garbage
	freeDisk int64
	// finished is the budget's count of that name as the reading began.
	finished     int64
	began, ended time.Time
}

type shardReading struct {
	// main is what the bundler has not read of that log, and commands all of that one.
	main, commands int64
	messages       int64 // the rest of main, and the bundles and progress logs
	tickets        int64
	moved          uint64 // changes whenever main or commands is read or cut
	// usage is nil if the dispatcher was not asked, or did not answer. Otherwise bundled is the part of
	// messages that it has yet to be told of.
	usage   *wire.Usage
	bundled int64
	// escalator is nil if it was not asked, or did not answer. Then the garbage in tickets cannot be told from the rest.
	escalator *wire.EscalatorStatus
}

// unread is the messages that are on their way to the dispatcher.
func (s shardReading) unread() int64 { return s.main + s.bundled }

func (s shardReading) input() int64 { return s.unread() + s.commands }

func (r *reading) bytes() int64 {
	total := r.other
	for _, s := range r.shards {
		total += s.main + s.commands + s.messages + s.tickets
	}
	return total
}

// budget decides what fits. It does no I/O and reads no clock.
//
// A log may hold as much garbage as live bytes, plus slack, and cleaning it copies the live ones first.
// So they may fill only a third of a small store, and nearly half of a large one: that is the capacity.
// They are either settled, in a dispatcher's or escalator's hands, or moving towards one. Moving bytes may be
// counted twice for a moment, so what fails only because of them is worth waiting for.
type budget struct {
	limit, slack int64
	// admitted counts all bytes ever let in, and finished those whose write has ended.
	admitted, finished int64

	last   reading
	shards []shardBudget
	// These follow from last.
	bytes, lag, settled, tickets, capacity int64
	slowest                                int // the shard with most input
}

type shardBudget struct {
	// held is each large route's bytes, as its dispatcher last told.
	held map[string]int64
	// pending estimates, by route, what this replica accepted that held does not show yet.
	pending map[string]int64
	movedAt time.Time
}

func newBudget(limit, slack int64, shards int) *budget {
	b := &budget{limit: limit, slack: slack, shards: make([]shardBudget, shards)}
	b.last.shards = make([]shardReading, shards)
	for i := range b.shards {
		b.shards[i].pending = map[string]int64{}
	}
	return b
}

func (b *budget) allSlack() int64 { return service.CleanedLogs * int64(len(b.shards)) * b.slack }

// ceiling is the capacity of an empty store.
func (b *budget) ceiling() int64 { return service.Capacity(b.limit, b.allSlack()) }

// unseen is what has been admitted and may be missing from the last reading.
func (b *budget) unseen() int64 { return b.admitted - b.last.finished }

func (b *budget) free() int64 { return b.capacity - b.settled - b.lag - b.unseen() }

func (b *budget) update(r reading) {
	before := b.last
	b.last, b.bytes, b.capacity = r, r.bytes(), b.ceiling()-r.other/2
	b.lag, b.settled, b.tickets = 0, 0, 0
	for i, s := range r.shards {
		shard, unreported := &b.shards[i], s.unread()+b.unseen()
		if was := before.shards[i]; s.moved != was.moved || was.input() == 0 && s.input() > 0 {
			shard.movedAt = r.ended
		}
		if s.usage != nil {
			shard.held = s.usage.Routes
			b.settled += s.usage.Bytes
		} else {
			shrink(shard.held, s.messages)
			unreported += s.messages
			b.settled += max(s.messages-2*b.slack, 0)
		}
		shrink(shard.pending, unreported)
		if e := s.escalator; e != nil {
			b.tickets, b.settled = b.tickets+e.TicketBytes, b.settled+e.DueBytes
		} else {
			b.tickets += max(s.tickets-b.slack, 0)
		}
		if b.lag += s.input(); s.input() > r.shards[b.slowest].input() {
			b.slowest = i
		}
	}
	b.settled += b.tickets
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
		if routes[route] = int64(float64(n) * float64(most) / float64(total)); routes[route] == 0 {
			delete(routes, route)
		}
	}
}

func (s shardBudget) draining(now time.Time) bool { return now.Sub(s.movedAt) < drainWindow }

// verdict is the answer to a claim. The zero value admits it.
type verdict struct {
	refusal *wire.Problem
	// wait means that a later reading may well admit it. With no refusal, it is admitted if none does in time.
	wait bool
}

// judgeStore says whether the store has room for size more bytes.
func (b *budget) judgeStore(now time.Time, size int64) verdict {
	moving := b.lag + b.unseen()
	passing := b.unseen() > 0 || b.shards[b.slowest].draining(now)
	// In a tiny store, garbage that is never cleaned could otherwise fill it for good.
	onDisk := b.bytes - max(b.allSlack()-b.limit/2, 0)
	// Each new byte is written to its input log, and as garbage has one live byte copied. A ticket's is also written
	// to the next log, and a small message's index entries are as large as itself.
	onDisk += min(b.settled, service.MaxCopying) + 2*b.lag + 3*(b.unseen()+size)
	switch {
	case size > b.ceiling():
		return verdict{refusal: problem.New(wire.CodeTooLarge, "a store of %s cannot take %s at once: send less, or raise --max-store", show(b.limit), show(size))}
	case b.last.freeDisk-2*(b.unseen()+size) < min(maxDiskFloor, b.limit/4):
		return verdict{problem.New(wire.CodeDiskLow, "the disk has only %s free", show(b.last.freeDisk)), b.unseen() > 0}
	case size > b.capacity-b.settled:
		return verdict{refusal: b.storeFull()}
	case moving > b.capacity/2:
		return verdict{problem.New(wire.CodeLagging, "%s has been accepted and not yet read: see whether the bundler and escalator are running", show(moving)), passing}
	case size > b.free():
		return verdict{b.storeFull(), passing}
	case onDisk > b.limit: // garbage that is about to be cut may lie on any shard
		return verdict{b.storeFull(), passing || slices.ContainsFunc(b.shards, func(s shardBudget) bool { return s.draining(now) })}
	}
	// Other replicas spend the same room, so each takes only a part of it on one reading.
	allowance := b.free() / 4
	stale := now.Sub(b.last.ended) > trustedFor
	if stale {
		allowance /= 16
	}
	if b.unseen()+size > allowance && (stale || b.unseen() > 0) {
		return verdict{problem.New(wire.CodeBusy, "the store's size could not be measured in time"), true}
	}
	return verdict{}
}

func (b *budget) storeFull() *wire.Problem {
	return problem.New(wire.CodeStoreFull, "the store is full: it holds %s, and the rest of its %s is kept for garbage and copying; "+
		"wait for it to drain, drop dead letters, or raise --max-store", show(b.bytes), show(b.limit))
}

// judgeShare refuses one who holds over half of what the others leave, which is to say more than is free.
func (b *budget) judgeShare(now time.Time, c Claim) verdict {
	shard, read := &b.shards[c.Shard], b.last.shards[c.Shard]
	held, draining := shard.held[c.Route], shard.draining(now)
	if c.Route == Tickets {
		held = b.tickets
	}
	// What others have on the move counts only if it is stuck. Otherwise their traffic alone would keep
	// a route that is near its share waiting for a verdict.
	pending := shard.pending[c.Route]
	moving := min(pending, read.unread()+b.unseen())
	if !b.shards[b.slowest].draining(now) {
		moving = b.lag + b.unseen()
	}
	holds, free := held+pending, b.capacity-b.settled-moving
	if holds <= free {
		return verdict{wait: draining && c.Bytes >= paceClaim && read.input() > paceLag}
	}
	doubtful := b.unseen() // what the next readings may show to be gone
	if draining && read.usage != nil {
		doubtful += read.unread()
	}
	passing := holds-free <= 2*min(pending, doubtful)
	if c.Route == Tickets {
		return verdict{problem.New(wire.CodeStoreFull, "tickets hold %s, which is their share of the store: raise --max-store", show(holds)), passing}
	}
	return verdict{problem.New(wire.CodeRouteFull, "the route %s holds %s, which is its share of the store: "+
		"wait for it to drain, drop its dead letters, or raise --max-store", c.Route, show(holds)), passing}
}

func (b *budget) charge(c Claim) {
	b.admitted += c.Bytes
	if c.Route != Tickets {
		b.shards[c.Shard].pending[c.Route] += c.Bytes
	}
}

func show(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
