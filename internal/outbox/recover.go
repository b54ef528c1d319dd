package outbox

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/record"
)

// Restore reads a record of the outbox's kind from commit seq, during recovery. It returns the entry's body,
// which the owner may check.
func (o *Outbox) Restore(seq uint64, r record.Record) (body []byte, err error) {
	bodySize, err := o.readRefs(r)
	if err != nil {
		return nil, err
	}
	e := o.unqueued[o.refs[0]]
	if e == nil { // otherwise the cleaner has written it again
		e = newEntry(r, bodySize, o.refs[0])
		o.unqueued[e.first] = e
	}
	o.move(e, seq)
	return e.body, nil
}

// readRefs leaves a record's item references in o.refs: at least one.
func (o *Outbox) readRefs(r record.Record) (bodySize int, err error) {
	d := o.decoder.Reset(r.Body())
	c := record.Reading(d)
	record.List(c, &o.refs, (*itemRef).fields)
	c.Check(len(o.refs) > 0, "an outbox entry has no items")
	for _, s := range o.refs {
		c.Check(s.lane >= 0 && s.lane < len(o.lanes), "an outbox entry names a lane that does not exist")
	}
	return len(d.Rest()), d.Err()
}

// Resume ends recovery. It queues the restored entries, less what was sent by the last [Outbox.SaveProgress],
// which it reads from progress. A lane for which no bytes are left there has sent nothing.
func (o *Outbox) Resume(progress *record.Decoder) error {
	for i := 0; i < len(o.lanes) && len(progress.Rest()) > 0; i++ {
		o.lanes[i].sent = progress.Uint()
	}
	if err := progress.Err(); err != nil {
		return fmt.Errorf("the outbox's progress: %w", err)
	}
	restored := o.unqueued
	o.unqueued = map[itemRef]*entry{}
	for _, e := range restored {
		if _, err := o.readRefs(e.record); err != nil {
			return err
		}
		o.enqueue(e, o.refs)
	}
	for i := range o.lanes {
		l := &o.lanes[i]
		slices.SortFunc(l.queue, func(a, b queued) int { return cmp.Compare(a.number, b.number) })
		l.last = l.sent
		for _, q := range l.queue {
			if q.number != l.nextNumber() {
				return fmt.Errorf("%w: lane %d of the outbox has item %d where %d belongs", record.ErrCorrupt, i, q.number, l.last)
			}
		}
	}
	o.releaseFinished()
	return nil
}

// Relocate is the outbox's part of [journal.Stage.Relocate], for a record of its kind in commit seq.
func (o *Outbox) Relocate(seq uint64, r record.Record) error {
	if _, err := o.readRefs(r); err != nil {
		return err
	}
	if e := o.find(o.refs); e != nil && e.storedIn == seq {
		o.config.Journal.Write(len(e.record)).Raw(e.record)
		o.move(e, o.config.Journal.Seq())
	}
	return nil
}

// find returns the entry that has those items, or nil if its record is no longer needed.
func (o *Outbox) find(refs []itemRef) *entry {
	for _, s := range refs {
		if l := &o.lanes[s.lane]; s.number > l.sent && s.number <= l.last {
			return l.queue[s.number-l.sent-1].entry
		}
	}
	return o.unqueued[refs[0]]
}
