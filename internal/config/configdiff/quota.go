package configdiff

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/config"
)

// What a quota has spent is remembered under the names of its route and connector. It follows a connector to a
// new name in the same route if its TargetFingerprint is unchanged. In any other move it starts afresh, which could
// overrun the provider's own count, so a difference says so.

// noteQuotas adds a note to each route in changes for each quota that may have been moved there, and starts afresh.
func noteQuotas(changes Changes, before, after map[string]*config.Route) {
	left := map[uint64]string{} // by target, a route that has lost a connector with a quota
	for name, route := range config.Sorted(before) {
		for _, c := range quotaConnectorsOnlyIn(route, after[name]) {
			left[c.TargetFingerprint()] = name
		}
	}
	if len(left) == 0 {
		return
	}
	for i := range changes {
		change := &changes[i]
		afresh, removed := unmatchedQuotas(before[change.Name], after[change.Name])
		for _, c := range afresh {
			if from, moved := left[c.TargetFingerprint()]; moved && from != change.Name {
				change.Notes = append(change.Notes,
					fmt.Sprintf("the quota of %s starts afresh: what was spent in the route %s is not carried over to another route", c.Name, from))
			} else if len(removed) > 0 {
				change.Notes = append(change.Notes, renameNote(c, removed))
			}
		}
	}
}

// quotaNotes tells a person of each quota that starts afresh, though it may be an old one renamed, when a route is
// replaced. before may be nil.
func quotaNotes(before, after *config.Route) (notes []string) {
	afresh, removed := unmatchedQuotas(before, after)
	if len(removed) == 0 {
		return nil
	}
	for _, c := range afresh {
		notes = append(notes, renameNote(c, removed))
	}
	return notes
}

func renameNote(added *config.Connector, removed []*config.Connector) string {
	return fmt.Sprintf("the quota of %s starts afresh: what %s has spent is carried over only if its %s section stays the same, so to keep it, rename and edit in two steps",
		added.Name, removed[0].Name, removed[0].Kind())
}

// unmatchedQuotas returns the connectors with a quota that an edit adds and removes, less those that it only renames.
func unmatchedQuotas(before, after *config.Route) (added, removed []*config.Connector) {
	removed = quotaConnectorsOnlyIn(before, after)
	targets := make([]uint64, len(removed))
	for i, c := range removed {
		targets[i] = c.TargetFingerprint()
	}
	for _, c := range quotaConnectorsOnlyIn(after, before) {
		if i := slices.Index(targets, c.TargetFingerprint()); i >= 0 {
			removed, targets = slices.Delete(removed, i, i+1), slices.Delete(targets, i, i+1)
		} else {
			added = append(added, c)
		}
	}
	return added, removed
}

// quotaConnectorsOnlyIn returns route's connectors that have a quota, and a name that other lacks. Either may be nil.
func quotaConnectorsOnlyIn(route, other *config.Route) (only []*config.Connector) {
	if route == nil {
		return nil
	}
	for i := range route.Connectors {
		c := &route.Connectors[i]
		if len(c.Quota) > 0 && (other == nil || !slices.ContainsFunc(other.Connectors, func(o config.Connector) bool { return o.Name == c.Name })) {
			only = append(only, c)
		}
	}
	return only
}
