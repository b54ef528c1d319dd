package configcheck

import (
	"slices"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/document"
	"github.com/sluice/sluice/pkg/wire"
)

func (c checker) tokens(tokens map[string]*config.Token) {
	owners := map[string]string{}
	for name, t := range config.Sorted(tokens) {
		path := document.Child("tokens", name)
		checkSize(c, path, t)
		for _, secret := range t.Secret {
			written := string(config.Encode(&secret).JSON())
			if owner, taken := owners[written]; taken && owner != name && !secret.IsZero() {
				c.Add(document.Child(path, "secret"), "", "the token %s has the same secret, and a secret is one token's", owner)
			}
			owners[written] = name
		}
		if t.Tenant != "" && !wire.ValidTenant(t.Tenant) {
			c.Add(document.Child(path, "tenant"), t.Tenant, wire.TenantRule)
		}
		if t.Tenant != "" && len(t.Policies) > 0 {
			c.Add(document.Child(path, "policies"), "", "a tenant's token reaches no policy: tickets have no tenant")
		}
		c.tokenList(path, "routes", t.Routes, wire.ValidPattern, "must be a route's name, in which * stands for any characters")
		c.tokenList(path, "policies", t.Policies, wire.ValidPattern, "must be a policy's name, in which * stands for any characters")
		c.tokenList(path, "topics", t.Topics, config.ValidTopicPattern, config.TopicPatternRule)
	}
}

// tokenList checks one of the lists that narrow a token. One that is written and empty must not be taken for one
// that is absent, which would leave the token with everything.
func (c checker) tokenList(token, key string, list []string, valid func(string) bool, rule string) {
	path := document.Child(token, key)
	if _, written := c.lines[path]; written && len(list) == 0 && !c.silenced[path] {
		c.Add(path, "", "is empty: name at least one, or leave it out")
	}
	if i := slices.IndexFunc(list, func(text string) bool { return !valid(text) }); i >= 0 {
		c.Add(document.Item(path, i), list[i], "%s", rule)
	}
}
