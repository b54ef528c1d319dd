package configdiff

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/config"
)

// RouteNotes tells a person of the effects of replacing a route that they may not have meant. before may be nil.
func RouteNotes(before, after *config.Route) []string {
	notes := quotaNotes(before, after)
	if before == nil {
		return notes
	}
	for _, c := range after.Connectors {
		signedBefore := slices.ContainsFunc(before.Connectors, func(old config.Connector) bool {
			return old.Name == c.Name && old.HTTP != nil && len(old.HTTP.Secret) > 0
		})
		if signedBefore && c.HTTP != nil && len(c.HTTP.Secret) == 0 {
			notes = append(notes, fmt.Sprintf("%s has lost its signing secret, so its requests go unsigned: give it a secret again, and use a patch to change other settings", c.Name))
		}
	}
	return notes
}
