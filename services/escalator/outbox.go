package escalator

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/escalator/internal/ladder"
)

const (
	// maxUnsent is the bytes of unsent letters at which firing waits. Commands never do.
	maxUnsent = 16 << 20
	// maxBatch is how many items leave together.
	maxBatch = 512
)

// dueLane is the lane of due events. Lane 1+n leads to shard n of the main log.
const dueLane = 0

// outbox holds what has been decided and is not yet known to be stored where it belongs. It does no I/O.
//
// Each place is a lane that goes at its own pace, so notices wait neither for due events nor for
// another shard. A lane numbers its items from 1 for as long as the deployment lives.
type outbox struct {
	lanes []lane
	// letters holds every letter whose record is needed, by its first slot.
	letters map[slot]*letter
	// finished holds those sent in full, until that has been recorded.
	finished []*letter
	unsent   int // bytes
	// dueFloor is a sequence of the due stream that no unsent event lies at or before.
	dueFloor uint64
	// inDoubt says that an earlier owner may have stored some of the due lane's queue.
	inDoubt bool
	// progressed says that the journal's state is out of date.
	progressed bool
}

type lane struct {
	sent  uint64 // the number of the last item stored
	last  uint64 // the last number given out
	queue []item // sent+1 to last
	busy  bool   // a batch is under way
}

// slot is an item's place in its lane.
type slot struct {
	lane   int
	number uint64
}

// letter is an Outgoing with a slot for each of its records, and last for its due event, if it has one.
type letter struct {
	*ladder.Outgoing
	slots  []slot
	stored ladder.Place
	// commit must be on disk before anything is sent. The cleaner may move stored, but not this.
	commit uint64
	left   int // slots not sent
}

// item is what a letter has in one of its slots.
type item struct {
	*letter
	index int
}

func (i item) number() uint64 { return i.slots[i.index].number }

// batch is the start of one lane's queue. It belongs to whoever sends it, who must not change the letters.
type batch struct {
	lane  int
	items []item
	// For the due lane: floor and inDoubt are the outbox's, and the sender moves floor on.
	floor   uint64
	inDoubt bool
}

func newOutbox(shards int) *outbox {
	return &outbox{lanes: make([]lane, 1+shards), letters: map[slot]*letter{}}
}

// number makes a letter, which the caller writes and then adds.
func (o *outbox) number(out *ladder.Outgoing) *letter {
	l := &letter{Outgoing: out}
	take := func(lane int) {
		o.lanes[lane].last++
		l.slots = append(l.slots, slot{lane, o.lanes[lane].last})
	}
	for _, route := range out.Routes() {
		take(1 + wire.Shard(route, len(o.lanes)-1))
	}
	if out.IsDue() {
		take(dueLane)
	}
	return l
}

// add queues whatever of a written letter has not been sent.
func (o *outbox) add(l *letter) {
	o.letters[l.slots[0]], l.commit = l, l.stored.Seq
	for i, s := range l.slots {
		if lane := &o.lanes[s.lane]; s.number > lane.sent {
			lane.queue = append(lane.queue, item{l, i})
			l.left++
		}
	}
	o.unsent += l.stored.Size
	o.finishIfSent(l)
}

func (o *outbox) finishIfSent(l *letter) {
	if l.left == 0 {
		o.unsent -= l.stored.Size
		o.finished = append(o.finished, l)
	}
}

// dispatch starts a batch on each idle lane that has items whose commit is on disk.
func (o *outbox) dispatch(committed uint64, send func(*batch)) {
	for i := range o.lanes {
		lane := &o.lanes[i]
		if lane.busy {
			continue
		}
		// What is in doubt goes as one batch: any of it may lie below the floor that the batch ends with.
		inDoubt := i == dueLane && o.inDoubt
		n := 0
		for n < len(lane.queue) && lane.queue[n].commit <= committed && (n < maxBatch || inDoubt) {
			n++
		}
		if n > 0 {
			lane.busy = true
			send(&batch{lane: i, items: slices.Clone(lane.queue[:n]), floor: o.dueFloor, inDoubt: inDoubt})
		}
	}
}

// sent reports that all of a batch is stored.
func (o *outbox) sent(b *batch) {
	lane, n := &o.lanes[b.lane], len(b.items)
	for _, item := range lane.queue[:n] {
		item.left--
		o.finishIfSent(item.letter)
	}
	clear(lane.queue[:n])
	lane.queue, lane.sent, lane.busy = lane.queue[n:], lane.sent+uint64(n), false
	if b.lane == dueLane {
		o.dueFloor, o.inDoubt = b.floor, false
	}
	o.progressed = true
}

func (o *outbox) takeFinished() []*letter {
	finished := o.finished
	o.finished = nil
	for _, l := range finished {
		delete(o.letters, l.slots[0])
	}
	return finished
}

func (o *outbox) full() bool { return o.unsent >= maxUnsent }

func (o *outbox) empty() bool { return o.unsent == 0 }

func (o *outbox) busy() bool {
	return slices.ContainsFunc(o.lanes, func(l lane) bool { return l.busy })
}

// progress returns the journal's state, which is valid until e is next used:
//
//	due floor | the last number sent, for each lane
func (o *outbox) progress(e *record.Encoder) []byte {
	e.Reset(e.Encoded())
	e.Uint(o.dueFloor)
	for _, lane := range o.lanes {
		e.Uint(lane.sent)
	}
	o.progressed = false
	return e.Encoded()
}

// encode appends the fields of a letter's record:
//
//	count | (lane | number)... | outgoing
func (l *letter) encode(e *record.Encoder) {
	e.Count(len(l.slots))
	for _, s := range l.slots {
		e.Uint(uint64(s.lane))
		e.Uint(s.number)
	}
	l.Encode(e)
}

func (o *outbox) decodeSlots(d *record.Decoder) []slot {
	slots := make([]slot, max(d.Count(), 1))
	for i := range slots {
		lane, number := d.Uint(), d.Uint()
		if lane >= uint64(len(o.lanes)) {
			d.Fail(fmt.Errorf("lane %d of %d", lane, len(o.lanes)))
		}
		slots[i] = slot{int(lane), number}
	}
	return slots
}

// lookup returns the letter of which this is a record, or nil if it is no longer needed.
func (o *outbox) lookup(d *record.Decoder) *letter { return o.letters[o.decodeSlots(d)[0]] }

// restore reads a letter's record during recovery. The cleaner may have written it more than once.
func (o *outbox) restore(d *record.Decoder) (*letter, error) {
	slots := o.decodeSlots(d)
	l := o.letters[slots[0]]
	if l == nil {
		l = &letter{slots: slots, Outgoing: ladder.DecodeOutgoing(d)}
		o.letters[slots[0]] = l
	}
	return l, d.Err()
}

// resume ends recovery: it queues the restored letters, less what the journal's state says was sent.
func (o *outbox) resume(state []byte) error {
	if len(state) > 0 {
		d := record.NewDecoder(state)
		o.dueFloor = d.Uint()
		for i := range o.lanes {
			o.lanes[i].sent = d.Uint()
		}
		if d.Err() != nil {
			return fmt.Errorf("the outbox's progress: %w", d.Err())
		}
	}
	for _, l := range o.letters {
		o.add(l)
	}
	for i := range o.lanes {
		lane := &o.lanes[i]
		slices.SortFunc(lane.queue, func(a, b item) int { return cmp.Compare(a.number(), b.number()) })
		lane.last = lane.sent + uint64(len(lane.queue))
		if n := len(lane.queue); n > 0 && lane.queue[n-1].number() != lane.last {
			return fmt.Errorf("%w: the outbox lacks some of items %d to %d of lane %d", record.ErrCorrupt, lane.sent+1, lane.queue[n-1].number(), i)
		}
	}
	o.inDoubt = len(o.lanes[dueLane].queue) > 0
	return nil
}
