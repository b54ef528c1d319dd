package configcheck

import (
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/document"
)

func (c checker) limit(path string, l *config.Limit) {
	if l.Rate.IsZero() && len(l.Quota) == 0 && l.MaxInFlight == 0 {
		c.Add(path, "", "a limit needs a rate, a quota or max_in_flight")
	}
	c.reserve(path, l)
}

func (c checker) reserve(path string, l *config.Limit) {
	if l.Reserve == (config.Reserve{}) {
		return
	}
	if len(l.Quota) == 0 {
		c.Add(document.Child(path, "reserve"), l.Reserve.String(), "is a part of each quota, and there is no quota here")
	}
	for _, quota := range l.Quota {
		if quota.N > 0 && l.Reserve.Of(quota) >= quota.N {
			c.Add(document.Child(path, "reserve"), l.Reserve.String(), "leaves nothing of the quota %s for the other priorities", quota)
		}
	}
}

// limitReferences checks that the limits which a route names are known.
func (c checker) limitReferences(path string, r *config.Route, known map[string]*config.Limit) {
	for i, name := range r.Limits() {
		checkReference(c, document.Item(document.Child(path, "connectors"), i)+".limit", "limit", name, known)
	}
}
