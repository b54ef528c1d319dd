package configstore

import (
	"context"
	"crypto/sha256"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/config"
)

// watch follows the bucket, starting a new watch whenever one ends.
func (s *Store) watch(ctx context.Context, watcher jetstream.KeyWatcher) {
	var err error
	for {
		gap := time.After(minRewatchInterval)
		if err == nil {
			s.follow(ctx, watcher)
			endWatch(watcher)
		} else if ctx.Err() == nil {
			s.log.Warn("cannot follow the config; keeping the last one and trying again", "error", err)
		}
		if s.await(ctx, nil, gap) != nil {
			return
		}
		watcher, err = s.kv.WatchAll(ctx)
	}
}

// endWatch stops a watch, and waits for its goroutine.
func endWatch(watcher jetstream.KeyWatcher) {
	_ = watcher.Stop() // it fails only if the watch has ended already
	for range watcher.Updates() {
	}
}

// follow publishes what one watch gives, until it ends or stalls. The bucket keeps
// only each key's last value, so a watch that is behind can hold a mix that
// never existed: updates are gathered until it has caught up.
func (s *Store) follow(ctx context.Context, watcher jetstream.KeyWatcher) {
	var (
		pending   []jetstream.KeyValueEntry
		published time.Time
		due       <-chan time.Time
		stalled   <-chan time.Time
	)
	for {
		if stalled == nil && s.hasWaiters() {
			stalled = time.After(stallTimeout)
		}
		timedOut := false
		select {
		case <-ctx.Done():
			return
		case <-stalled:
			return
		case <-s.wakeWatch:
		case <-due:
			timedOut = true
		case entry, open := <-watcher.Updates():
			if !open {
				return
			}
			stalled = nil
			if entry != nil {
				pending = append(pending, entry)
			}
		}
		if len(pending) == 0 {
			continue
		}
		switch wait := minPublishInterval - time.Since(published); {
		case !timedOut && pending[len(pending)-1].Delta() > 0:
			due = time.After(catchUpTimeout)
		case !timedOut && wait > 0 && !s.hasWaiters():
			due = time.After(wait)
		default:
			s.publish(pending)
			pending, published, due, stalled = nil, time.Now(), nil, nil
		}
	}
}

func (s *Store) hasWaiters() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.wanted > s.revision
}

// publish takes in updates, and makes a new snapshot if any changed an entry.
func (s *Store) publish(updates []jetstream.KeyValueEntry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.Current()
	next, changed := config.NewDraft(last), false
	for _, update := range updates {
		key, value := update.Key(), update.Value()
		state := s.keys[key]
		if update.Revision() <= state.revision {
			continue // a new watch starts over
		}
		state.revision, state.seen, state.present = update.Revision(), time.Now(), len(value) > 0
		digest := sha256.Sum256(value)
		if digest != state.digest {
			inSnapshot, api, err := load(next, key, value, s.shards)
			state.api, state.broken = api, err != nil
			changed = changed || inSnapshot && err == nil
			if err != nil {
				s.log.Error("cannot read a config entry; keeping its last good form, if any, until it is applied again", "entry", key, "error", err)
			}
		}
		state.digest = digest
		s.keys[key], s.revision = state, max(s.revision, state.revision)
	}
	if changed {
		s.current.Store(next.Snapshot())
		last.MarkStale()
	}
	close(s.advanced)
	s.advanced = make(chan struct{})
}
