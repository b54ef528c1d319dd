package route

import (
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/pacer"
)

// settings are the route's config, and what follows from it.
type settings struct {
	cfg    *config.Route // nil while the config lacks the route: its messages wait
	rules  rules
	delays []time.Duration
	window window
}

// rules are the settings that decide where a waiting message belongs. An edit of one has the backlog requeued.
type rules struct {
	ordered bool
	// These are the most that any connector's quotas allow, for priority 1 and for the rest; 0 for no bound.
	maxUrgentCost, maxCost int64
	ttl                    time.Duration
	// These decide how long a recipient is passed over.
	wait                  time.Duration
	maxMessages, maxBytes int
	destinationRate       config.Rate
}

func rulesOf(cfg *config.Route, connectors *pacer.Pool[connectorState]) rules {
	r := rules{
		ordered: cfg.Ordered, maxUrgentCost: connectors.MaxCost(true), maxCost: connectors.MaxCost(false),
		ttl: cfg.TTL.Std(), wait: cfg.BundleWait(), destinationRate: cfg.DestinationRate,
	}
	r.maxMessages, r.maxBytes = cfg.BundleLimits()
	return r
}

// holdsRecipient reports whether a throttled message holds up its whole recipient. With no `to` and no order, it waits alone.
func (s *settings) holdsRecipient(to string) bool { return to != "" || s.rules.ordered }
