package route

import (
	"cmp"
	"slices"

	"github.com/google/btree"

	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// index holds a route's waiting and dead messages, but not their payloads, and finds them by key, by tag and in
// order of arrival. The zero value is empty.
type index struct {
	messages slab.Slab[message]
	details  details
	keys     slab.Index
	counts   [phaseCount]int64
	serial   uint64 // the highest given out

	arrivals slab.List
	tags     map[string]*slab.List
	tagBytes int  // of the names in tags
	unsorted bool // during recovery, as the cleaner disturbs the order
	walks    []*walk
	dead     *btree.BTreeG[numbered]
	// firstDeath is no later than the death of any dead letter that keep_dead has not come to.
	firstDeath delayq.Instant

	bundles slab.Slab[bundle]
	numbers map[uint64]slab.ID // of bundles
}

type numbered struct {
	serial uint64
	id     slab.ID
}

func hash(key event.Key) uint32 { return slab.HashOfDigest(key[:]) }

func (x *index) at(id slab.ID) *message            { return x.messages.At(id) }
func (x *index) arrivalLink(id slab.ID) *slab.Link { return &x.at(id).arrival }
func (x *index) tagLink(id slab.ID) *slab.Link     { return &x.extra(id).tagged }

func (x *index) waiting() int64 { return int64(x.messages.Len()) - x.counts[dead] }

// find returns the message with that key, or 0.
func (x *index) find(key event.Key) slab.ID {
	id, _ := x.keys.Find(hash(key), func(id uint32) bool { return x.at(slab.ID(id)).key == key })
	return slab.ID(id)
}

func (x *index) extra(id slab.ID) *extra       { return x.details.extraOf(x.at(id)) }
func (x *index) progress(id slab.ID) *progress { return x.details.progressOf(x.at(id)) }

// editProgress is progress for a caller that changes it.
func (x *index) editProgress(id slab.ID) *progress { return x.details.editProgress(x.at(id)) }

func (x *index) text(t slab.Text) string { return x.details.texts.Get(t) }
func (x *index) tag(id slab.ID) string   { return x.text(x.extra(id).tag) }

// failure returns a copy of a message's last failure, or nil.
func (x *index) failure(id slab.ID) *event.Failure { return x.details.failure(x.progress(id)) }

// arrived is when a message could first have left.
func (x *index) arrived(id slab.ID) delayq.Instant { return max(x.at(id).accepted, x.extra(id).SendAt) }

func (x *index) cost(members ...slab.ID) (cost int64) {
	for _, id := range members {
		cost += max(x.extra(id).Cost, 1)
	}
	return cost
}

// priorityOf is that of the most urgent member.
func (x *index) priorityOf(members []slab.ID) int {
	priority := uint8(wire.PriorityLow)
	for _, id := range members {
		priority = min(priority, x.at(id).priority)
	}
	return int(priority)
}

func (x *index) needOf(members []slab.ID) pacer.Need {
	return pacer.Need{Cost: x.cost(members...), Urgent: x.priorityOf(members) == wire.PriorityUrgent}
}

func (x *index) keysOf(members []slab.ID) []event.Key {
	keys := make([]event.Key, len(members))
	for i, id := range members {
		keys[i] = x.at(id).key
	}
	return keys
}

// add takes a message that is not there.
func (x *index) add(recipient slab.ID, state *event.Message) slab.ID {
	id, m := x.messages.New()
	m.Recipient, m.Serial, m.key = recipient, state.Serial, state.Key
	x.keys.Add(hash(m.key), uint32(id))
	x.counts[unplaced]++
	x.set(id, state)
	x.link(id)
	return id
}

// update gives a message a new state. If its serial changes it must not be queued.
func (x *index) update(id slab.ID, state *event.Message) {
	if m := x.at(id); m.Serial != state.Serial {
		x.setPhase(id, unplaced)
		x.unlink(id)
		m.Serial = state.Serial
		x.link(id)
	}
	x.set(id, state)
}

func (x *index) set(id slab.ID, state *event.Message) {
	m := x.at(id)
	m.accepted, m.priority = state.Accepted, state.Priority
	m.bodySide, m.bodySeq = journal.Side(state.Side), state.Body.Seq
	m.bodyOffset, m.bodySize = int32(state.Body.Offset), int32(state.Body.Size)
	x.details.setOptions(m, &state.Options)
	x.details.setProgress(m, &state.Progress)
	x.bind(id, state.Bundle)
	if state.DiedAt != 0 {
		if x.counts[dead] == 0 || state.DiedAt < x.firstDeath {
			x.firstDeath = state.DiedAt
		}
		x.setPhase(id, dead)
	} else if m.phase == dead {
		x.setPhase(id, unplaced)
	}
}

// state is the inverse of update.
func (x *index) state(id slab.ID) event.Message {
	m := x.at(id)
	state := event.Message{
		Key: m.key, Serial: m.Serial, Accepted: m.accepted, Body: m.body().Location, Side: uint8(m.bodySide), Priority: m.priority,
		Options: x.details.options(m), Progress: x.details.stored(m),
	}
	state.Bundle = x.bundle(id).numberOrZero()
	return state
}

// remove takes out a message that is not queued.
func (x *index) remove(id slab.ID) {
	m := x.at(id)
	x.setPhase(id, unplaced)
	x.counts[unplaced]--
	x.bind(id, 0)
	x.unlink(id)
	x.details.free(m)
	x.keys.Remove(hash(m.key), uint32(id))
	x.messages.Free(id)
}

func (x *index) setPhase(id slab.ID, to phase) {
	m := x.at(id)
	switch {
	case m.phase == dead && to != dead:
		x.dead.Delete(numbered{m.Serial, id})
	case m.phase != dead && to == dead:
		if x.dead == nil {
			x.dead = btree.NewG(32, func(a, b numbered) bool { return a.serial < b.serial })
		}
		x.dead.ReplaceOrInsert(numbered{m.Serial, id})
	}
	x.counts[m.phase]--
	x.counts[to]++
	m.phase = to
}

// deadAfter hands over the dead letters whose serials follow after, in order, until yield returns false.
func (x *index) deadAfter(after uint64, yield func(slab.ID) bool) {
	if x.dead != nil {
		x.dead.AscendGreaterOrEqual(numbered{serial: after + 1}, func(n numbered) bool { return yield(n.id) })
	}
}

// link puts a message at the end of the order of arrival, and of its tag's.
func (x *index) link(id slab.ID) {
	serial := x.at(id).Serial
	x.serial, x.unsorted = max(x.serial, serial), x.unsorted || serial < x.serial
	x.arrivals.PushBack(x.arrivalLink, id)
	if tag := x.tag(id); tag != "" {
		if x.tags == nil {
			x.tags = map[string]*slab.List{}
		}
		if x.tags[tag] == nil {
			x.tags[tag] = new(slab.List)
			x.tagBytes += len(tag)
		}
		x.tags[tag].PushBack(x.tagLink, id)
	}
}

func (x *index) unlink(id slab.ID) {
	for _, w := range x.walks {
		if w.next == id {
			x.step(w)
		}
	}
	x.arrivals.Remove(x.arrivalLink, id)
	if tag := x.tag(id); tag != "" {
		x.tags[tag].Remove(x.tagLink, id)
		if x.tags[tag].Len() == 0 {
			delete(x.tags, tag)
			x.tagBytes -= len(tag)
		}
	}
}

// sort ends recovery, and puts the messages, and the members of each bundle, in order of arrival.
func (x *index) sort() {
	for _, id := range x.numbers {
		x.sortBySerial(x.bundles.At(id).members)
	}
	if !x.unsorted {
		return
	}
	// The serial is sorted beside the id, as looking up a million at each comparison is slow.
	all := make([]numbered, 0, x.messages.Len())
	for id := x.arrivals.Front(); id != 0; id = x.arrivals.Next(x.arrivalLink, id) {
		all = append(all, numbered{x.at(id).Serial, id})
	}
	slices.SortFunc(all, func(a, b numbered) int { return cmp.Compare(a.serial, b.serial) })
	x.arrivals, x.tags, x.tagBytes = slab.List{}, nil, 0
	for _, n := range all {
		x.link(n.id)
	}
	x.unsorted = false
}

func (x *index) sortBySerial(ids []slab.ID) {
	slices.SortFunc(ids, func(a, b slab.ID) int { return cmp.Compare(x.at(a).Serial, x.at(b).Serial) })
}

// walk is a position in the order of arrival that stays valid while messages come and go.
type walk struct {
	tag  string  // "" for all messages
	next slab.ID // 0 at the end
}

// startWalk begins at the oldest message with a tag, or of all. endWalk must follow.
func (x *index) startWalk(tag string) *walk {
	w := &walk{tag: tag}
	if tag == "" {
		w.next = x.arrivals.Front()
	} else if tagged := x.tags[tag]; tagged != nil {
		w.next = tagged.Front()
	}
	x.walks = append(x.walks, w)
	return w
}

// step returns the message that a walk has come to, and moves it on.
func (x *index) step(w *walk) slab.ID {
	id := w.next
	if w.tag == "" {
		w.next = x.arrivals.Next(x.arrivalLink, id)
	} else {
		w.next = x.tags[w.tag].Next(x.tagLink, id)
	}
	return id
}

func (x *index) endWalk(w *walk) {
	x.walks = slices.DeleteFunc(x.walks, func(other *walk) bool { return other == w })
}

// bundle returns the bundle that a message is bound into, or nil.
func (x *index) bundle(id slab.ID) *bundle {
	if b := x.at(id).bundle; b != 0 {
		return x.bundles.At(b)
	}
	return nil
}

// travelsWith returns the messages of which a request with this one consists: its bundle's, or itself.
func (x *index) travelsWith(id slab.ID) []slab.ID {
	if b := x.bundle(id); b != nil {
		return b.members
	}
	return []slab.ID{id}
}

// bind moves a message into the bundle with that number, or with 0 out of any.
func (x *index) bind(id slab.ID, number uint64) {
	m := x.at(id)
	if old := x.bundle(id); old != nil {
		switch {
		case old.number == number:
			return
		case len(old.members) == 1:
			delete(x.numbers, old.number)
			x.bundles.Free(m.bundle)
		case old.members[0] == id: // the usual case, as members leave in order
			old.members = old.members[1:]
		default:
			old.members = slices.DeleteFunc(slices.Clone(old.members), func(other slab.ID) bool { return other == id })
		}
	}
	m.bundle = 0
	if number == 0 {
		return
	}
	m.bundle = x.numbers[number]
	if m.bundle == 0 {
		if x.numbers == nil {
			x.numbers = map[uint64]slab.ID{}
		}
		m.bundle, _ = x.bundles.New()
		x.numbers[number] = m.bundle
	}
	b := x.bundle(id)
	b.number, b.members = number, append(b.members, id)
}
