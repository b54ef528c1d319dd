package configstore

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configdiff"
	"github.com/sluice/sluice/internal/config/configfile"
)

// Veto is asked before a policy is removed. Its error refuses the whole change,
// and is wrapped in one that matches ErrConflict. A nil Veto allows all.
type Veto func(ctx context.Context, policy string) error

// Plan returns what Apply would change, or the error that it would give.
func (s *Store) Plan(ctx context.Context, cfg *config.Config, veto Veto) (configdiff.Changes, error) {
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	p, err := s.plan(ctx, cfg, veto)
	return p.changes, err
}

// Apply makes the stored config equal cfg, apart from routes made through the
// API, which it leaves alone. Applies take turns. One that is refused changes
// nothing. One that is cut short leaves a config in which every name still
// resolves, except in a cycle of on_health, and applying again finishes it.
func (s *Store) Apply(ctx context.Context, cfg *config.Config, veto Veto) (changes configdiff.Changes, err error) {
	err = s.withLock(ctx, func(l *lock) error {
		p, err := s.plan(ctx, cfg, veto)
		if err != nil {
			return err
		}
		changes = p.changes
		return l.execute(ctx, p)
	})
	return changes, err
}

// ApplyAtStart applies a server's own file, unless a server has already applied the same
// file at its start: a restart must not undo a later Apply. With a nil cfg it
// applies the starter, if nothing was ever stored.
func (s *Store) ApplyAtStart(ctx context.Context, cfg *config.Config, veto Veto) (changes configdiff.Changes, err error) {
	var file []byte
	needed := s.neverWritten
	if cfg != nil {
		file = fmt.Appendf(nil, "%x", sha256.Sum256(config.Encode(cfg).JSON()))
		needed = func() bool { return s.key(keyFile).digest != sha256.Sum256(file) }
	} else if cfg, err = configfile.Parse("the starter", []byte(configfile.Starter)); err != nil {
		return nil, err
	}
	// The usual start takes no lock, so that a crash cannot delay the next one.
	if err := s.Sync(ctx); err != nil || !needed() {
		return nil, err
	}
	err = s.withLock(ctx, func(l *lock) error {
		if !needed() {
			return nil
		}
		p, err := s.plan(ctx, cfg, veto)
		if err != nil {
			return err
		}
		// Forget the last file first: after a crash halfway, either file must apply again.
		revision, err := l.write(ctx, keyFile, nil, p.keys[keyFile].revision)
		if err == nil {
			changes, err = p.changes, l.execute(ctx, p)
		}
		if err == nil {
			_, err = l.write(ctx, keyFile, file, revision)
		}
		return err
	})
	return changes, err
}

func (s *Store) neverWritten() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.keys {
		if key != keySync && key != keyLock {
			return false
		}
	}
	return true
}

func (l *lock) execute(ctx context.Context, p plan) error {
	if err := l.writePlacements(ctx, p.placements); err != nil {
		return err
	}
	var revision uint64
	for i, change := range p.writes {
		key := entryKey(change.Kind, change.Name)
		var err error
		if change.Kind == config.KindRoute && change.Action == configdiff.Removed {
			err = l.recordOwner(ctx, change.Name)
		}
		if err == nil {
			revision, err = l.write(ctx, key, change.value, p.keys[key].revision)
		}
		if err != nil {
			return fmt.Errorf("stopped at the %s %s, after %d of %d changes: %w", change.Kind, change.Name, i, len(p.writes), err)
		}
	}
	return l.store.awaitRevision(ctx, revision)
}
