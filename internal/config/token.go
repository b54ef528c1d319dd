package config

import (
	"maps"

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

// Revocations counts the times that all of the tenant's issued tokens have been revoked.
func (s *Snapshot) Revocations(tenant string) int { return s.revocations.byName[tenant] }
