// Package answer judges a receiver's answer: by the connector's rules, and else by its status and headers.
// It does no I/O.
package answer

import (
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// StatusKind is the outcome table for a status alone. A request is addressed if it names a recipient or a record.
func StatusKind(status int, hasRetryAfter, addressed bool) connector.Kind {
	switch {
	case status == http.StatusGone && addressed:
		return connector.Dead
	case status == http.StatusGone:
		return connector.Disable
	case status/100 == 2:
		return connector.Delivered
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable && hasRetryAfter:
		return connector.Throttled
	case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity:
		return connector.Dead
	}
	return connector.Retry
}

// Rules are a connector's `outcomes`, which come before the table.
type Rules []Rule

// Rule is one of a connector's outcomes.
type Rule struct {
	Status int            // 0 for any
	Body   *regexp.Regexp // nil for any
	Then   connector.Kind
	Hold   time.Duration
}

var kinds = map[config.Then]connector.Kind{
	config.ThenDelivered: connector.Delivered, config.ThenThrottled: connector.Throttled, config.ThenRetry: connector.Retry, config.ThenDead: connector.Dead,
	config.ThenConnector: connector.Fault, config.ThenDisable: connector.Disable,
}

// Compile returns the rules of a config.
func Compile(outcomes []config.Outcome) (Rules, error) {
	var rs Rules
	for i, o := range outcomes {
		r := Rule{Status: o.Status, Then: kinds[o.Then], Hold: o.Hold.Std()}
		if o.BodyMatches != "" {
			var err error
			if r.Body, err = regexp.Compile(o.BodyMatches); err != nil {
				return nil, fmt.Errorf("outcomes[%d].body_matches: %w", i, err)
			}
		}
		rs = append(rs, r)
	}
	return rs, nil
}

func (r Rule) covers(status int) bool { return r.Status == 0 || r.Status == status }

// NeedBody reports whether an answer with this status cannot be judged without its body.
func (rs Rules) NeedBody(status int) bool {
	for _, r := range rs {
		if r.covers(status) {
			return r.Body != nil
		}
	}
	return false
}

// Match returns the first rule that the answer meets.
func (rs Rules) Match(status int, body []byte) (Rule, bool) {
	for _, r := range rs {
		if r.covers(status) && (r.Body == nil || r.Body.Match(body)) {
			return r, true
		}
	}
	return Rule{}, false
}
