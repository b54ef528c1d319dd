// Package queue decides whose turn it is among one route's due messages: the most urgent priority first,
// recipients by turns within a priority, in order where that is asked for, and nobody who is on hold.
// It does no I/O and reads no clock, and no call takes longer than O(log n) but where it says so.
//
// A recipient has a line for each priority in which it has messages, and each priority has a lane in
// which those lines take turns:
//
//	lane 1:  ann[m4]
//	lane 3:  bo[m1 m2 m5] → ann[m3] → cy[m6 m7]
package queue

import (
	"github.com/sluice/sluice/pkg/delayq"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/slab"
)

// Entry is the queue's part of a message. The caller keeps it, and names it by an ID of its own.
type Entry struct {
	// Serial rises in order of arrival. It and Recipient must not change while the entry is queued.
	Serial    uint64
	Recipient slab.ID
	line      slab.ID // 0 unless it is queued
	link      slab.Link
}

// Queued reports whether the entry is in a queue.
func (e *Entry) Queued() bool { return e.line != 0 }

type line struct {
	entries   slab.List // never empty
	link      slab.Link
	recipient slab.ID
	priority  uint8
	state     lineState
}

// lineState is where a line is.
type lineState uint8

const (
	deferred lineState = iota // until its recipient is woken
	inLane                    // of its priority
	parked
)

// Queue holds due messages. S is what the caller keeps for each recipient.
type Queue[S any] struct {
	// Ordered gives a recipient one request at a time, and always for its oldest message.
	Ordered bool
	// Forget, if set, is called as a recipient ceases to last.
	Forget func(*S)

	entry                func(slab.ID) *Entry
	entryLink, lineLink  slab.Links
	recipients           slab.Slab[Recipient[S]]
	names                slab.Strings
	byName               slab.Index
	nameBytes            int
	timers               delayq.Heap[slab.ID] // of recipients
	lines                slab.Slab[line]
	lanes                [wire.PriorityLow + 1]slab.List // by priority
	parked               slab.List
	recipientsWithQueued int
	laneTurns            laneTurns
}

// New returns an empty queue, which finds its entries through entry.
func New[S any](entry func(slab.ID) *Entry) *Queue[S] {
	q := &Queue[S]{entry: entry}
	q.entryLink = func(id slab.ID) *slab.Link { return &entry(id).link }
	q.lineLink = func(id slab.ID) *slab.Link { return &q.lines.At(id).link }
	return q
}

// Empty reports whether nothing is queued.
func (q *Queue[S]) Empty() bool { return q.lines.Len() == 0 }

// Waiting is the number of recipients that have something queued.
func (q *Queue[S]) Waiting() int { return q.recipientsWithQueued }

// End says where in its line an entry joins.
type End bool

// The ends. Under order, an entry for the Front goes behind those that arrived before it, which should be few.
const (
	Back  End = false
	Front End = true
)

// Push queues an entry, and wakes its recipient.
func (q *Queue[S]) Push(id slab.ID, priority int, end End) {
	e := q.entry(id)
	r := q.Recipient(e.Recipient)
	if r.lines[priority-1] == 0 {
		var l *line
		r.lines[priority-1], l = q.lines.New()
		l.recipient, l.priority = e.Recipient, uint8(priority)
	}
	e.line = r.lines[priority-1]
	entries := &q.lines.At(e.line).entries
	var before slab.ID
	if end == Front {
		before = entries.Front()
		for q.Ordered && before != 0 && q.entry(before).Serial < e.Serial {
			before = entries.Next(q.entryLink, before)
		}
	}
	entries.Insert(q.entryLink, id, before)
	r.queued++
	if r.queued == 1 {
		q.recipientsWithQueued++
	}
	q.Wake(e.Recipient)
}

// Remove takes a queued entry out, and wakes its recipient, as another entry may now be first.
func (q *Queue[S]) Remove(id slab.ID) {
	e := q.entry(id)
	l, r := q.lines.At(e.line), q.Recipient(e.Recipient)
	l.entries.Remove(q.entryLink, id)
	if l.entries.Len() == 0 {
		q.move(e.line, deferred)
		r.lines[l.priority-1] = 0
		q.lines.Free(e.line)
	}
	e.line = 0
	r.queued--
	if r.queued == 0 {
		q.recipientsWithQueued--
	}
	q.Wake(e.Recipient)
}

// move puts a line at the back of its lane or of the parked lines, or with deferred in neither.
func (q *Queue[S]) move(id slab.ID, to lineState) {
	l := q.lines.At(id)
	lists := [...]*slab.List{inLane: &q.lanes[l.priority], parked: &q.parked}
	if l.state != deferred {
		lists[l.state].Remove(q.lineLink, id)
	}
	l.state = to
	if to != deferred {
		lists[to].PushBack(q.lineLink, id)
	}
}

// Head returns the entry that a recipient would send next, and its priority: the most urgent, or under order the oldest.
// It returns 0 if nothing is queued.
func (q *Queue[S]) Head(recipient slab.ID) (id slab.ID, priority int) {
	return q.first(recipient, q.Ordered)
}

// Oldest returns the first to have arrived of the entries that lead a recipient's lines, or 0.
func (q *Queue[S]) Oldest(recipient slab.ID) slab.ID {
	id, _ := q.first(recipient, true)
	return id
}

func (q *Queue[S]) first(recipient slab.ID, oldest bool) (id slab.ID, priority int) {
	for i, l := range q.Recipient(recipient).lines {
		if l == 0 {
			continue
		}
		if front := q.lines.At(l).entries.Front(); id == 0 || oldest && q.entry(front).Serial < q.entry(id).Serial {
			id, priority = front, i+1
		}
	}
	return id, priority
}
