package intake

import (
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/pkg/wire"
)

// mayBeForwarded stands for the [config.Route.Forwards] of subscribers that are not known yet. Its pattern is in lower case,
// as HTTP/2 and CloudEvents spell a name.
func mayBeForwarded(name string) (pattern string, ok bool) {
	return strings.ToLower(name), config.MayForward(name)
}

// forwarded returns, by name, the headers that forwards keeps.
func (p Publish) forwarded(forwards func(name string) (pattern string, ok bool)) (kept wire.Headers) {
	for name, values := range p.Header {
		pattern, ok := forwards(name)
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
