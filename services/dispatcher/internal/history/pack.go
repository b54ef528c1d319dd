// Package history writes and searches one shard's history: a log of the dispatcher's reports, and of the payloads
// that routes ask to keep. It touches nothing but that log.
//
// The log is a run of segments. A segment is packs of entries, and then its index, in a fixed number of pages:
//
//	| entries | entries | ... | page 0 | ... | page 31 | entries | ...
//
// A search for a key reads one page of each segment, and then only the packs that the page names. The index of the
// last segment is in memory. Each pack says how far the journal had been read, so a new owner neither repeats nor misses an entry.
package history

import (
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
)

// kindPage is the record of an index page. The others are reports and messages.
const kindPage = record.KindPrivate

// Position is how much of the dispatcher's journal is in the history: every commit before Commit, and the first Records
// of those that Commit gives.
type Position struct {
	Commit  uint64
	Records int
}

// head is what each pack carries beside its records.
type head struct {
	position Position
	// segment is the first pack of this one's segment. page is 1 more than its number if this is an index page, and otherwise 0.
	segment uint64
	page    int
	// from and to are the times of its first and last entries. A pack with none has the time of the last entry before it.
	from, to delayq.Instant
	// total counts the bytes of all the packs before it, cut or not.
	total int64
}

func (h *head) fields(c record.Codec) {
	record.Number(c, &h.position.Commit)
	record.Number(c, &h.position.Records)
	record.Number(c, &h.segment)
	record.Number(c, &h.page)
	record.Number(c, &h.from)
	record.Number(c, &h.to)
	record.Number(c, &h.total)
}

// pack is one entry of the log. The zero value stands for one that is gone or damaged.
type pack struct {
	head
	seq     uint64
	records record.Records
	size    int64
	// hasRecords is still true where records has been left out.
	hasRecords bool
}

// packOverhead is about what the store adds to a pack.
const packOverhead = 96

func (p *pack) encode(e *record.Encoder) []byte {
	var h record.Encoder
	p.fields(record.Writing(&h))
	e.Reset(e.Encoded())
	record.Pack{Head: h.Encoded(), Records: p.records}.EncodeTo(e)
	p.size, p.hasRecords = int64(e.Len()+packOverhead), len(p.records) > 0
	return e.Encoded()
}

func decodePack(e journal.Entry) pack {
	stored, err := record.DecodePack(e.Data)
	p := pack{seq: e.Seq, records: stored.Records, size: int64(len(e.Data) + packOverhead), hasRecords: len(stored.Records) > 0}
	d := record.NewDecoder(stored.Head)
	p.fields(record.Reading(d))
	if err != nil || d.Err() != nil || p.segment == 0 || p.segment > e.Seq {
		return pack{}
	}
	return p
}

// Contents returns the reports and payloads of one entry of the log, and the time of the first, for an export.
// An index page has none. ok is false if the entry is damaged.
func Contents(e journal.Entry) (from delayq.Instant, records record.Records, ok bool) {
	p := decodePack(e)
	if p.page != 0 {
		p.records = nil
	}
	return p.from, p.records, p.seq != 0
}

// Place is where a record lies in the log. Later records have higher places.
type Place uint64

const offsetBits = 20 // enough for [record.MaxRecords]

func placeOf(seq uint64, offset int) Place { return Place(seq<<offsetBits | uint64(offset)) }

func (p Place) seq() uint64 { return uint64(p) >> offsetBits }
