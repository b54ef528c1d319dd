// Package bodies loads messages from where they lie in the logs, through a cache of bounded size.
// It is safe for concurrent use.
package bodies

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
	"github.com/sluice/sluice/services/dispatcher/internal/ledger"
)

const (
	// maxFetches bounds the packs of one shard that are on their way from NATS.
	maxFetches = 4
	// pageSize is the grain at which what follows a loaded body is kept.
	pageSize = 8 << 10
)

// Cache is shared by the shards of a process. It has three parts, so that none pushes out another:
//
//   - fresh holds the packs just read, from which a route that keeps up is served, whatever a backlog does;
//   - fetched holds packs loaded for a backlog, which serves one that is drained in order of arrival;
//   - pages hold what follows a body that needed a load. The bundler puts a destination's messages side by
//     side, so that serves a backlog drained in turns over more destinations than packs can be kept.
type Cache struct {
	mu                    sync.Mutex
	fresh, fetched, pages lru
}

// NewCache returns a cache that holds about size bytes.
func NewCache(size int) *Cache {
	return &Cache{fresh: newLRU(size / 2), fetched: newLRU(size / 4), pages: newLRU(size / 4)}
}

// Shard loads one shard's bodies.
type Shard struct {
	cache    *Cache
	index    int
	logs     [2]journal.Log // by side
	places   chan struct{}
	fetching map[key]*fetch // guarded by cache.mu
}

type fetch struct {
	done    chan struct{}
	records record.Records
	err     error
}

// Shard returns the loader of a shard. A stored entry never changes, so what one owner cached serves the next.
func (c *Cache) Shard(index int, input, own journal.Log) *Shard {
	return &Shard{
		cache: c, index: index, logs: [2]journal.Log{journal.Input: input, journal.Own: own},
		places: make(chan struct{}, maxFetches), fetching: map[key]*fetch{},
	}
}

// Offer caches an entry of the input that has just been read.
func (s *Shard) Offer(seq uint64, records record.Records) {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.fresh.put(key{shard: s.index, side: journal.Input, seq: seq}, span{records: records})
}

// Load hands over the message at each place, in order. Its fields are slices of the cache, and keep a pack in memory.
// The error wraps [journal.ErrNotFound] if a body has been moved, and its old place cut.
func (s *Shard) Load(ctx context.Context, places []ledger.Body, d *record.Decoder, yield func(*wire.Message)) error {
	var last key
	var at span
	var m wire.Message
	for _, b := range places {
		k := key{shard: s.index, side: b.Side, seq: b.Seq}
		rec, ok := at.record(b)
		if k != last || !ok {
			var err error
			if at, err = s.find(ctx, k, b); err != nil {
				return err
			}
			rec, ok = at.record(b)
		}
		if last = k; !ok || rec.Kind() != record.KindMessage {
			return fmt.Errorf("%w: no message at %+v", record.ErrCorrupt, b)
		}
		if err := record.DecodeMessage(d.Reset(rec.Body()), &m); err != nil {
			return err
		}
		yield(&m)
	}
	return nil
}

// span is a pack's records from an offset on, perhaps not to the end.
type span struct {
	offset  int
	records record.Records
}

func (s span) record(b ledger.Body) (record.Record, bool) { return s.records.At(b.Offset - s.offset) }

func (s *Shard) find(ctx context.Context, k key, b ledger.Body) (span, error) {
	c, page := s.cache, k
	page.page = b.Offset / pageSize
	c.mu.Lock()
	if found, ok := c.fresh.get(k); ok {
		c.mu.Unlock()
		return found, nil
	}
	if found, ok := c.pages.get(page); ok {
		if _, ok := found.record(b); ok {
			c.mu.Unlock()
			return found, nil
		}
	}
	found, ok := c.fetched.get(k)
	c.mu.Unlock()
	if !ok {
		var err error
		if found.records, err = s.fetch(ctx, k); err != nil {
			return found, err
		}
	}
	// The page reaches into the next, so that it holds the whole of its last small record.
	if from := page.page * pageSize; b.Size < pageSize/4 && from < len(found.records) && len(found.records) > 4*pageSize {
		kept := span{from, bytes.Clone(found.records[from:min(from+pageSize+pageSize/4, len(found.records))])}
		c.mu.Lock()
		c.pages.put(page, kept)
		c.mu.Unlock()
	}
	return found, nil
}

// fetch loads a pack once, however many ask for it meanwhile.
func (s *Shard) fetch(ctx context.Context, k key) (record.Records, error) {
	c := s.cache
	c.mu.Lock()
	f, underWay := s.fetching[k]
	if !underWay {
		f = &fetch{done: make(chan struct{})}
		s.fetching[k] = f
	}
	c.mu.Unlock()
	if underWay {
		<-f.done
		return f.records, f.err
	}

	s.places <- struct{}{}
	e, err := s.logs[k.side].Get(ctx, k.seq)
	<-s.places
	var p record.Pack
	if err == nil {
		p, err = record.DecodePack(e.Data)
	}
	f.records, f.err = p.Records, err

	c.mu.Lock()
	delete(s.fetching, k)
	if err == nil {
		c.fetched.put(k, span{records: p.Records})
	}
	c.mu.Unlock()
	close(f.done)
	return f.records, f.err
}
