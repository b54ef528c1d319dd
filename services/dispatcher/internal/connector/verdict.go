package connector

import (
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/sluice/sluice/internal/config"
)

// statusKind is the outcome table for a status alone. A request is addressed if it names a recipient or a record.
func statusKind(status int, hasRetryAfter, addressed bool) Kind {
	switch {
	case status == http.StatusGone && addressed:
		return Dead
	case status == http.StatusGone:
		return Disable
	case status/100 == 2:
		return Delivered
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable && hasRetryAfter:
		return Throttled
	case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity:
		return Dead
	}
	return Retry
}

// rules are a connector's `outcomes`, which come before the table.
type rules []rule

type rule struct {
	status int            // 0 for any
	body   *regexp.Regexp // nil for any
	then   Kind
	hold   time.Duration
}

var verdicts = map[config.Then]Kind{
	config.ThenDelivered: Delivered, config.ThenThrottled: Throttled, config.ThenRetry: Retry, config.ThenDead: Dead,
	config.ThenConnector: Fault, config.ThenDisable: Disable,
}

func compileRules(outcomes []config.Outcome) (rules, error) {
	var rs rules
	for i, o := range outcomes {
		r := rule{status: o.Status, then: verdicts[o.Then], hold: o.Hold.Std()}
		if o.BodyMatches != "" {
			var err error
			if r.body, err = regexp.Compile(o.BodyMatches); err != nil {
				return nil, fmt.Errorf("outcomes[%d].body_matches: %w", i, err)
			}
		}
		rs = append(rs, r)
	}
	return rs, nil
}

func (r rule) covers(status int) bool { return r.status == 0 || r.status == status }

// needBody reports whether an answer with this status cannot be judged without its body.
func (rs rules) needBody(status int) bool {
	for _, r := range rs {
		if r.covers(status) {
			return r.body != nil
		}
	}
	return false
}

// match returns the first rule that the answer meets.
func (rs rules) match(status int, body []byte) (rule, bool) {
	for _, r := range rs {
		if r.covers(status) && (r.body == nil || r.body.Match(body)) {
			return r, true
		}
	}
	return rule{}, false
}
