package configcheck

import (
	"iter"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/config/document"
	"github.com/sluice/sluice/internal/render"
	"github.com/sluice/sluice/internal/suggest"
	"github.com/sluice/sluice/pkg/wire"
)

func (c checker) route(path string, r *config.Route) {
	checkSize(c, path, r)
	if r.Bundle != nil && r.Bundle.MaxBytes > config.MaxBundleBytes {
		c.Add(document.Child(path, "bundle.max_bytes"), r.Bundle.MaxBytes.String(), "must be at most %s", config.Size(config.MaxBundleBytes))
	}
	if r.Source != nil {
		c.source(document.Child(path, "source"), r.Source)
	}
	c.subscribe(document.Child(path, "subscribe"), r.Subscribe)
	c.history(document.Child(path, "history"), r.History)
	if r.ContentType != "" {
		if err := wire.CheckContentType(r.ContentType); err != nil {
			c.Add(document.Child(path, "content_type"), r.ContentType, "%v", err)
		}
	}
	c.forwardHeaders(document.Child(path, "forward_headers"), r.ForwardHeaders)
	names, active := map[string]bool{}, false
	for i := range r.Connectors {
		conn, at := &r.Connectors[i], document.Item(document.Child(path, "connectors"), i)
		if names[conn.Name] {
			c.Add(at+".name", conn.Name, "another connector of this route has this name")
		}
		names[conn.Name], active = true, active || !conn.Standby
		c.connector(at, conn)
		c.reserve(at, conn.Pace())
	}
	c.patterns(path, r)
	if !active {
		c.Add(document.Child(path, "connectors"), "", "at least one connector must not be a standby")
	}
}

func (c checker) source(path string, s *config.Source) {
	if strings.ContainsAny(s.Stream, `.*>/\`) || config.HasSpace(s.Stream) {
		c.Add(path+".stream", s.Stream, `a stream's name has no spaces and none of . * > / \`)
	}
	if s.Subject != "" && !config.ValidSubject(s.Subject) {
		c.Add(path+".subject", s.Subject, "a subject is words joined by dots, with no spaces; * stands for a word, and a final > for the rest")
	}
	c.template(path+".to", render.Text, s.To, sourceFields)
	c.template(path+".id", render.Text, s.ID, sourceFields)
	if s.ID != "" && !config.IsTemplate(s.ID) {
		c.Add(path+".id", s.ID, `is the same for every message, so only the first would be delivered; write a template, such as "{{.payload.order_id}}"`)
	}
}

func (c checker) forwardHeaders(path string, patterns []string) {
	for i, pattern := range patterns {
		switch {
		case !wire.ValidHeaderName(pattern) || strings.Contains(strings.TrimSuffix(pattern, "*"), "*"):
			// It is not shown: it may be a whole header, with its value.
			c.Add(document.Item(path, i), "", "must be a header's name such as X-Request-Id, or a prefix such as ce-*")
		case !config.MayForward(pattern):
			c.Add(document.Item(path, i), pattern, "is never forwarded: it is a credential, or belongs to the way in; a connector's own headers can set it")
		}
	}
}

func (c checker) history(path string, h *config.History) {
	if h != nil && h.Keep != nil && !*h.Keep && h.Payloads {
		c.Add(document.Child(path, "payloads"), "", "needs keep: a payload is kept with its entry")
	}
}

// routeReferences checks the routes to which the route of that name sends notices, among those that find knows.
func (c checker) routeReferences(path, name string, r *config.Route, find func(string) *config.Route, known iter.Seq[string]) {
	for field, target := range r.NamedRoutes() {
		if target != "" && target != name && find(target) == nil && !c.Full() {
			c.Add(document.Child(path, field), target, "no such route; %s", suggest.Hint(target, slices.Sorted(known)))
		}
	}
	// Each ending is a message that ends in turn, so a cycle would never stop.
	chain := []string{name}
	for next := r; next != nil && next.OnEnd != nil; next = find(next.OnEnd.Route) {
		if slices.Contains(chain[1:], next.OnEnd.Route) {
			return // a cycle that this route only leads into, which is reported where it lies
		}
		chain = append(chain, next.OnEnd.Route)
		if next.OnEnd.Route == name {
			c.Add(document.Child(path, "on_end"), r.OnEnd.Route, "makes a cycle, in which each ending would cause another: %s", strings.Join(chain, " -> "))
			return
		}
		if len(chain) > maxEndChain {
			c.Add(document.Child(path, "on_end"), r.OnEnd.Route, "leads through more than %d routes, each of which has an on_end", maxEndChain)
			return
		}
	}
}

// maxEndChain bounds how many messages one ending can lead to.
const maxEndChain = 8

// chainThrough refuses a new on_end that makes too long a chain of the routes whose endings lead to this one.
// It names none of them, as the route's author may not see them.
func (c checker) chainThrough(snapshot *config.Snapshot, name string, r *config.Route) {
	old := snapshot.Route(name)
	if old == nil || r.OnEnd == nil || old.OnEnd != nil && old.OnEnd.Route == r.OnEnd.Route {
		return
	}
	length := 1
	for next := r; next != nil && next.OnEnd != nil && length <= maxEndChain; next = snapshot.Route(next.OnEnd.Route) {
		length++
	}
	for _, next := range snapshot.Routes() {
		for before := 1; next != nil && next.OnEnd != nil && before <= maxEndChain; before, next = before+1, snapshot.Route(next.OnEnd.Route) {
			if next.OnEnd.Route == name && before+length > maxEndChain {
				c.Add("on_end", r.OnEnd.Route, "makes a chain of more than %d routes, with those whose endings lead to this one", maxEndChain)
				return
			}
		}
	}
}

func (c checker) subscribe(path string, s *config.Subscribe) {
	if s == nil {
		return
	}
	for i, pattern := range s.Topics {
		if err := wire.CheckTopicPattern(pattern); err != nil {
			c.Add(document.Item(document.Child(path, "topics"), i), pattern, "%v", err)
		}
	}
	c.template(document.Child(path, "when"), render.Text, s.When, eventFields)
	if s.When != "" && !config.IsTemplate(s.When) {
		c.Add(document.Child(path, "when"), "", `must be a template that prints true or false, such as '{{gt .payload.amount 100}}'`)
	}
}

// tenant checks a route's tenant, and that the route has one of that tenant's names.
func (c checker) tenant(path, name string, r *config.Route) {
	switch prefix := wire.TenantPrefix(r.Tenant); {
	case r.Tenant == "":
	case !wire.ValidTenant(r.Tenant):
		c.Add(document.Child(path, "tenant"), r.Tenant, wire.TenantRule)
	case !strings.HasPrefix(name, prefix) || name == prefix:
		c.Add(document.Child(path, "tenant"), r.Tenant, "the name of this tenant's route must start with %s, as in %shooks", prefix, prefix)
	}
}
