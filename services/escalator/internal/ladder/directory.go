package ladder

import (
	"hash/maphash"

	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/pkg/wire"
)

// directory finds a ticket by any of its names, or by its ack link.
//
// Its maps hold places in a slice, and no pointers. The garbage collector follows a map's pointers in random order,
// and over a million tickets those cache misses were most of its work.
type directory struct {
	tickets []*ticket
	free    []uint32 // places in tickets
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
	if place, found := d.byName[d.hash(policy, key)]; found {
		return d.tickets[place]
	}
	return nil
}

func (d *directory) lookUp(name protocol.TicketRequest) *ticket {
	if name.Link == 0 {
		return d.find(name.Policy, name.Key)
	}
	if place, found := d.byLink[name.Link]; found {
		return d.tickets[place]
	}
	return nil
}

// put makes the names and the link in a ticket's state lead to it. No other ticket may have one of those names.
func (d *directory) put(t *ticket, state *ticketState) {
	first := d.hash(state.firstPolicy, state.key)
	place, found := d.byName[first]
	if !found {
		place = d.freePlace()
		d.tickets[place], d.byName[first] = t, place
	}
	for _, policy := range state.aliases {
		d.byName[d.hash(policy, state.key)] = place
	}
	if state.link != 0 {
		d.byLink[state.link] = place
	}
}

func (d *directory) freePlace() (place uint32) {
	if last := len(d.free) - 1; last >= 0 {
		place, d.free = d.free[last], d.free[:last]
		return place
	}
	d.tickets = append(d.tickets, nil)
	return uint32(len(d.tickets) - 1)
}

// remove undoes put.
func (d *directory) remove(t *ticket, state *ticketState) {
	d.dropLink(t, state)
	place := d.byName[d.hash(state.firstPolicy, state.key)]
	for _, policy := range state.names() {
		delete(d.byName, d.hash(policy, state.key))
	}
	d.tickets[place], d.free = nil, append(d.free, place)
}

// dropLink takes a ticket's link from it.
func (d *directory) dropLink(t *ticket, state *ticketState) {
	if place, found := d.byLink[state.link]; found && d.tickets[place] == t {
		delete(d.byLink, state.link)
	}
	state.link = 0
}
