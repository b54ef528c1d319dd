package config

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/sluice/sluice/pkg/wire"
)

// Token lets whoever has its secret make some of the API's calls.
type Token struct {
	Secret   []Secret          `json:"secret" rule:"required,min=1,max=8" doc:"What the caller sends as its bearer token; several during a rotation."`
	May      []wire.Permission `json:"may" rule:"required,min=1,enum=send|read|operate|configure" doc:"The kinds of call that it may make."`
	Routes   []string          `json:"routes,omitzero" rule:"min=1,max=256" doc:"Narrows it to these routes; * stands for any characters."`
	Topics   []string          `json:"topics,omitzero" rule:"min=1,max=256" doc:"Narrows it to publishing and subscribing to these topics; wildcards are allowed."`
	Policies []string          `json:"policies,omitzero" rule:"min=1,max=256" doc:"Narrows it to these policies; * stands for any characters."`
	Tenant   string            `json:"tenant,omitzero" doc:"Narrows it to this tenant's routes, and forces the tenant on all that it makes or sends."`
}

func (c checker) tokens(tokens map[string]*Token) {
	owners := map[string]string{}
	for name, t := range sorted(tokens) {
		path := child("tokens", name)
		fits(c, path, t)
		for _, secret := range t.Secret {
			written := string(encode(&secret).appendJSON(nil, forStore))
			if owner, taken := owners[written]; taken && owner != name && !secret.IsZero() {
				c.add(child(path, "secret"), "", "the token %s has the same secret, and a secret is one token's", owner)
			}
			owners[written] = name
		}
		if t.Tenant != "" && !wire.ValidTenant(t.Tenant) {
			c.add(child(path, "tenant"), t.Tenant, wire.TenantRule)
		}
		if t.Tenant != "" && len(t.Policies) > 0 {
			c.add(child(path, "policies"), "", "a tenant's token reaches no policy: tickets have no tenant")
		}
		c.tokenList(path, "routes", t.Routes, wire.ValidPattern, "must be a route's name, in which * stands for any characters")
		c.tokenList(path, "policies", t.Policies, wire.ValidPattern, "must be a policy's name, in which * stands for any characters")
		c.tokenList(path, "topics", t.Topics, ValidTopicPattern, TopicPatternRule)
	}
}

// tokenList checks one of the lists that narrow a token. One that is written and empty must not be taken for one
// that is absent, which would leave the token with everything.
func (c checker) tokenList(token, key string, list []string, valid func(string) bool, rule string) {
	path := child(token, key)
	if _, written := c.lines[path]; written && len(list) == 0 && !c.bad[path] {
		c.add(path, "", "is empty: name at least one, or leave it out")
	}
	if i := slices.IndexFunc(list, func(text string) bool { return !valid(text) }); i >= 0 {
		c.add(item(path, i), list[i], "%s", rule)
	}
}

// TopicPatternRule says in words what [ValidTopicPattern] takes.
const TopicPatternRule = "a topic is up to 16 words joined by dots, with no spaces; * stands for a word, and a final > for the rest"

// ValidTopicPattern reports whether a token can name text among its topics.
func ValidTopicPattern(text string) bool { return wire.CheckTopicPattern(text) == nil }

// Tokens returns the config's tokens, by name. The caller must not change the map.
func (s *Snapshot) Tokens() map[string]*Token { return s.tokens.byName }

// SameTokens reports whether the two snapshots have the same tokens.
func (s *Snapshot) SameTokens(other *Snapshot) bool {
	return s == other || maps.Equal(s.tokens.byName, other.tokens.byName)
}

// kindRevocations keys how often a tenant's tokens have been revoked. Like overrides, it is no part of the config file.
const kindRevocations Kind = "revocations"

// Revocations counts the times that all of the tenant's issued tokens have been revoked.
func (s *Snapshot) Revocations(tenant string) int { return s.revocations.byName[tenant] }

func (d *draft) loadRevocations(tenant string, data []byte) error {
	n, err := strconv.Atoi(string(data))
	if err == nil {
		d.revocations.set(tenant, n)
	}
	return err
}

// RevokeTokens adds one to a valid tenant's [Snapshot.Revocations].
func (s *Store) RevokeTokens(ctx context.Context, tenant string) error {
	key := entryKey(kindRevocations, tenant)
	return s.locked(ctx, func(l *lock) error {
		revision, err := l.write(ctx, key, []byte(strconv.Itoa(s.Current().Revocations(tenant)+1)), s.key(key).revision)
		if err != nil {
			return err
		}
		return s.reach(ctx, revision)
	})
}
