package route

import (
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/event"
	"github.com/sluice/sluice/internal/record"
)

// This file is what an export and an import need of routes.

// Shard says which of n shards holds the route of that name, which may be a limit route.
func Shard(cfg *config.Snapshot, name string, n int) int {
	if limit, isLimitRoute := strings.CutPrefix(name, limitRoutePrefix); isLimitRoute {
		return cfg.LimitShard(limit, n)
	}
	return cfg.Shard(name, n)
}

// Holds reports whether the route has that message, waiting or dead.
func (r *Route) Holds(key event.Key) bool { return r.index.find(key) != 0 }

// Load writes an imported event.
func (tx *Tx) Load(route string, e event.Event) { tx.write(route, e, nil) }

// LoadMessage writes an imported message, whose event took that many bytes, together with its record.
func (tx *Tx) LoadMessage(route string, e *event.Updated, eventSize int, body record.Record) {
	tx.writeBody(route, body, e, eventSize)
}

// BundleCeiling is above every bundle number that the shard has given out. A bundle's number is part of its
// webhook id, so imported bundles keep theirs, and new ones must be numbered above them.
func (tx *Tx) BundleCeiling() uint64 { return tx.newBundle() }
