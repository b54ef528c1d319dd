package config

import (
	"iter"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/render"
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

// targets yields each route that this one sends notices to, after the field that names it.
func (r *Route) targets() iter.Seq2[string, string] {
	return func(yield func(field, route string) bool) {
		if r.OnEnd != nil && !yield("on_end", r.OnEnd.Route) || r.OnHealth == nil {
			return
		}
		yield("on_health", r.OnHealth.Route)
	}
}

func (c checker) history(path string, h *History) {
	if h != nil && h.Keep != nil && !*h.Keep && h.Payloads {
		c.add(child(path, "payloads"), "", "needs keep: a payload is kept with its entry")
	}
}

// referToRoutes checks the routes to which the route of that name sends notices, among those that find knows.
func (c checker) referToRoutes(path, name string, r *Route, find func(string) *Route, known iter.Seq[string]) {
	for field, target := range r.targets() {
		if target != "" && target != name && find(target) == nil && !c.full() {
			c.add(child(path, field), target, "no such route; %s", suggest(target, slices.Sorted(known)))
		}
	}
	// Each ending is a message that ends in turn, so a cycle would never stop.
	chain := []string{name}
	for next := r; next != nil && next.OnEnd != nil; next = find(next.OnEnd.Route) {
		if slices.Contains(chain[1:], next.OnEnd.Route) {
			return // a cycle that this route only leads into, which is reported where it lies
		}
		if chain = append(chain, next.OnEnd.Route); next.OnEnd.Route == name {
			c.add(child(path, "on_end"), r.OnEnd.Route, "makes a cycle, in which each ending would cause another: %s", strings.Join(chain, " -> "))
			return
		}
		if len(chain) > maxEndChain {
			c.add(child(path, "on_end"), r.OnEnd.Route, "leads through more than %d routes, each of which has an on_end", maxEndChain)
			return
		}
	}
}

// maxEndChain bounds how many messages one ending can lead to.
const maxEndChain = 8

// answerFields are the top-level fields that a capture can read.
var answerFields = []string{"answer", "headers", "status"}

func (c checker) capture(path string, templates map[string]string) {
	for name, source := range sorted(templates) {
		c.template(child(path, name), render.Text, source, answerFields)
	}
}
