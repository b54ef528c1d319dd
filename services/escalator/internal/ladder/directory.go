package ladder

import (
	"hash/maphash"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// directory finds a ticket by any of its names, or by its ack link.
//
// Its maps hold indexes into a slice, and no pointers. The garbage collector follows a map's pointers in random order,
// and over a million tickets those cache misses were most of its work.
type directory struct {
	tickets []*ticket
	free    []uint32 // unused indexes of tickets
	byName  map[nameHash]uint32
	byLink  map[wire.TicketLink]uint32
	seeds   [2]maphash.Seed
}

// nameHash stands for a policy and a key. With 128 seeded bits, two names never share one.
type nameHash [2]uint64

func newDirectory() directory {
	return directory{byName: map[nameHash]uint32{}, byLink: map[wire.TicketLink]uint32{}, seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
}

func (d *directory) hash(policy, key string) nameHash {
	name := [2]string{policy, key}
	return nameHash{maphash.Comparable(d.seeds[0], name), maphash.Comparable(d.seeds[1], name)}
}

// find returns nil if no ticket has that name.
func (d *directory) find(policy, key string) *ticket {
	if index, found := d.byName[d.hash(policy, key)]; found {
		return d.tickets[index]
	}
	return nil
}

func (d *directory) lookUp(name protocol.TicketRequest) *ticket {
	if name.Link == 0 {
		return d.find(name.Policy, name.Key)
	}
	if index, found := d.byLink[name.Link]; found {
		return d.tickets[index]
	}
	return nil
}

// add makes a new ticket's first name lead to it. No other ticket may have that name.
func (d *directory) add(t *ticket, state *ticketState) {
	index := d.allocate()
	d.tickets[index], d.byName[d.hash(state.firstPolicy, state.key)] = t, index
}

// update makes a ticket's aliases and its link lead to it too.
func (d *directory) update(state *ticketState) {
	if len(state.aliases) == 0 && state.link == 0 {
		return
	}
	index := d.byName[d.hash(state.firstPolicy, state.key)]
	for _, policy := range state.aliases {
		d.byName[d.hash(policy, state.key)] = index
	}
	if state.link != 0 {
		d.byLink[state.link] = index
	}
}

func (d *directory) allocate() (index uint32) {
	if last := len(d.free) - 1; last >= 0 {
		index, d.free = d.free[last], d.free[:last]
		return index
	}
	d.tickets = append(d.tickets, nil)
	return uint32(len(d.tickets) - 1)
}

// remove undoes add and update.
func (d *directory) remove(t *ticket, state *ticketState) {
	d.dropLink(t, state)
	index := d.byName[d.hash(state.firstPolicy, state.key)]
	for _, policy := range state.names() {
		delete(d.byName, d.hash(policy, state.key))
	}
	d.tickets[index], d.free = nil, append(d.free, index)
}

// dropLink takes a ticket's link from it.
func (d *directory) dropLink(t *ticket, state *ticketState) {
	if index, found := d.byLink[state.link]; found && d.tickets[index] == t {
		delete(d.byLink, state.link)
	}
	state.link = 0
}
