// Package outbox lets a stage send records to any shard's main log exactly once.
//
// The order of durable effects is:
//
//  1. one commit holds an entry, together with the change that caused it;
//  2. the entry's records are published, in batches, by a [Sender];
//  3. a later commit says how far the publishing has got, and the entry becomes garbage.
//
// After a crash before 1 nothing was sent. After a crash before 3 the records are published again under the
// same numbers, and the reader of the main log drops those that it has passed.
//
// Each destination is a lane that goes at its own pace, so one shard never waits for another. An owner may add
// side lanes, for destinations that it publishes to itself. An [Outbox] does no I/O, and belongs to its stage's
// goroutine.
package outbox

import (
	"bytes"
	"slices"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

// The most items in one batch.
const (
	MaxMainBatch = 2048
	MaxSideBatch = 512
)

// Config says where an outbox is stored and where it sends. Kind and Shards are part of the stored format.
// SideLanes may grow, once it is 1 or more.
type Config struct {
	Journal *journal.Journal
	// Kind is that of the entries' records, one of the stage's private kinds.
	Kind   record.Kind
	Shards int
	// ShardOf returns the shard of a route. It is asked once, as an entry is added.
	ShardOf   func(route string) int
	SideLanes int
	// AfterMain lists the side lanes on which an item waits until the rest of its entry has been sent.
	AfterMain []int
	// Send starts a batch on its way, and must not block. Once all of it is stored, the owner calls [Outbox.Sent].
	Send func(*Batch)
}

// Entry is something to send. It makes one item for each route, and then one for each side lane.
type Entry struct {
	Routes    []string
	SideLanes []int
	// Body is opaque to the outbox, and stored once however many items there are. It may simply be the
	// record to publish; see [Sender.Encode].
	Body []byte
}

// Size bounds the entry's record, for [journal.Journal.Write].
func (e Entry) Size() int {
	return record.RecordOverhead + (1+len(e.Routes)+len(e.SideLanes))*maxItemRefSize + len(e.Body)
}

// Batch is the start of one lane's queue. It never changes, so any goroutine may read it.
type Batch struct {
	// Side says that Target is the index of a side lane. Otherwise it is a shard of the main log.
	Side   bool
	Target int
	// First is the number of the first item, and the rest follow on.
	First uint64
	Items []Item
}

// Item is what an entry has for one destination.
type Item struct {
	Body []byte
	// Index is the item's place among those of its entry.
	Index int
}

// Outbox holds the entries that are not yet known to be stored at their destinations.
// It has no limit of its own: the owner watches [Outbox.MainBytes] and [Outbox.SideBytes].
type Outbox struct {
	config Config
	lanes  []lane // the first side lane, one for each shard, and then the other side lanes
	// unqueued holds, by its first item, each entry whose record is needed and that is on no lane: those sent in
	// full, until that has been recorded, and during recovery all.
	unqueued   map[itemRef]*entry
	progressed bool

	refs    []itemRef // scratch
	decoder record.Decoder
}

// entry is an [Entry] that has been written.
type entry struct {
	record record.Record
	body   []byte // the end of record
	first  itemRef
	// addedIn must be on disk before anything is sent. The cleaner may move storedIn, but not this.
	addedIn, storedIn uint64
	unsent            int // items
}

// New returns an empty outbox. Feed it the journal with [Outbox.Restore], and then call [Outbox.Resume].
func New(c Config) *Outbox {
	o := &Outbox{config: c, lanes: make([]lane, c.SideLanes+c.Shards), unqueued: map[itemRef]*entry{}}
	for shard := range c.Shards {
		o.lanes[o.laneOf(false, shard)].target = shard
	}
	for side := range c.SideLanes {
		o.lanes[o.laneOf(true, side)] = lane{side: true, target: side, afterMain: slices.Contains(c.AfterMain, side)}
	}
	return o
}

func (o *Outbox) laneOf(side bool, target int) int {
	switch {
	case !side:
		return min(o.config.SideLanes, 1) + target
	case target == 0:
		return 0
	}
	return o.config.Shards + target
}

// Add writes an entry as part of the current step. w is what [journal.Journal.Write] returned for that step.
// Add keeps nothing of e, and ignores one that has no items.
func (o *Outbox) Add(w *record.Encoder, e Entry) {
	o.refs = o.refs[:0]
	take := func(lane int) { o.refs = append(o.refs, itemRef{lane, o.lanes[lane].nextNumber()}) }
	for _, route := range e.Routes {
		take(o.laneOf(false, o.config.ShardOf(route)))
	}
	for _, lane := range e.SideLanes {
		take(o.laneOf(true, lane))
	}
	if len(o.refs) == 0 {
		return
	}
	start := w.Begin(o.config.Kind)
	record.List(record.Writing(w), &o.refs, (*itemRef).fields)
	w.Raw(e.Body)
	w.End(start)

	added := newEntry(w.Encoded()[start:], len(e.Body), o.refs[0])
	o.move(added, o.config.Journal.Seq())
	o.enqueue(added, o.refs)
}

func newEntry(r record.Record, bodySize int, first itemRef) *entry {
	r = bytes.Clone(r)
	return &entry{record: r, body: r[len(r)-bodySize:], first: first}
}

// enqueue queues whatever of an entry has not been sent.
func (o *Outbox) enqueue(e *entry, refs []itemRef) {
	e.addedIn = e.storedIn
	for i, s := range refs {
		if lane := &o.lanes[s.lane]; s.number > lane.sent {
			lane.push(queued{e, s.number, i})
			e.unsent++
		}
	}
	if e.unsent == 0 {
		o.unqueued[e.first] = e
	}
}

// move marks an entry's record as garbage, and its copy in commit seq as live. With 0 there is no copy.
func (o *Outbox) move(e *entry, seq uint64) {
	space := &o.config.Journal.Own
	space.Release(e.storedIn, len(e.record))
	space.Hold(seq, len(e.record))
	e.storedIn = seq
}

// Dispatch starts a batch on each idle lane that has items whose commit is on disk. Call it in each Step.
// The side lanes in held start none this time.
func (o *Outbox) Dispatch(held ...int) {
	for i := range o.lanes {
		if l := &o.lanes[i]; l.side && slices.Contains(held, l.target) {
			continue
		}
		if b := o.lanes[i].take(o.config.Journal.Committed()); b != nil {
			o.config.Send(b)
		}
	}
}

// Sent reports that all of a batch is stored.
func (o *Outbox) Sent(b *Batch) {
	lane := &o.lanes[o.laneOf(b.Side, b.Target)]
	for lane.sent < b.First+uint64(len(b.Items))-1 {
		o.finishFirst(lane)
	}
	lane.busy = false
}

// DropOldest gives up a side lane's oldest items until the rest take at most keep bytes, and returns how many
// of them had not been handed to Send.
func (o *Outbox) DropOldest(side, keep int) (dropped int) {
	for lane := &o.lanes[o.laneOf(true, side)]; lane.bytes > keep; {
		o.finishFirst(lane)
		if lane.sent > lane.taken {
			dropped++
		}
	}
	return dropped
}

func (o *Outbox) finishFirst(l *lane) {
	e := l.pop()
	e.unsent--
	if e.unsent == 0 {
		o.unqueued[e.first] = e
	}
	o.progressed = true
}

// Progressed reports whether [Outbox.SaveProgress] has anything new to say.
func (o *Outbox) Progressed() bool { return o.progressed }

// SaveProgress appends the number of the last item sent on each lane, and releases the entries that are sent in
// full. The caller must make it part of the open commit before the next [journal.Journal.Write], as by
// [journal.Journal.SetState], and give it to [Outbox.Resume] after recovery.
func (o *Outbox) SaveProgress(w *record.Encoder) {
	for i := range o.lanes {
		w.Uint(o.lanes[i].sent)
	}
	o.releaseFinished()
	o.progressed = false
}

func (o *Outbox) releaseFinished() {
	for _, e := range o.unqueued {
		o.move(e, 0)
	}
	if len(o.unqueued) > 0 {
		o.unqueued = map[itemRef]*entry{} // gives back the memory of a long run
	}
}

// MainBytes is the size of what waits for the main logs. An entry counts once for each of its items.
func (o *Outbox) MainBytes() (n int) {
	for shard := range o.config.Shards {
		n += o.lanes[o.laneOf(false, shard)].bytes
	}
	return n
}

// SideBytes is the size of what waits on a side lane.
func (o *Outbox) SideBytes(side int) int { return o.lanes[o.laneOf(true, side)].bytes }

// SideBacklog returns the number of items that wait on a side lane, and the body of the oldest.
func (o *Outbox) SideBacklog(side int) (items int, oldest []byte) {
	if queue := o.lanes[o.laneOf(true, side)].queue; len(queue) > 0 {
		return len(queue), queue[0].entry.body
	}
	return 0, nil
}

// Empty reports whether all has been sent.
func (o *Outbox) Empty() bool {
	return !slices.ContainsFunc(o.lanes, func(l lane) bool { return len(l.queue) > 0 })
}

// Busy reports whether a batch is under way.
func (o *Outbox) Busy() bool {
	for i := range o.lanes {
		if o.lanes[i].busy {
			return true
		}
	}
	return false
}
