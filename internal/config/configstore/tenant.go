package configstore

import (
	"context"
	"strconv"

	"github.com/sluice/sluice/internal/config"
)

// kindRevocations keys how often a tenant's tokens have been revoked. Like overrides, it is no part of the config file.
const kindRevocations config.Kind = "revocations"

// RevokeTokens adds one to a valid tenant's [Snapshot.Revocations].
func (s *Store) RevokeTokens(ctx context.Context, tenant string) error {
	key := entryKey(kindRevocations, tenant)
	return s.withLock(ctx, func(l *lock) error {
		revision, err := l.write(ctx, key, []byte(strconv.Itoa(s.Current().Revocations(tenant)+1)), s.key(key).revision)
		if err != nil {
			return err
		}
		return s.awaitRevision(ctx, revision)
	})
}

// A route's name belongs for good to the tenant that first had it, or to the operator. All that is stored under the name
// (the backlog, dead letters, ids, counts and history) therefore keeps its tenant, without carrying it.
//
// kindOwner keys the tenant of a name whose route has been removed. It is written before the removal, and is never removed.
const kindOwner config.Kind = "owner"

// checkOwner refuses to give a name that has been used to another tenant.
func checkOwner(snapshot *config.Snapshot, state keyState, name string, r *config.Route) error {
	if state.revision == 0 || state.broken || snapshot.TenantOf(name) == r.Tenant {
		return nil
	}
	if owner := snapshot.TenantOf(name); owner != "" {
		return conflict("the name %s is the tenant %s's, as is all that was stored under it: keep tenant: %s, or give the route another name", name, owner, owner)
	}
	return conflict("the name %s is not free for a tenant, as what was stored under it has none: give the route another name", name)
}

// recordOwner notes the tenant of a route that is about to be removed.
func (l *lock) recordOwner(ctx context.Context, route string) error {
	key, tenant := entryKey(kindOwner, route), l.store.Current().TenantOf(route)
	state := l.store.key(key)
	if tenant == "" || state.present {
		return nil
	}
	_, err := l.write(ctx, key, []byte(tenant), state.revision)
	return err
}
