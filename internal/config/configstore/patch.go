package configstore

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/configcheck"
	"github.com/sluice/sluice/internal/config/configfile"
	"github.com/sluice/sluice/internal/config/document"
)

// PatchRoute returns a route that was made through the API, with a JSON merge patch (RFC 7396) applied. A list is
// replaced whole, so connectors may also be an object, which patches each by its name and keeps its secrets.
func PatchRoute(name string, r *config.Route, patch []byte) (*config.Route, error) {
	if !r.FromAPI {
		return nil, errFromFile(name)
	}
	changes, err := document.ReadJSON(patch)
	if err != nil {
		return nil, &configcheck.Error{Problems: []configcheck.Problem{{Reason: err.Error()}}}
	}
	if changes.Shape != document.Mapping {
		return nil, &configcheck.Error{Problems: []configcheck.Problem{{Reason: "a patch is a JSON object with the settings to change, and null for those to remove"}}}
	}
	root := config.Encode(r)
	if byName := changes.Get("connectors"); byName != nil && byName.Shape == document.Mapping {
		byName.Shape, byName.Members = document.List, patchConnectors(root.Get("connectors"), byName)
	}
	return configfile.ParseRoute(name, document.MergePatch(root, changes).JSON())
}

func patchConnectors(connectors, patch *document.Node) []*document.Node {
	for _, c := range connectors.Members {
		c.Key = c.Get("name").Text
	}
	connectors.Shape = document.Mapping
	patched := document.MergePatch(connectors, patch).Members
	for _, c := range patched {
		if c.Shape == document.Mapping && c.Get("name") == nil {
			c.Put("name", &document.Node{Shape: document.Scalar, Text: c.Key})
		}
	}
	return patched
}

// RotateSecret returns a route that was made through the API, with its http connectors signing with secret. Those that they
// had stay in use for overlap at most, and kept says whether there are any.
func RotateSecret(name string, r *config.Route, secret string, now time.Time, overlap time.Duration) (rotated *config.Route, kept bool, err error) {
	if rotated, err = PatchRoute(name, r, []byte("{}")); err != nil {
		return nil, false, err
	}
	end, signs := now.Add(overlap), false
	for _, c := range rotated.Connectors {
		h := c.HTTP
		if h == nil {
			continue
		}
		for _, current := range h.Secret {
			h.OldSecrets = append(h.OldSecrets, config.OldSecret{Secret: current, Until: end.UTC().Format(time.RFC3339Nano)})
		}
		for i, old := range h.OldSecrets {
			if old.End().After(end) {
				h.OldSecrets[i].Until = end.UTC().Format(time.RFC3339Nano)
			}
		}
		h.OldSecrets = slices.DeleteFunc(h.OldSecrets, func(old config.OldSecret) bool { return !old.End().After(now) })
		if len(h.OldSecrets) > config.MaxOldSecrets {
			return nil, false, conflict("%d old secrets of the route %s are still in use: wait for their overlap to end, or give an overlap of 0s", config.MaxOldSecrets, name)
		}
		h.Secret, signs, kept = []config.Secret{config.Plain(secret)}, true, kept || len(h.OldSecrets) > 0
	}
	if !signs {
		return nil, false, conflict("the route %s has no http connector, so nothing of it is signed", name)
	}
	return rotated, kept, nil
}
