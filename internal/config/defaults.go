package config

import (
	"cmp"
	"math"
	"net"
	"net/http"
	"net/netip"
	"time"
)

// DefaultPriority is the priority of a level that names none.
const DefaultPriority = 3

// Ceilings that the rest of Sluice may rely on.
const (
	MaxBundleBytes = 8 << 20
	MaxTimeout     = 10 * time.Minute
)

const (
	defaultBundleMessages = 100
	defaultBundleBytes    = 256 << 10
	defaultGiveUp         = 5 * day
	defaultTimeout        = 15 * time.Second
	// A relay may scan a mail before it answers, and giving up early makes a duplicate.
	defaultSMTPTimeout = time.Minute

	minInFlight     = 8
	maxInFlight     = 1024
	unpacedInFlight = 256
)

// BreachLevel returns the policy's breach level, or nil.
func (p *Policy) BreachLevel() *Level {
	for i := range p.Levels {
		if p.Levels[i].Breach {
			return &p.Levels[i]
		}
	}
	return nil
}

// Mutes reports whether an ack leaves the clock running, and stops only notices.
func (p *Policy) Mutes() bool { return p.Ack == AckMute || p.Ack == "" && p.BreachLevel() != nil }

// RetryDelays returns the wait before each retry. It is empty if the route
// does not retry. The caller owns the slice.
func (r *Route) RetryDelays() []time.Duration {
	if r.Retry == nil {
		return []time.Duration{
			5 * time.Second, 30 * time.Second, 5 * time.Minute, 30 * time.Minute,
			2 * time.Hour, 5 * time.Hour, 10 * time.Hour, 14 * time.Hour, 20 * time.Hour, 24 * time.Hour,
		}
	}
	delays := make([]time.Duration, len(r.Retry.Delays))
	for i, d := range r.Retry.Delays {
		delays[i] = d.Std()
	}
	return delays
}

// GiveUp returns how long messages wait while the route delivers nothing.
func (r *Route) GiveUp() time.Duration { return cmp.Or(r.GiveUpAfter.Std(), defaultGiveUp) }

// BundleLimits returns the most messages, and bytes, in one request.
func (r *Route) BundleLimits() (messages, bytes int) {
	if r.Bundle == nil {
		return 1, defaultBundleBytes
	}
	return cmp.Or(r.Bundle.MaxMessages, defaultBundleMessages), cmp.Or(int(r.Bundle.MaxBytes), defaultBundleBytes)
}

// BundleWait returns how long a destination's first message waits for others to join it.
func (r *Route) BundleWait() time.Duration {
	if r.Bundle == nil {
		return 0
	}
	return r.Bundle.Wait.Std()
}

// Flips returns the route's fixed num_flips, or 0 if it adapts.
func (r *Route) Flips() int {
	if r.Bundle == nil {
		return 0
	}
	return r.Bundle.Flips
}

// Kind returns "http", "slack", "smtp", "nats" or "stdout".
func (c *Connector) Kind() string {
	switch {
	case c.HTTP != nil:
		return "http"
	case c.Slack != nil:
		return "slack"
	case c.SMTP != nil:
		return "smtp"
	case c.NATS != nil:
		return "nats"
	}
	return "stdout"
}

// EffectiveRate returns the connector's pace: the zero Rate if it has none.
func (c *Connector) EffectiveRate() Rate {
	if c.Rate.IsZero() && c.Slack != nil {
		return Rate{N: 1, Per: time.Second}
	}
	return c.Rate
}

// HasLimit reports whether any rate or quota binds the requests of c, which is one of the route's connectors.
func (r *Route) HasLimit(c *Connector) bool {
	return !r.Rate.IsZero() || !r.DestinationRate.IsZero() || !c.EffectiveRate().IsZero() || len(c.Quota) > 0 || c.Limit != ""
}

// InFlight returns the most requests that the connector may have under way.
func (c *Connector) InFlight() int {
	rate := c.EffectiveRate()
	switch {
	case c.MaxInFlight > 0:
		return c.MaxInFlight
	case rate.IsZero():
		return unpacedInFlight
	}
	return int(min(max(math.Ceil(rate.PerSecond()), minInFlight), maxInFlight))
}

// Timeout returns the longest that one request may take.
func (c *Connector) Timeout() time.Duration {
	var set Duration
	switch {
	case c.HTTP != nil:
		set = c.HTTP.Timeout
	case c.Slack != nil:
		set = c.Slack.Timeout
	case c.NATS != nil:
		set = c.NATS.Timeout
	case c.SMTP != nil:
		return cmp.Or(c.SMTP.Timeout.Std(), defaultSMTPTimeout)
	}
	return cmp.Or(set.Std(), defaultTimeout)
}

// Outcomes returns the connector's rules for judging answers.
func (c *Connector) Outcomes() []Outcome {
	switch {
	case c.HTTP != nil:
		return c.HTTP.Outcomes
	case c.SMTP != nil:
		return c.SMTP.Outcomes
	}
	return nil
}

// CountsCost reports whether the connector's rate and quotas count the
// messages' cost, rather than requests.
func (c *Connector) CountsCost() bool { return c.Counts == CountCost }

// EffectiveMethod returns the request method, in upper case, or its template.
func (h *HTTP) EffectiveMethod() string { return cmp.Or(h.Method, http.MethodPost) }

// Mode returns how the connection is encrypted. Unless told otherwise, only a
// relay on this machine, with no TLS settings, is spoken to in the clear.
func (s *SMTP) Mode() TLSMode {
	host, port, _ := net.SplitHostPort(s.Address)
	addr, _ := netip.ParseAddr(host)
	switch {
	case s.TLSMode != "":
		return s.TLSMode
	case port == "465":
		return TLSImplicit
	case s.TLS == nil && (host == "localhost" || addr.IsLoopback()):
		return TLSNone
	}
	return TLSStartTLS
}
