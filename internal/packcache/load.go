package packcache

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/record"
)

// Bounds on the packs that are on their way from NATS: to the process, which keeps its connection from being
// dropped as a slow consumer, and from one log, so that a stream with no leader holds up no other.
const (
	maxFetches    = 32
	maxLogFetches = 8
)

// Item is a record to be loaded.
type Item struct {
	Log *Log
	At  record.Location
	// Record is set by [Cache.Load]. It may keep a whole pack in memory.
	Record record.Record
}

// fetch is a pack on its way.
type fetch struct {
	done    chan struct{}
	records record.Records
	err     error
	wanted  []*Item // by all who wait for it; guarded by the cache's lock
}

// Load sets each item's Record. It fetches the packs that it lacks side by side, each once. The error wraps
// journal.ErrNotFound if a pack has been cut, or [record.ErrCorrupt] if no record lies at a location.
func (c *Cache) Load(ctx context.Context, items []Item) error {
	type pack struct {
		log *Log
		seq uint64
	}
	var order []pack
	var missing map[pack][]*Item
	c.mu.Lock()
	for i := range items {
		item := &items[i]
		var ok bool
		item.Record, ok = c.lookup(item.Log, item.At)
		if ok {
			continue
		}
		if missing == nil {
			missing = map[pack][]*Item{}
		}
		p := pack{item.Log, item.At.Seq}
		if missing[p] == nil {
			order = append(order, p)
		}
		missing[p] = append(missing[p], item)
	}
	c.mu.Unlock()

	switch len(order) {
	case 0:
		return nil
	case 1:
		return c.loadFromPack(ctx, missing[order[0]])
	}
	var group errgroup.Group
	group.SetLimit(maxLogFetches)
	for _, p := range order {
		items := missing[p]
		group.Go(func() error { return c.loadFromPack(ctx, items) })
	}
	return group.Wait()
}

// loadFromPack loads items that lie in one pack.
func (c *Cache) loadFromPack(ctx context.Context, items []*Item) error {
	records, err := c.pack(ctx, items)
	if err != nil {
		return err
	}
	for _, item := range items {
		rec, ok := records.At(item.At.Offset)
		if !ok {
			return fmt.Errorf("%w: no record at %+v", record.ErrCorrupt, item.At)
		}
		// A request may draw on more packs than the cache holds, and must not keep them all in memory.
		item.Record = rec
		if len(items)*len(rec) < len(records)/4 {
			item.Record = bytes.Clone(rec)
		}
	}
	return nil
}

// pack returns the whole pack in which the items lie, and notes that they have been read. It is fetched once,
// however many ask for it meanwhile.
func (c *Cache) pack(ctx context.Context, items []*Item) (record.Records, error) {
	log, seq := items[0].Log, items[0].At.Seq
	for {
		c.mu.Lock()
		if e := log.entries[seq]; e != nil && e.whole != nil {
			defer c.mu.Unlock()
			e.noteRead(items)
			return e.whole, nil
		}
		f, underWay := log.fetching[seq]
		if !underWay {
			f = &fetch{done: make(chan struct{})}
			log.fetching[seq] = f
		}
		f.wanted = append(f.wanted, items...)
		c.mu.Unlock()
		if !underWay {
			c.finish(ctx, log, seq, f)
			return f.records, f.err
		}
		select {
		case <-f.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if !errors.Is(f.err, errAbandoned) {
			return f.records, f.err
		}
	}
}

// errAbandoned means that the caller who began a fetch has gone, so another who waits for it must try.
var errAbandoned = errors.New("the fetch was abandoned")

func (c *Cache) finish(ctx context.Context, log *Log, seq uint64, f *fetch) {
	f.records, f.err = c.get(ctx, log, seq)
	if f.err != nil && ctx.Err() != nil {
		f.err = errors.Join(errAbandoned, f.err)
	}
	c.mu.Lock()
	delete(log.fetching, seq)
	c.put(log, seq, f.records, f.wanted)
	c.mu.Unlock()
	close(f.done)
}

func (c *Cache) get(ctx context.Context, log *Log, seq uint64) (record.Records, error) {
	for _, tokens := range []chan struct{}{log.fetches, c.fetches} {
		select {
		case tokens <- struct{}{}:
			defer func() { <-tokens }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	e, err := log.source.Get(ctx, seq)
	if err != nil {
		return nil, err
	}
	p, err := record.DecodePack(e.Data)
	return p.Records, err
}
