package bundler

import (
	"time"

	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

// headerSize is the most that a [record.Bundle] record takes.
const headerSize = record.RecordOverhead + 3

// destination is a route and a `to`. Its strings are slices of a pack.
type destination struct{ route, to string }

// rule is what a route's config says about bundling.
type rule struct {
	// maxBytes is applied to records. The dispatcher, which knows the body as sent, applies it again.
	maxMessages, maxBytes int
	flips                 int // 0 to adapt
}

// bundle is one destination's queue. It is open, then ready, then written; and it takes messages
// until it is full or written.
type bundle struct {
	destination  destination
	head, tail   *link
	count, bytes int

	open       bool
	first, due uint64         // positions
	origin     journal.Cursor // where its first message lies
	opened     time.Time
}

type link struct {
	rec  record.Record
	next *link
}

// hasRoom reports whether a record of this size may join.
func (b *bundle) hasRoom(size int, r rule) bool {
	return b.count < r.maxMessages && b.bytes+size <= r.maxBytes
}

// queues holds every message that has been read and not yet written. Bundles and links are used
// again, so they number no more than were ever held at once.
type queues struct {
	// filling has the bundle, open or ready, that each destination's next message would join.
	filling map[destination]*bundle
	// held bounds the bytes that writing everything would take. It counts a header for each
	// message, so that it is the same however they are bundled.
	held int

	spareBundles []*bundle
	spareLinks   *link
}

func (q *queues) newBundle() *bundle {
	last := len(q.spareBundles) - 1
	if last < 0 {
		return new(bundle)
	}
	b := q.spareBundles[last]
	q.spareBundles = q.spareBundles[:last]
	return b
}

func (q *queues) push(b *bundle, rec record.Record) {
	l := q.spareLinks
	if l == nil {
		l = new(link)
	}
	q.spareLinks, *l = l.next, link{rec: rec}
	if b.head == nil {
		b.head = l
	} else {
		b.tail.next = l
	}
	b.tail = l
	b.count++
	b.bytes += len(rec)
	q.held += len(rec) + headerSize
}

// write encodes b and lets go of it.
func (q *queues) write(b *bundle, e *record.Encoder) {
	start := e.Begin(format1.KindBundleHead)
	e.Count(b.count)
	e.End(start)
	for l := b.head; l != nil; l = l.next {
		e.Raw(l.rec)
		l.rec = nil
	}
	q.held -= b.bytes + b.count*headerSize
	if q.filling[b.destination] == b {
		delete(q.filling, b.destination)
	}
	b.tail.next, q.spareLinks = q.spareLinks, b.head
	*b = bundle{}
	q.spareBundles = append(q.spareBundles, b)
}
