// Package packcache keeps what a process has lately read of its logs, so that a payload seldom has to be
// fetched from NATS again. It is safe for concurrent use.
//
// Packs are kept whole, and the least recently used makes room. A backlog that is sent in turns, though, is read
// at more places than whole packs could be kept for. So a pack that has been read in part leaves excerpts
// behind: the bytes that follow each place where reading stopped. The more places there are, the shorter each
// excerpt is.
package packcache

import (
	"container/list"
	"sync"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

const (
	// entryOverhead is about what the cache spends on an entry beyond its bytes.
	entryOverhead = 320
	// excerptLife is how many times the cache's size may be added before an unused excerpt is dropped.
	excerptLife = 32
)

// Cache holds up to a number of bytes, of any number of logs. A stored pack never changes.
type Cache struct {
	fetches chan struct{} // a token for each fetch under way

	mu         sync.Mutex
	size, used int
	logs       map[journal.Log]*Log
	// whole and trimmed list the entries, the most recently used first.
	whole, trimmed         list.List
	excerpts, trimmedBytes int // in all trimmed entries
	// clock counts the bytes ever added, which is what makes an entry old.
	clock int64
}

// New returns a cache that holds about size bytes.
func New(size int) *Cache {
	return &Cache{size: size, logs: map[journal.Log]*Log{}, fetches: make(chan struct{}, maxFetches)}
}

// Log is one log's part of the cache.
type Log struct {
	source  journal.Log
	fetches chan struct{} // a token for each fetch under way

	// These are guarded by the cache's lock.
	entries  map[uint64]*entry
	fetching map[uint64]*fetch
}

// Log returns a log's part of the cache, and has [Cache.Offer] keep that log's packs from now on.
func (c *Cache) Log(source journal.Log) *Log {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.logs[source] == nil {
		c.logs[source] = &Log{
			source: source, fetches: make(chan struct{}, maxLogFetches), entries: map[uint64]*entry{}, fetching: map[uint64]*fetch{},
		}
	}
	return c.logs[source]
}

// Offer keeps an entry that has just been read, if anyone in the process loads from its log.
func (c *Cache) Offer(source journal.Log, e journal.Entry) {
	c.mu.Lock()
	log := c.logs[source]
	c.mu.Unlock()
	if log == nil {
		return
	}
	if p, err := record.DecodePack(e.Data); err == nil { // a bad one is for its reader to report
		c.mu.Lock()
		defer c.mu.Unlock()
		c.put(log, e.Seq, p.Records, nil)
	}
}

// lookup returns the record at a location, if it is cached. The lock is held.
func (c *Cache) lookup(log *Log, at record.Location) (record.Record, bool) {
	e := log.entries[at.Seq]
	if e == nil {
		return nil, false
	}
	rec, ok := e.record(at.Offset)
	switch {
	case ok && e.whole == nil && e.finished():
		c.remove(e)
	case ok:
		e.usedAt = c.clock
		c.listOf(e).MoveToFront(e.element)
	}
	return rec, ok
}

func (c *Cache) listOf(e *entry) *list.List {
	if e.whole != nil {
		return &c.whole
	}
	return &c.trimmed
}

// put keeps a whole pack, of which those items are being read, and makes room for it. The lock is held.
func (c *Cache) put(log *Log, seq uint64, records record.Records, read []*Item) {
	if len(records) == 0 {
		return
	}
	e := log.entries[seq]
	if e == nil {
		e = &entry{log: log, seq: seq}
	} else {
		c.remove(e)
	}
	e.whole, e.excerpts, e.packBytes = records, nil, len(records)
	e.noteRead(read)
	c.clock += int64(e.size())
	e.usedAt = c.clock
	c.insert(e)
	for c.used > c.size {
		c.evict()
	}
}

func (c *Cache) insert(e *entry) {
	e.log.entries[e.seq] = e
	e.element = c.listOf(e).PushFront(e)
	c.used += e.size()
	if e.whole == nil {
		c.excerpts += len(e.excerpts)
		c.trimmedBytes += e.size()
	}
}

func (c *Cache) remove(e *entry) {
	delete(e.log.entries, e.seq)
	c.listOf(e).Remove(e.element)
	c.used -= e.size()
	if e.whole == nil {
		c.excerpts -= len(e.excerpts)
		c.trimmedBytes -= e.size()
	}
}

// evict frees some bytes. Excerpts may take three quarters of the cache.
func (c *Cache) evict() {
	share := c.size / 4 * 3
	switch whole, trimmed := oldest(&c.whole), oldest(&c.trimmed); {
	case trimmed != nil && c.clock-trimmed.usedAt > excerptLife*int64(c.size):
		c.remove(trimmed)
	case whole != nil && c.trimmedBytes <= share:
		c.trim(whole, share/(c.excerpts+1))
	default:
		if longest := c.longestExcerpts(); longest.excerptLength() >= 2*minExcerpt {
			c.trim(longest, longest.excerptLength()/2)
		} else {
			c.remove(trimmed)
		}
	}
}

func (c *Cache) trim(e *entry, length int) {
	c.remove(e)
	e.trim(length)
	if len(e.excerpts) > 0 {
		c.insert(e)
	}
}

// longestExcerpts looks at every trimmed entry, of which minExcerpt allows a few thousand.
func (c *Cache) longestExcerpts() (longest *entry) {
	for element := c.trimmed.Front(); element != nil; element = element.Next() {
		if e := element.Value.(*entry); longest == nil || e.excerptLength() > longest.excerptLength() {
			longest = e
		}
	}
	return longest
}

func oldest(entries *list.List) *entry {
	if entries.Len() == 0 {
		return nil
	}
	return entries.Back().Value.(*entry)
}
