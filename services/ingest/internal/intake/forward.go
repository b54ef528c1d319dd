package intake

import (
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
)

// forwarded returns, by name, the headers that the route keeps.
func (p Publish) forwarded(route *config.Route) (kept wire.Headers) {
	for name, values := range p.Header {
		pattern, ok := route.Forwards(name)
		if !ok || p.OverHTTP && httpguts.HeaderValuesContainsToken(p.Header["Connection"], name) { // which makes it hop-by-hop
			continue
		}
		if p.OverHTTP {
			name = spelledAs(pattern, name)
		}
		for _, value := range values {
			kept = append(kept, wire.Header{Name: name, Value: value})
		}
	}
	slices.SortStableFunc(kept, func(a, b wire.Header) int { return strings.Compare(a.Name, b.Name) })
	return kept
}

// spelledAs gives a name the case of the pattern that matched it, since NATS and JSON mind the case.
func spelledAs(pattern, name string) string {
	prefix := strings.TrimSuffix(pattern, "*")
	if prefix != "" && prefix == strings.ToLower(prefix) {
		return strings.ToLower(name)
	}
	return prefix + name[len(prefix):]
}
