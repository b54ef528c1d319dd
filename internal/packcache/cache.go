// Package packcache keeps the packs that a process has read lately, so that a payload seldom has to be
// fetched from NATS again. It is safe for concurrent use.
package packcache

import (
	"container/list"
	"context"
	"sync"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

// entryOverhead is about what the cache spends on an entry beyond its bytes.
const entryOverhead = 256

// Cache holds the packs most recently used, up to a number of bytes. A stored pack never changes.
type Cache struct {
	mu    sync.Mutex
	room  int
	order list.List // of cached, the most recent first
	index map[key]*list.Element
}

type key struct {
	log journal.Log
	seq uint64
}

type cached struct {
	key     key
	records record.Records
}

// New returns a cache that holds about size bytes.
func New(size int) *Cache { return &Cache{room: size, index: map[key]*list.Element{}} }

// Put keeps the records of an entry that has just been read.
func (c *Cache) Put(log journal.Log, seq uint64, records record.Records) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := key{log, seq}
	if c.index[k] != nil {
		return
	}
	c.index[k] = c.order.PushFront(cached{k, records})
	for c.room -= len(records) + entryOverhead; c.room < 0; {
		oldest := c.order.Remove(c.order.Back()).(cached)
		delete(c.index, oldest.key)
		c.room += len(oldest.records) + entryOverhead
	}
}

// Get returns the records of an entry, from the log if need be.
func (c *Cache) Get(ctx context.Context, log journal.Log, seq uint64) (record.Records, error) {
	c.mu.Lock()
	if e := c.index[key{log, seq}]; e != nil {
		defer c.mu.Unlock()
		c.order.MoveToFront(e)
		return e.Value.(cached).records, nil
	}
	c.mu.Unlock()
	e, err := log.Get(ctx, seq)
	if err != nil {
		return nil, err
	}
	p, err := record.DecodePack(e.Data)
	if err == nil {
		c.Put(log, seq, p.Records)
	}
	return p.Records, err
}
