// Package bodies loads messages from where they lie in a shard's logs, through the process's cache.
// It is safe for concurrent use.
package bodies

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/internal/format1"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/packcache"
	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/wire"
)

// Ref says where a message's record lies.
type Ref struct {
	Side journal.Side
	record.Location
}

// Shard loads one shard's bodies.
type Shard struct {
	cache *packcache.Cache
	logs  [3]*packcache.Log // by side
}

// New returns the loader of a shard whose logs are bundles, progress and main.
func New(cache *packcache.Cache, input, own, upstream journal.Log) *Shard {
	return &Shard{cache, [...]*packcache.Log{journal.Input: cache.Log(input), journal.Own: cache.Log(own), journal.Upstream: cache.Log(upstream)}}
}

// Load hands over the route's message at each ref, in order. Its fields are slices of the cache, and keep a pack in memory.
// The error wraps [journal.ErrNotFound] if a body has been moved, and its old entry cut.
func (s *Shard) Load(ctx context.Context, route string, refs []Ref, d *record.Decoder, yield func(*wire.Message)) error {
	items := make([]packcache.Item, len(refs))
	for i, ref := range refs {
		items[i] = packcache.Item{Log: s.logs[ref.Side], At: ref.Location}
	}
	if err := s.cache.Load(ctx, items); err != nil {
		return err
	}
	var m wire.Message
	for i, item := range items {
		isMessage, err := format1.Message(item.Record, d, &m)
		if item.Record.Kind() == record.KindTopicEvent {
			err = record.DecodeCopy(item.Record, d, route, &m)
		} else if !isMessage {
			return fmt.Errorf("%w: no message at %+v", record.ErrCorrupt, refs[i])
		}
		if err != nil {
			return err
		}
		yield(&m)
	}
	return nil
}
