package config

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/pkg/wire"
)

var (
	// traceHeaders are forwarded without being named, except to a tenant, who is outside the trace.
	traceHeaders = []string{wire.HeaderTraceParent, wire.HeaderTraceState}
	// neverForwarded are patterns for the headers that belong to the way in, and for credentials.
	neverForwarded = []string{
		"connection", "keep-alive", "proxy-*", "te", "trailer", "transfer-encoding", "upgrade", "http2-settings", "expect", "accept-encoding",
		"host", "content-*", "forwarded", "x-forwarded-*", "x-real-ip", "nats-*", "sluice-*", "webhook-*",
		"*authorization", "*cookie", "*api-key", "*apikey", "*-token", "*-secret", "*-password",
	}
)

// Forwards reports whether the route keeps and sends on a header, and returns the pattern that says so.
func (r *Route) Forwards(name string) (pattern string, ok bool) {
	if pattern, ok = matchHeader(traceHeaders, name); ok && r.Tenant == "" {
		return pattern, true
	}
	if pattern, ok = matchHeader(r.ForwardHeaders, name); !ok {
		return "", false
	}
	return pattern, MayForward(name)
}

// MayForward reports whether any route could forward a header.
func MayForward(name string) bool {
	_, never := matchHeader(neverForwarded, name)
	return !never
}

// KeepForwarded drops the headers of m that the route does not forward. If the rest are past the limits, it
// returns a [*wire.FieldError].
func (r *Route) KeepForwarded(m *wire.Message) error {
	m.Headers = slices.DeleteFunc(m.Headers, func(h wire.Header) bool {
		_, ok := r.Forwards(h.Name)
		return !ok
	})
	return m.Headers.CheckSize()
}

// matchHeader returns the first pattern that matches the name, in any case. A * may start or end a pattern.
func matchHeader(patterns []string, name string) (string, bool) {
	i := slices.IndexFunc(patterns, func(pattern string) bool {
		if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
			return strings.EqualFold(name[:min(len(name), len(prefix))], prefix)
		}
		if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
			return strings.EqualFold(name[max(len(name)-len(suffix), 0):], suffix)
		}
		return strings.EqualFold(name, pattern)
	})
	if i < 0 {
		return "", false
	}
	return patterns[i], true
}
