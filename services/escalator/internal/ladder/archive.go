package ladder

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/internal/sla"
	"github.com/sluice/sluice/pkg/delayq"
)

// ReportRetention is how long the outcome of a ticket is kept, from the command that resolved it.
const ReportRetention = 400 * 24 * time.Hour

// archivedOverhead is about the memory that an outcome takes beyond its record.
const archivedOverhead = 56

// archive holds the outcomes that no ticket remembers any more. They never change. Dropping one needs no
// record, as recovery drops it again.
type archive struct {
	outcomes        []*archived // oldest first
	bytes, maxBytes int
	lastSerial      uint64
	// restored holds the outcomes by serial during recovery, as the cleaner writes them again out of order.
	restored map[uint64]*archived
}

type archived struct {
	Record
	serial  uint64
	expires delayq.Instant
}

// fields is the layout of an outcome's record.
func (a *archived) fields(c record.Codec, o *sla.Outcome) {
	record.Number(c, &a.serial)
	record.Number(c, &a.expires)
	c.Text(&o.Policy)
	c.Time(&o.ResolvedAt)
	record.Number(c, &o.Elapsed)
	c.OptionalBool(1, &o.Breached)
	c.OptionalText(2, &o.Data)
}

func (a *archive) add(o sla.Outcome, expires delayq.Instant, encode func(func(record.Codec)) string, change *Change) {
	a.lastSerial++
	added := &archived{serial: a.lastSerial, expires: expires}
	o.Data = sla.Labels(o.Data)
	added.Record = Record{Kind: kindOutcome, Body: encode(func(c record.Codec) { added.fields(c, &o) })}
	a.outcomes, a.bytes = append(a.outcomes, added), a.bytes+archivedOverhead+len(added.Body)
	change.Written = append(change.Written, &added.Record)
	a.makeRoom(change)
}

func (a *archive) makeRoom(change *Change) {
	for a.bytes > a.maxBytes {
		a.dropOldest(change)
	}
}

func (a *archive) dropOldest(change *Change) {
	oldest := a.outcomes[0]
	a.outcomes[0], a.outcomes = nil, a.outcomes[1:]
	a.bytes -= archivedOverhead + len(oldest.Body)
	change.Released = append(change.Released, &oldest.Record)
}

func (a *archive) next() delayq.Instant {
	if len(a.outcomes) == 0 {
		return delayq.Never
	}
	return a.outcomes[0].expires
}

// expire drops the oldest outcome, if its time is up by horizon.
func (a *archive) expire(horizon delayq.Instant, change *Change) bool {
	due := a.next() <= horizon
	if due {
		a.dropOldest(change)
	}
	return due
}

func (a *archive) restore(d *record.Decoder, body string, change *Change) error {
	read := &archived{Record: Record{Kind: kindOutcome, Body: body}}
	read.fields(record.Reading(d), new(sla.Outcome))
	if d.Err() != nil {
		return d.Err()
	}
	if a.restored == nil {
		a.restored = map[uint64]*archived{}
	}
	if earlier := a.restored[read.serial]; earlier != nil {
		change.Released = append(change.Released, &earlier.Record)
	}
	a.restored[read.serial], change.Written = read, append(change.Written, &read.Record)
	return nil
}

func (a *archive) resume(change *Change) {
	a.outcomes = slices.SortedFunc(maps.Values(a.restored), func(x, y *archived) int { return cmp.Compare(x.serial, y.serial) })
	for _, o := range a.outcomes {
		a.bytes, a.lastSerial = a.bytes+archivedOverhead+len(o.Body), o.serial
	}
	a.restored = nil
	a.makeRoom(change)
}

func (a *archive) lookup(serial uint64) *Record {
	if i, found := slices.BinarySearchFunc(a.outcomes, serial, func(o *archived, serial uint64) int { return cmp.Compare(o.serial, serial) }); found {
		return &a.outcomes[i].Record
	}
	return nil
}
