package configstore

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
)

// kindOverrides keys a schedule's overrides, as a JSON list. They are no part of the config file, so an apply
// leaves them, even one that removes their schedule.
const kindOverrides config.Kind = "overrides"

// MaxOverrides is how many overrides a schedule keeps. Those that have ended make room, the oldest first.
const MaxOverrides = 500

// ErrNoOverride is returned for deleting an override that does not exist.
var ErrNoOverride = errors.New("no such override")

// AddOverride stores a valid override above the schedule's others, and returns it with its id. The id follows
// from the rest, so adding it again makes no second one.
func (s *Store) AddOverride(ctx context.Context, schedule string, o wire.Override, now time.Time) (wire.Override, error) {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %d", o.Person, o.From.UnixNano(), o.Until.UnixNano()))
	o.ID = fmt.Sprintf("%x", sum[:6])
	return o, s.editOverrides(ctx, schedule, func(list []wire.Override) ([]wire.Override, error) {
		list = slices.DeleteFunc(list, func(other wire.Override) bool { return other.ID == o.ID })
		if len(list) >= MaxOverrides {
			ended := slices.IndexFunc(list, func(other wire.Override) bool { return !other.Until.After(now) })
			if ended < 0 {
				return nil, conflict("the schedule %s has %d overrides that have not ended: delete some, or add a layer instead", schedule, len(list))
			}
			list = slices.Delete(list, ended, ended+1)
		}
		return append(list, o), nil
	})
}

// DeleteOverride removes an override, and returns it.
func (s *Store) DeleteOverride(ctx context.Context, schedule, id string) (removed wire.Override, err error) {
	err = s.editOverrides(ctx, schedule, func(list []wire.Override) ([]wire.Override, error) {
		i := slices.IndexFunc(list, func(o wire.Override) bool { return o.ID == id })
		if i < 0 {
			return nil, ErrNoOverride
		}
		removed = list[i]
		return slices.Delete(list, i, i+1), nil
	})
	return removed, err
}

func (s *Store) editOverrides(ctx context.Context, schedule string, edit func([]wire.Override) ([]wire.Override, error)) error {
	key := entryKey(kindOverrides, schedule)
	return s.withLock(ctx, func(l *lock) error {
		list, err := edit(s.Current().Overrides(schedule))
		var value []byte
		if err == nil && len(list) > 0 {
			value, err = json.Marshal(list)
		}
		if err != nil {
			return err
		}
		revision, err := l.write(ctx, key, value, s.key(key).revision)
		if err != nil {
			return err
		}
		return s.awaitRevision(ctx, revision)
	})
}
