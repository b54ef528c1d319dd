// Package configstore keeps the config in a JetStream bucket, a key for each entry. It follows the bucket for every
// service, and makes all changes to it.
package configstore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluice/sluice/internal/config"
)

const (
	// minPublishInterval is the least time between snapshots that no local caller waits for.
	minPublishInterval = 20 * time.Millisecond
	// catchUpTimeout is how long a watch that is still behind may be silent before
	// the updates that it has given are published anyway.
	catchUpTimeout = 250 * time.Millisecond
	// minSyncInterval is the least time between two of Sync's markers: each costs an fsync.
	minSyncInterval = 10 * time.Millisecond
	// syncTimeout outlasts an election and the watch's recovery after it.
	syncTimeout = 20 * time.Second
	// stallTimeout is how long a watch may be silent while a write is known to be ahead of it. It is then
	// started again, which is sooner than it would notice a server's restart by itself.
	stallTimeout = time.Second
	// minRewatchInterval is the least time between the starts of two watches.
	minRewatchInterval = time.Second
)

// ErrClosed is returned by a Store that no longer watches its bucket.
var ErrClosed = errors.New("the config store is closed")

// Store keeps the config in a JetStream bucket and follows it. Its methods are
// safe for concurrent use, also between processes. It runs on real time.
type Store struct {
	kv      jetstream.KeyValue
	shards  int
	log     *slog.Logger
	lockTTL time.Duration
	current atomic.Pointer[config.Snapshot]

	stop      context.CancelFunc
	closed    <-chan struct{}
	running   sync.WaitGroup
	wakeWatch chan struct{} // tells the watch that a caller waits for it
	syncs     chan struct{} // tells the syncer that round is not nil
	writer    chan struct{} // held by the one local caller that may contend for the lock

	mu sync.Mutex
	// keys and revision describe the bucket as of the current snapshot.
	keys     map[string]keyState
	revision uint64
	advanced chan struct{} // closed when revision rises
	wanted   uint64        // the highest revision that a caller waits for
	round    *syncRound    // the Sync calls whose marker is not yet sent
}

// keyState is what the watch last saw of a key.
type keyState struct {
	revision uint64
	seen     time.Time
	digest   [sha256.Size]byte
	present  bool // it holds a value
	api      bool
	broken   bool // its value cannot be read
}

type syncRound struct {
	done chan struct{}
	err  error
}

// Open loads the config from kv, and follows it until ctx ends or Close is
// called. The bucket must have no TTL, and be named as wire.Namespace.Name does.
func Open(ctx context.Context, kv jetstream.KeyValue, shards int, log *slog.Logger) (*Store, error) {
	ctx, stop := context.WithCancel(ctx)
	s := &Store{
		kv: kv, shards: shards, log: log, lockTTL: lockTTL, stop: stop, closed: ctx.Done(),
		wakeWatch: make(chan struct{}, 1), syncs: make(chan struct{}, 1), writer: make(chan struct{}, 1),
		keys: map[string]keyState{}, advanced: make(chan struct{}),
	}
	s.current.Store(config.NewDraft(&config.Snapshot{}).Snapshot())
	watcher, err := kv.WatchAll(ctx)
	if err == nil {
		s.running.Go(func() { s.watch(ctx, watcher) })
		s.running.Go(func() { s.serveSyncs(ctx) })
		err = s.Sync(ctx)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("load the config: %w", err)
	}
	return s, nil
}

// Close stops following the bucket. Current keeps giving the last snapshot.
func (s *Store) Close() {
	s.stop()
	s.running.Wait()
}

// Current returns the newest snapshot. It never blocks.
func (s *Store) Current() *config.Snapshot { return s.current.Load() }

// Sync returns once Current holds every write that any process made before the
// call. Concurrent calls share one write to the bucket.
func (s *Store) Sync(ctx context.Context) error {
	s.mu.Lock()
	if s.round == nil {
		s.round = &syncRound{done: make(chan struct{})}
		signal(s.syncs)
	}
	round := s.round
	s.mu.Unlock()
	if err := s.await(ctx, round.done, nil); err != nil {
		return err
	}
	return round.err
}

// serveSyncs writes a marker for each round and reads up to it. Asking for the
// bucket's last revision would be cheaper, but a deposed leader could answer with a stale one.
func (s *Store) serveSyncs(ctx context.Context) {
	for s.await(ctx, s.syncs, nil) == nil {
		s.mu.Lock()
		round := s.round
		s.round = nil
		s.mu.Unlock()

		gap := time.After(minSyncInterval)
		limited, cancel := context.WithTimeout(ctx, syncTimeout)
		revision, err := s.kv.Put(limited, keySync, nil)
		if err == nil {
			err = s.awaitRevision(limited, revision)
		}
		cancel()
		if err != nil {
			round.err = fmt.Errorf("read the latest config: %w", err)
		}
		close(round.done)
		_ = s.await(ctx, nil, gap) // the loop's condition sees the same end
	}
}

// awaitRevision returns once Current holds the bucket up to revision.
func (s *Store) awaitRevision(ctx context.Context, revision uint64) error {
	for {
		s.mu.Lock()
		reached, advanced := s.revision >= revision, s.advanced
		s.wanted = max(s.wanted, revision)
		s.mu.Unlock()
		if reached {
			return nil
		}
		signal(s.wakeWatch)
		if err := s.await(ctx, advanced, nil); err != nil {
			return err
		}
	}
}

// await waits for the event or the timer, of which either may be nil.
func (s *Store) await(ctx context.Context, event <-chan struct{}, timer <-chan time.Time) error {
	select {
	case <-event:
	case <-timer:
	case <-ctx.Done():
		return ctx.Err()
	case <-s.closed:
		return ErrClosed
	}
	return nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (s *Store) key(key string) keyState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys[key]
}
