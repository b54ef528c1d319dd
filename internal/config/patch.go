package config

import (
	"context"
	"slices"
	"time"
)

// EditRoute stores what edit makes of the named route, and reports whether that is new. edit is given the latest config,
// and returns a route as [ParseRoute] does. Edits take turns. A route of the config file is refused.
func (s *Store) EditRoute(ctx context.Context, name string, edit func(*Snapshot) (*Route, error)) (route *Route, created bool, err error) {
	err = s.locked(ctx, func(l *lock) error {
		seen := s.key(entryKey(KindRoute, name))
		if route, err = edit(s.Current()); err != nil {
			return err
		}
		if err := checkOwner(s.Current(), seen, name, route); err != nil {
			return err
		}
		if seen.present && !seen.api {
			return fromFile(name)
		}
		value, err := encodeEntry(route, true)
		if err == nil {
			err = l.prepareRoute(ctx, name, route)
		}
		if err != nil {
			return err
		}
		revision, err := l.write(ctx, entryKey(KindRoute, name), value, seen.revision)
		if created = !seen.present; err != nil {
			return err
		}
		return s.reach(ctx, revision)
	})
	return route, created, err
}

func fromFile(route string) error {
	return conflict("the route %s comes from the config file: change it there, and apply the file", route)
}

// PatchRoute returns a route that was made through the API, with a JSON merge patch (RFC 7396) applied. A list is
// replaced whole, so connectors may also be an object, which patches each by its name and keeps its secrets.
func PatchRoute(name string, r *Route, patch []byte) (*Route, error) {
	if !r.FromAPI {
		return nil, fromFile(name)
	}
	changes, err := readJSON(patch)
	if err != nil {
		return nil, &Error{Problems: []Problem{{Reason: err.Error()}}}
	}
	if changes.shape != mapping {
		return nil, &Error{Problems: []Problem{{Reason: "a patch is a JSON object with the settings to change, and null for those to remove"}}}
	}
	root := encode(r)
	if byName := changes.get("connectors"); byName != nil && byName.shape == mapping {
		byName.shape, byName.members = list, patchConnectors(root.get("connectors"), byName)
	}
	return ParseRoute(name, mergePatch(root, changes).appendJSON(nil, forStore))
}

func patchConnectors(connectors, patch *node) []*node {
	for _, c := range connectors.members {
		c.key = c.get("name").text
	}
	connectors.shape = mapping
	patched := mergePatch(connectors, patch).members
	for _, c := range patched {
		if c.shape == mapping && c.get("name") == nil {
			c.put("name", &node{shape: scalar, text: c.key})
		}
	}
	return patched
}

// mergePatch changes target, which may be nil, and returns the result.
func mergePatch(target, patch *node) *node {
	if patch.shape != mapping {
		return patch
	}
	if target == nil || target.shape != mapping {
		target = &node{shape: mapping, key: patch.key}
	}
	index := make(map[string]int, len(target.members))
	for i, m := range target.members {
		index[m.key] = i
	}
	removed := map[*node]bool{}
	for _, change := range patch.members {
		removed[change] = change.shape == empty
		if i, known := index[change.key]; !known {
			index[change.key] = len(target.members)
			target.members = append(target.members, mergePatch(nil, change))
		} else {
			target.members[i] = mergePatch(target.members[i], change)
		}
	}
	target.members = slices.DeleteFunc(target.members, func(m *node) bool { return removed[m] })
	return target
}

// OldSecret is a signing secret that has been replaced, and is still used for a time.
type OldSecret struct {
	Secret Secret `json:"secret" rule:"required" doc:"The signing key."`
	Until  string `json:"until" rule:"required" doc:"When it stops being used, in RFC 3339."`
}

// End is when the secret stops being used.
func (o OldSecret) End() time.Time {
	end, _ := time.Parse(time.RFC3339, o.Until) // it was checked; the zero time has passed
	return end
}

func (c checker) oldSecrets(path string, h *HTTP) {
	for i, old := range h.OldSecrets {
		at := item(child(path, "old_secrets"), i)
		if old.Until != "" && old.End().IsZero() {
			c.add(at+".until", old.Until, "must be a time such as 2027-01-31T09:00:00Z")
		}
		if key, _ := old.Secret.Resolve(); old.Secret.IsPlain() {
			if _, err := SigningKey(key); err != nil {
				c.add(at+".secret", "", "%v", err)
			}
		}
	}
	if len(h.OldSecrets) > 0 && len(h.Secret) == 0 {
		c.add(child(path, "old_secrets"), "", "goes only with secret")
	}
}

// maxOldSecrets is the bound on [HTTP.OldSecrets].
const maxOldSecrets = 8

// RotateSecret returns a route that was made through the API, with its http connectors signing with secret. Those that they
// had stay in use for overlap at most, and kept says whether there are any.
func RotateSecret(name string, r *Route, secret string, now time.Time, overlap time.Duration) (rotated *Route, kept bool, err error) {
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
			h.OldSecrets = append(h.OldSecrets, OldSecret{current, end.UTC().Format(time.RFC3339Nano)})
		}
		for i, old := range h.OldSecrets {
			if old.End().After(end) {
				h.OldSecrets[i].Until = end.UTC().Format(time.RFC3339Nano)
			}
		}
		h.OldSecrets = slices.DeleteFunc(h.OldSecrets, func(old OldSecret) bool { return !old.End().After(now) })
		if len(h.OldSecrets) > maxOldSecrets {
			return nil, false, conflict("%d old secrets of the route %s are still in use: wait for their overlap to end, or give an overlap of 0s", maxOldSecrets, name)
		}
		h.Secret, signs, kept = []Secret{Plain(secret)}, true, kept || len(h.OldSecrets) > 0
	}
	if !signs {
		return nil, false, conflict("the route %s has no http connector, so nothing of it is signed", name)
	}
	return rotated, kept, nil
}
