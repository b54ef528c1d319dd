package config

import (
	"strings"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

// Subscribe says of which events a route gets a copy.
type Subscribe struct {
	Topics []string `json:"topics" rule:"required,min=1,max=256" doc:"Topics such as invoice.paid. A * stands for one word, and a final > for all that follow."`
	When   string   `json:"when,omitzero" doc:"A template over .topic, .tenant, .id, .to, .headers and .payload: a copy is made if it prints true."`
}

const subscriberKeepsDead = 30 * day

// SampleTopic returns a topic that the route subscribes to, or "" if it has no subscribe.
func (r *Route) SampleTopic() string {
	if r.Subscribe == nil {
		return ""
	}
	return strings.NewReplacer(wire.AnyToken, "sample", wire.AnyTokens, "sample").Replace(r.Subscribe.Topics[0])
}

// KeepsDead returns how long the route's dead letters are kept, or 0 for ever.
func (r *Route) KeepsDead() time.Duration {
	if r.KeepDead == 0 && r.Subscribe != nil {
		return subscriberKeepsDead
	}
	return r.KeepDead.Std()
}
