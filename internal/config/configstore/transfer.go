package configstore

import (
	"context"
	"log/slog"
	"maps"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/protocol"
)

// This file moves the bucket from one store to another, for an export and an import.

// restoreWriters is how many keys an import writes at once.
const restoreWriters = 32

// Stored is the bucket's values, by key. That of a removed entry is empty.
type Stored map[string][]byte

// Add takes a key of the bucket, unless it only serves running processes.
func (s Stored) Add(key string, value []byte) {
	if key != keySync && key != keyLock {
		s[key] = value
	}
}

// Snapshot returns the config that a store of that many shards has, less the entries that it cannot read.
func (s Stored) Snapshot(shards int) (_ *config.Snapshot, unreadable map[string]error) {
	d, unreadable := config.NewDraft(&config.Snapshot{}), map[string]error{}
	for key, value := range config.Sorted(s) {
		if _, _, err := load(d, key, value, shards); err != nil {
			unreadable[key] = err
		}
	}
	return d.Snapshot(), unreadable
}

// Restore fills an empty bucket, and then applies cfg, unless that is nil. Every route and
// limit is placed afresh among the shards, so routes that were apart may come to share a limit.
func Restore(ctx context.Context, kv jetstream.KeyValue, shards int, log *slog.Logger, stored Stored, cfg *config.Config) (*config.Snapshot, configdiff.Changes, error) {
	writers, writing := errgroup.WithContext(ctx)
	writers.SetLimit(restoreWriters)
	added := placements{}
	for key, value := range stored {
		if entry, isPlacement := strings.CutPrefix(key, placementPrefix); isPlacement {
			// A limit that no route names any more still has what it spent, and must be found with it.
			if kind, name, _ := splitKey(entry); kind == config.KindLimit {
				added[shardedEntry{kind, name}] = protocol.Shard(name, shards)
			}
		} else if key != keyFile || cfg == nil {
			writers.Go(func() error {
				_, err := kv.Put(writing, key, value)
				return err
			})
		}
	}
	if err := writers.Wait(); err != nil {
		return nil, nil, err
	}
	s, err := Open(ctx, kv, shards, log)
	if err != nil {
		return nil, nil, err
	}
	defer s.Close()

	routes := maps.Collect(s.Current().Routes())
	if cfg != nil {
		maps.DeleteFunc(routes, func(_ string, r *config.Route) bool { return !r.FromAPI })
		maps.Copy(routes, cfg.Routes)
	}
	linked, err := s.assignShards(s.Current(), func(string) keyState { return keyState{} }, routes)
	if err != nil {
		return nil, nil, err
	}
	maps.Copy(added, linked)
	if err := s.withLock(ctx, func(l *lock) error { return l.writePlacements(ctx, added) }); err != nil {
		return nil, nil, err
	}
	var changes configdiff.Changes
	if cfg != nil {
		if changes, err = s.ApplyAtStart(ctx, cfg, nil); err != nil {
			return nil, nil, err
		}
	}
	err = s.Sync(ctx)
	return s.Current(), changes, err
}
