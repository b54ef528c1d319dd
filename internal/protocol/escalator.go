package protocol

import (
	"cmp"
	"strings"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// What the escalator answers. A ticket's shard is [Shard] of its key; the other queries go to every shard.
var (
	// QueryTicket shows one ticket with its data and history; nil if it is unknown or forgotten.
	QueryTicket = Query[TicketRequest, *wire.Ticket]{Service: wire.Escalator, Op: "ticket", Consistent: true}
	// QueryTickets lists the shard's tickets in the order of [TicketRank].
	QueryTickets = Query[TicketsRequest, TicketsPage]{Service: wire.Escalator, Op: "tickets", Consistent: true}
	// QueryTicketCounts counts the shard's tickets by policy. Policies with none are left out.
	QueryTicketCounts = Query[None, map[string]wire.TicketCounts]{Service: wire.Escalator, Op: "counts", Consistent: true}
	// QuerySLA tallies the shard's part of an [wire.SLAReport].
	QuerySLA = Query[wire.SLARequest, SLATally]{Service: wire.Escalator, Op: "sla", Consistent: true}
	// QueryEscalatorStatus says how far the shard's due events lag, and what it has had to leave out.
	QueryEscalatorStatus = Query[None, EscalatorStatus]{Service: wire.Escalator, Op: "status"}
	// QueryEscalatorSettled answers once all that was accepted is applied, all that is due at the
	// clock's now has fired, and its due events and notices are stored.
	QueryEscalatorSettled = Query[None, EscalatorSettled]{Service: wire.Escalator, Op: "settled", Consistent: true}
)

// MaxTicketsPage is the most tickets that one page holds.
const MaxTicketsPage = 1000

// NewTicketLink returns the link for the opening of that key which has that digest.
func NewTicketLink(key string, opening uint32) wire.TicketLink {
	return wire.TicketLink(shardHash(key))<<32 | wire.TicketLink(opening|1) // never 0, which is no link
}

// TicketRequest names a ticket: by Link if that is set, and otherwise by Policy and Key.
type TicketRequest struct {
	Policy string          `json:"policy"`
	Key    string          `json:"key"`
	Link   wire.TicketLink `json:"link,omitempty"`
}

// TicketOf names the ticket that a command is for.
func TicketOf(c *wire.Command) TicketRequest {
	return TicketRequest{Policy: c.Policy, Key: c.Key, Link: c.Link}
}

// Shard says which of n shards holds the ticket.
func (r TicketRequest) Shard(n int) int {
	if r.Link != 0 {
		return shardOfHash(uint32(r.Link>>32), n)
	}
	return Shard(r.Key, n)
}

// TicketsRequest asks for the tickets that rank after After, or from the start if that is nil.
// An empty Policy, State or Level matches all. A Limit of 0 means [MaxTicketsPage].
type TicketsRequest struct {
	Policy string           `json:"policy,omitempty"`
	State  wire.TicketState `json:"state,omitempty"`
	Level  string           `json:"level,omitempty"`
	// Policies, if there are any, keep the tickets of the policies that they match.
	Policies wire.Patterns `json:"policies,omitempty"`
	After    *TicketRank   `json:"after,omitempty"`
	Limit    int           `json:"limit,omitempty"`
}

// TicketsPage may be shorter than was asked for, to fit a reply; More says whether tickets follow.
// A merge of several shards' pages must therefore stop once it has used up a page that has More.
type TicketsPage struct {
	Tickets []wire.Ticket `json:"tickets"`
	More    bool          `json:"more,omitempty"`
}

// TicketRank is a ticket's place in a list. No two tickets share one, and the order is the same
// on every shard, so the rank of the last ticket shown is the cursor for all of them.
type TicketRank struct {
	Resolved bool      `json:"resolved,omitempty"`
	Priority int       `json:"priority,omitempty"`
	OpenedAt time.Time `json:"opened_at"`
	Key      string    `json:"key"`
	Policy   string    `json:"policy"`
}

// RankOf returns the ticket's place in a list.
func RankOf(t *wire.Ticket) TicketRank {
	return TicketRank{Resolved: t.State == wire.TicketResolved, Priority: t.Priority, OpenedAt: t.OpenedAt, Key: t.Key, Policy: t.Policy}
}

// Compare orders the most urgent first: unresolved before resolved, then by priority with none
// last, then the oldest first.
func (r TicketRank) Compare(other TicketRank) int {
	return cmp.Or(cmp.Compare(r.Urgency(), other.Urgency()), r.OpenedAt.Compare(other.OpenedAt),
		strings.Compare(r.Key, other.Key), strings.Compare(r.Policy, other.Policy))
}

// Urgency is the part of the order that comes before age. Lower is more urgent.
func (r TicketRank) Urgency() int {
	const none = wire.PriorityLow + 1
	if r.Resolved {
		return none + cmp.Or(r.Priority, none)
	}
	return cmp.Or(r.Priority, none)
}

// EscalatorStatus is one shard's part of [wire.Status], and its use of the store and of memory.
type EscalatorStatus struct {
	Due      wire.DueStatus `json:"due"`
	Problems []string       `json:"problems,omitempty"`
	// DueBytes is what the due events that wait hold of the store, and TicketBytes all else that the shard needs.
	DueBytes    int64 `json:"due_bytes"`
	TicketBytes int64 `json:"ticket_bytes"`
	// Policies has the part of TicketBytes that the tickets of each of the largest policies hold.
	Policies map[string]int64 `json:"policies"`
	Memory   MemoryUsage      `json:"memory"`
}

// EscalatorSettled says when the shard next has something to do; NextAt is zero for never.
type EscalatorSettled struct {
	NextAt time.Time `json:"next_at,omitzero"`
}

// SLATally is what one shard has for each group. It has none if there are over [wire.MaxSLAGroups].
type SLATally struct {
	Groups   map[string]SLAGroup `json:"groups"`
	Overflow bool                `json:"overflow,omitempty"`
}

// SLAGroup is one shard's part of an [wire.SLARow].
type SLAGroup struct {
	Breached int `json:"breached"`
	// Times has each distinct time used, in rising order, as two uvarints: how many milliseconds it lies above
	// the one before, and how many tickets took it.
	Times []byte `json:"times"`
}
