package configstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// lockTTL is how long a writer sees the lock unchanged before it takes the
	// holder for dead. Each goes by its own clock, so clocks need not agree.
	lockTTL = 10 * time.Second
	// releaseTimeout bounds a release, which is tried even if the caller has gone.
	releaseTimeout = 2 * time.Second
)

var lockHeld = []byte("held")

// lock is the right to make a change that spans entries.
type lock struct {
	store    *Store
	revision uint64
	renewed  time.Time // when the last renewal was sent
}

// withLock runs f under the bucket's lock, with Current holding every earlier write.
func (s *Store) withLock(ctx context.Context, f func(*lock) error) error {
	select {
	case s.writer <- struct{}{}:
		defer func() { <-s.writer }()
	case <-ctx.Done():
		return ctx.Err()
	}
	l, err := s.acquire(ctx)
	if err != nil {
		return fmt.Errorf("lock the config: %w", err)
	}
	defer l.release(ctx)
	if err := s.awaitRevision(ctx, l.revision); err != nil {
		return err
	}
	return f(l)
}

func (s *Store) acquire(ctx context.Context) (*lock, error) {
	for {
		s.mu.Lock()
		state, advanced := s.keys[keyLock], s.advanced
		s.mu.Unlock()
		if left := s.lockTTL - time.Since(state.seen); state.present && left > 0 {
			if err := s.await(ctx, advanced, time.After(left)); err != nil {
				return nil, err
			}
			continue
		}
		l := &lock{store: s, revision: state.revision}
		if err := l.renew(ctx); !errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
			return l, err
		}
		if err := s.Sync(ctx); err != nil {
			return nil, err
		}
	}
}

func (l *lock) renew(ctx context.Context) error {
	sent := time.Now()
	revision, err := l.store.kv.Update(ctx, keyLock, lockHeld, l.revision)
	if err == nil {
		l.revision, l.renewed = revision, sent
	}
	return err
}

// write sets a key, or empties it, if the lock is still held and the key is
// still at the revision that the caller saw.
func (l *lock) write(ctx context.Context, key string, value []byte, seen uint64) (revision uint64, err error) {
	if time.Since(l.renewed) > l.store.lockTTL/4 {
		err = l.renew(ctx)
	}
	if err == nil {
		revision, err = l.store.kv.Update(ctx, key, value, seen)
	}
	if errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		return 0, conflict("another change to the config came between; try again")
	}
	return revision, err
}

func (l *lock) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	revision, err := l.store.kv.Update(ctx, keyLock, nil, l.revision)
	if err == nil {
		err = l.store.awaitRevision(ctx, revision)
	}
	if err != nil {
		l.store.log.Warn("cannot release the config's lock; it will expire", "error", err)
	}
}
