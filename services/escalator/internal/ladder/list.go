package ladder

import (
	"cmp"
	"slices"

	"github.com/google/btree"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
)

const (
	listDegree = 32
	// unopenedOverhead is about the memory that a ticket takes beyond its record.
	unopenedOverhead = 128
	// A page stops growing at maxPageBytes, which leaves room in a reply for its last ticket.
	maxPageBytes = 768 << 10
	// A listed ticket takes at most listedBytes of JSON, and escapedBytes for each byte of users' text.
	listedBytes, escapedBytes = 560, 6
)

// listKey is what a request can filter by, beside the policy.
type listKey struct {
	state state
	level level
}

func (t *ticket) listKey() listKey { return listKey{t.state, t.level} }

func (t *ticket) rank() protocol.TicketRank {
	return protocol.TicketRank{Resolved: t.state == resolved, Priority: levelInfoOf(t.level).priority,
		OpenedAt: record.TimeOf(t.openedAt), Key: t.key, Policy: t.group.name}
}

// lists index a policy's tickets. Those in one list are equally urgent and lie oldest first, so
// a page costs by its size and the number of lists, however many tickets there are. No list is empty.
type lists map[listKey]*btree.BTreeG[*ticket]

func older(a, b *ticket) bool {
	return a.openedAt < b.openedAt || a.openedAt == b.openedAt && a.key < b.key
}

// unresolved yields each list of unresolved tickets in turn, oldest first.
func (g *policyGroup) unresolved(yield func(*ticket) bool) {
	more := true
	for key, tree := range g.lists {
		if key.state != resolved && more {
			tree.Ascend(func(t *ticket) bool {
				more = yield(t)
				return more
			})
		}
	}
}

// addToList counts a ticket, and lists it if it has been opened.
func (s *Set) addToList(t *ticket) {
	if t.state == unopened {
		s.unopenedBytes += unopenedOverhead + len(t.Body)
		return
	}
	s.totals[t.state]++
	tree := t.group.lists[t.listKey()]
	if tree == nil {
		tree = btree.NewG(listDegree, older)
		t.group.lists[t.listKey()] = tree
	}
	tree.ReplaceOrInsert(t)
}

func (s *Set) removeFromList(t *ticket) {
	if t.state == unopened {
		s.unopenedBytes -= unopenedOverhead + len(t.Body)
		return
	}
	s.totals[t.state]--
	tree := t.group.lists[t.listKey()]
	tree.Delete(t)
	if tree.Len() == 0 {
		delete(t.group.lists, t.listKey())
	}
}

// Counts counts the tickets of each policy that has any.
func (s *Set) Counts() map[string]wire.TicketCounts {
	counts := map[string]wire.TicketCounts{}
	for name, g := range s.groups {
		var n Totals
		for key, tree := range g.lists {
			n[key.state] += tree.Len()
		}
		if len(g.lists) > 0 {
			counts[name] = wire.TicketCounts{Open: n[open], Acked: n[acked], Paused: n[paused], Resolved: n[resolved]}
		}
	}
	return counts
}

// List returns a page of tickets, most urgent first.
func (s *Set) List(req protocol.TicketsRequest, now delayq.Instant) protocol.TicketsPage {
	limit := min(cmp.Or(max(req.Limit, 0), protocol.MaxTicketsPage), protocol.MaxTicketsPage)
	best := topTickets{size: limit + 1} // one over, to know whether more follow
	for name, g := range s.groups {
		if !matches(req.Policy, name) || len(req.Policies) > 0 && !req.Policies.Match(name) {
			continue
		}
		for key, tree := range g.lists {
			if matches(req.State, wire.TicketStates[key.state]) && matches(req.Level, levelInfoOf(key.level).name) {
				best.scan(tree, req.After)
			}
		}
	}
	best.trim()

	page, size := protocol.TicketsPage{Tickets: make([]wire.Ticket, 0, len(best.found))}, 0
	for _, found := range best.found {
		if page.More = len(page.Tickets) == limit || size > maxPageBytes; page.More {
			break
		}
		t := s.listView(s.load(found.ticket), now)
		page.Tickets = append(page.Tickets, t)
		size += listedBytes + escapedBytes*(len(t.Key)+len(t.Summary)+len(t.Level)+len(t.NextLevel))
	}
	return page
}

func matches[T ~string](filter, value T) bool { return filter == "" || filter == value }

// topTickets keeps the size most urgent of the tickets that it scans.
type topTickets struct {
	size  int
	found []ranked
	// worst is set once size tickets are known: none that ranks after it is needed.
	worst *protocol.TicketRank
}

type ranked struct {
	rank   protocol.TicketRank
	ticket *ticket
}

// scan looks at the tickets of one list that rank after the cursor, for as long as they may be needed.
func (l *topTickets) scan(tree *btree.BTreeG[*ticket], after *protocol.TicketRank) {
	visit := func(t *ticket) bool {
		rank := t.rank()
		if l.worst != nil && rank.Compare(*l.worst) > 0 {
			return false
		}
		if after == nil || rank.Compare(*after) > 0 {
			if l.found = append(l.found, ranked{rank, t}); len(l.found) == 2*l.size {
				l.trim()
			}
		}
		return true
	}
	switch first, _ := tree.Min(); {
	case after == nil || first.rank().Urgency() > after.Urgency():
		tree.Ascend(visit)
	case first.rank().Urgency() == after.Urgency():
		tree.AscendGreaterOrEqual(&ticket{openedAt: record.Instant(after.OpenedAt), key: after.Key}, visit)
	}
}

func (l *topTickets) trim() {
	slices.SortFunc(l.found, func(a, b ranked) int { return a.rank.Compare(b.rank) })
	if len(l.found) >= l.size {
		l.found, l.worst = l.found[:l.size], new(l.found[l.size-1].rank)
	}
}
