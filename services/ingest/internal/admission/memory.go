package admission

import (
	"time"

	"github.com/sluice/sluice/internal/memory"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/ingest/internal/problem"
)

const (
	// A byte of a journal stands for up to journalRatio bytes of memory.
	journalRatio = 16
	// inputRatio is what a byte of input is taken to stand for, until this replica has admitted some itself.
	inputRatio = 4
	// staleMemory is the most that is admitted on a reading that may be out of date.
	staleMemory = 4 << 20
)

// memoryReading is what a reading says of one shard of the dispatcher or the escalator.
type memoryReading struct {
	// usage is nil if its owner was not asked, or did not answer.
	usage   *protocol.MemoryUsage
	asked   bool
	journal int64 // the bytes of that log
}

// ownerMemory follows the memory of one service's backlog. Any replica may have to take over every shard, so all of
// them together must fit the smallest.
type ownerMemory struct {
	service wire.Service
	// reports has each shard's last, or nil.
	reports []*protocol.MemoryUsage
	// limit and shared are as reported. Until then the owners are taken to have as much as this process.
	limit            int64
	shared, reported bool
	// asked says that the last reading asked the owners, and wanted that the next should.
	asked, wanted bool

	// owned is what the owners hold, and moving what is on its way to them, of which unseen came since the last reading.
	owned, moving, unseen int64
	ratio                 float64 // of memory to bytes, in what this replica last admitted
}

func newOwnerMemory(service wire.Service, shards int, own memory.Shares) *ownerMemory {
	return &ownerMemory{service: service, reports: make([]*protocol.MemoryUsage, shards), limit: own.Backlog, shared: own.BacklogShared, ratio: inputRatio}
}

// update takes a reading of each shard. own is what this replica has on its way, and foreign the bytes that others have.
func (m *ownerMemory) update(shards []memoryReading, own Load, foreign int64) {
	var smallest *protocol.MemoryUsage
	var unknown int64
	m.owned, m.asked = 0, false
	for i, s := range shards {
		switch last := m.reports[i]; {
		case s.usage != nil:
			m.reports[i] = s.usage
		case last == nil:
			unknown += journalRatio * s.journal
		case !s.asked: // as its logs hold next to nothing
			m.reports[i] = &protocol.MemoryUsage{Limit: last.Limit, Shared: last.Shared}
		}
		if r := m.reports[i]; r != nil {
			m.owned += r.Bytes
			if smallest == nil || r.Limit < smallest.Limit {
				smallest = r
			}
		}
		m.asked = m.asked || s.asked
	}
	if smallest != nil {
		m.limit, m.shared, m.reported = smallest.Limit, smallest.Shared, true
	}
	// Most of a journal may be garbage, so a guess alone never takes all of the room.
	m.owned += max(min(unknown, m.limit-m.limit/16-m.owned), 0)
	if own.Bytes > 0 {
		m.ratio = float64(own.Memory) / float64(own.Bytes)
	}
	m.moving, m.unseen = own.Memory+int64(m.ratio*float64(foreign)), 0
}

func (m *ownerMemory) held(name string) (bytes int64) {
	for _, r := range m.reports {
		if r != nil {
			bytes += r.Holders[name]
		}
	}
	return bytes
}

func (m *ownerMemory) charge(bytes int64) { m.moving, m.unseen = m.moving+bytes, m.unseen+bytes }

// memoryOf returns the memory that a claim would take, and all that is owned in it or moving towards it.
func (b *budget) memoryOf(ofPolicy bool) (m *ownerMemory, owned, moving int64) {
	m, other := b.dispatchers, b.escalators
	if ofPolicy {
		m, other = other, m
	}
	if m.shared {
		return m, m.owned + other.owned, m.moving + other.moving
	}
	return m, m.owned, m.moving
}

// checkMemory says whether a claim's owner has the memory for it, beside so much for the claims before it in its batch.
func (b *budget) checkMemory(now time.Time, c Claim, before int64) decision {
	m, owned, moving := b.memoryOf(c.Policy)
	m.wanted = true
	holds, total := m.held(c.Name)+c.Memory, owned+before+c.Memory
	pending := b.transitOf(c).of[c.Name].Memory
	fits := func(holds, total int64) bool { return memory.Fits(holds, total, m.limit, memory.SenderShare) }

	if fits(holds+pending, total+moving) {
		// As with the store, each replica takes only a part of the room on one reading. One that has not asked vouches for
		// little, since the owners may have started with less memory meanwhile.
		allowance, stale := max(m.limit-owned-moving, m.limit/16)/4, !m.asked || now.Sub(b.last.ended) > trustedFor
		if stale {
			allowance = min(allowance/16, staleMemory)
		}
		if m.unseen+before+c.Memory > allowance && (stale || m.unseen > 0) {
			return decision{problem.New(wire.CodeBusy, "the backlog's memory could not be measured in time"), true}
		}
		return decision{}
	}
	if !fits(c.Memory, c.Memory) {
		return decision{problem.New(wire.CodeTooLarge, "this would take %s of memory at once, and the %s has %s for its backlog: send less, or give it more",
			show(c.Memory), m.service, show(m.limit)), !m.asked}
	}
	// What is moving may end at once, be counted twice, or share its recipients.
	wait := !m.asked || fits(holds, total) && (m.unseen > 0 || b.anyDraining(now))
	const advice = "wait for it to drain, drop dead letters, or give the %s more memory"
	switch holds += pending; {
	case fits(holds, m.limit): // it is within what each may hold, however full the others are
		return decision{problem.New(wire.CodeMemoryFull, "the backlog fills the %s of memory that there is for it: "+advice, show(m.limit), m.service), wait}
	case c.Policy:
		return decision{problem.New(wire.CodeMemoryFull, "the policy %s has no room for more tickets in its share of memory, of which they take %s: "+
			"give the %s more memory", c.Name, show(holds-c.Memory), m.service), wait}
	}
	return decision{problem.New(wire.CodeRouteFull, "the route %s has no room for more in its share of memory, of which it holds %s: "+advice,
		c.Name, show(holds-c.Memory), m.service), wait}
}
