package config

import (
	"iter"
	"slices"

	"github.com/sluice/sluice/pkg/wire"
)

// OnEnd sends a [wire.Ending] for each message of a route that ends.
type OnEnd struct {
	Route  string              `json:"route" rule:"required,name,short" doc:"The route that gets the endings."`
	To     string              `json:"to,omitzero" rule:"max=255" doc:"Their recipient, for a route that needs one."`
	States []wire.MessageState `json:"states,omitzero" rule:"min=1,enum=delivered|dead|expired|cancelled" doc:"Only these endings. Default: all."`
}

// Wants reports whether an ending in that state is sent.
func (o *OnEnd) Wants(state wire.MessageState) bool {
	return len(o.States) == 0 || slices.Contains(o.States, state)
}

// OnHealth sends a [wire.HealthChange] when one of a route's connectors changes its state.
type OnHealth struct {
	Route string `json:"route" rule:"required,name,short" doc:"The route that is told."`
	To    string `json:"to,omitzero" rule:"max=255" doc:"The recipient, for a route that needs one."`
}

// History says what history keeps of a route. See [Route.Keeps].
type History struct {
	Keep     *bool `json:"keep,omitzero" rule:"short" doc:"Keep an entry for each request and ending. Default: true."`
	Payloads bool  `json:"payloads,omitzero" doc:"Also keep each message's payload, so that it can be read and sent again."`
}

// Keeps reports whether history keeps the route's entries, and its payloads.
func (r *Route) Keeps() (entries, payloads bool) {
	h := r.History
	return h == nil || h.Keep == nil || *h.Keep, h != nil && h.Payloads
}

// NamedRoutes yields each route that this one sends notices to, after the field that names it.
func (r *Route) NamedRoutes() iter.Seq2[string, string] {
	return func(yield func(field, route string) bool) {
		if r.OnEnd != nil && !yield("on_end", r.OnEnd.Route) || r.OnHealth == nil {
			return
		}
		yield("on_health", r.OnHealth.Route)
	}
}
