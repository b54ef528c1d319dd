package answer

import (
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// Rule is one of a connector's outcomes, compiled.
type Rule struct {
	Status  int                       // 0 for any
	Body    *regexp.Regexp            // nil for any
	header  map[string]*regexp.Regexp // by canonical name
	timeout bool
	then    connector.Kind
	hold    time.Duration
}

var kinds = map[config.Then]connector.Kind{
	config.ThenDelivered: connector.Delivered,
	config.ThenThrottled: connector.Throttled,
	config.ThenRetry:     connector.Retry,
	config.ThenDead:      connector.Dead,
	config.ThenConnector: connector.Fault,
	config.ThenDisable:   connector.Disable,
}

func compile(o config.Outcome) (r Rule, err error) {
	r = Rule{Status: o.Status, header: map[string]*regexp.Regexp{}, timeout: o.Timeout, then: kinds[o.Then], hold: o.Hold.Std()}
	for name, pattern := range o.Header {
		r.header[http.CanonicalHeaderKey(name)], err = regexp.Compile(pattern)
		if err != nil {
			return r, err
		}
	}
	if o.BodyMatches != "" {
		r.Body, err = regexp.Compile(o.BodyMatches)
	}
	return r, err
}

func (r *Rule) matches(a connector.Answer) bool {
	return r.timeout == a.TimedOut && (r.Status == 0 || r.Status == a.Status) && r.matchesHeader(a.Header) &&
		(r.Body == nil || r.Body.Match(a.Body))
}

func (r *Rule) matchesHeader(h http.Header) bool {
	for name, pattern := range r.header {
		if !slices.ContainsFunc(h[name], pattern.MatchString) {
			return false
		}
	}
	return true
}
