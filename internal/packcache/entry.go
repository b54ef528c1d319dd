package packcache

import (
	"bytes"
	"container/list"
	"slices"

	"github.com/sluice/sluice/internal/record"
)

const (
	// pageSize is the grain at which an entry remembers what has been read.
	pageSize = 4 << 10
	// maxPages covers the largest pack that Sluice writes.
	maxPages = 256
	// minExcerpt reaches a page past the one in which reading stopped.
	minExcerpt = 2 * pageSize
)

// entry is one pack: whole, or trimmed to excerpts.
type entry struct {
	log       *Log
	seq       uint64
	packBytes int
	whole     record.Records
	excerpts  []excerpt
	element   *list.Element
	usedAt    int64 // by the cache's clock

	// What has been read outlasts trimming, so that a pack which is fetched again resumes at every place.
	readPages [maxPages / 64]uint64
	readBytes int
	lastSize  int // of the last record read
}

// excerpt is a pack's records from an offset on. It may begin and end inside a record.
type excerpt struct {
	offset int
	bytes  record.Records
}

func (e *entry) size() int {
	size := entryOverhead + len(e.whole)
	for _, x := range e.excerpts {
		size += len(x.bytes)
	}
	return size
}

// record returns the record at an offset, if all of it is here, and notes that it has been read.
func (e *entry) record(offset int) (record.Record, bool) {
	rec, ok := e.whole.At(offset)
	for i := 0; !ok && i < len(e.excerpts); i++ {
		rec, ok = e.excerpts[i].bytes.At(offset - e.excerpts[i].offset)
	}
	if ok {
		e.readBytes += len(rec)
		e.lastSize = len(rec)
		for page := offset / pageSize; page <= min((offset+len(rec)-1)/pageSize, maxPages-1); page++ {
			e.readPages[page/64] |= 1 << (page % 64)
		}
	}
	return rec, ok
}

func (e *entry) noteRead(items []*Item) {
	for _, item := range items {
		e.record(item.At.Offset)
	}
}

func (e *entry) wasRead(page int) bool {
	return page < maxPages && e.readPages[page/64]&(1<<(page%64)) != 0
}

// stops returns the start of the last page of each run of pages that have been read.
func (e *entry) stops() (offsets []int) {
	for page := range maxPages {
		if e.wasRead(page) && !e.wasRead(page+1) {
			offsets = append(offsets, page*pageSize)
		}
	}
	return offsets
}

// finished reports whether as much has been read as the pack holds.
func (e *entry) finished() bool { return e.readBytes >= e.packBytes }

// excerptLength is the average.
func (e *entry) excerptLength() int { return (e.size() - entryOverhead) / len(e.excerpts) }

// trim keeps only an excerpt of up to length bytes at each place where reading stopped. Together they take
// half of the pack at most. It keeps none that might not hold the next record.
func (e *entry) trim(length int) {
	sources, wasWhole := e.excerpts, e.whole != nil
	if wasWhole {
		sources = []excerpt{{0, e.whole}}
	}
	e.whole, e.excerpts = nil, nil
	stops := e.stops()
	length = min(max(length, minExcerpt), e.packBytes/2/max(len(stops), 1))
	if e.finished() || length < pageSize+2*e.lastSize {
		return
	}
	for i, stop := range stops {
		if len(e.excerpts) == len(sources) && !wasWhole {
			break // so that trimming always frees bytes
		}
		from := stop
		if length >= 16*pageSize {
			from -= pageSize // requests that run side by side read a little out of order
		}
		end := from + length
		if i+1 < len(stops) {
			end = min(end, stops[i+1]+e.lastSize)
		}
		for _, x := range slices.Backward(sources) {
			if x.offset <= stop && stop < x.offset+len(x.bytes) {
				from, end = max(from, x.offset), min(end, x.offset+len(x.bytes))
				e.excerpts = append(e.excerpts, excerpt{from, bytes.Clone(x.bytes[from-x.offset : end-x.offset])})
				break
			}
		}
	}
}
