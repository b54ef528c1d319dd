// Package answer classifies a receiver's answer: by the connector's rules, and else by its status and headers.
// It does no I/O.
package answer

import (
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/services/dispatcher/internal/connector"
)

// StatusKind is the outcome table of HTTP. A request is addressed if it names a recipient or a record.
func StatusKind(a connector.Answer, addressed bool) connector.Kind {
	asksToWait := a.Header["Retry-After"] != nil
	switch a.Status {
	case http.StatusTooManyRequests:
		return connector.Throttled
	case http.StatusForbidden:
		if left := readAllowance(a.Header, time.Time{}); asksToWait || left.Known && left.Remaining == 0 {
			return connector.Throttled
		}
		return connector.Fault
	case http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusProxyAuthRequired:
		return connector.Fault
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return connector.Dead
	case http.StatusGone:
		if addressed {
			return connector.Dead
		}
		return connector.Disable
	}
	switch {
	case a.Status/100 == 2:
		return connector.Delivered
	case a.Status/100 == 5 && asksToWait:
		return connector.Throttled
	}
	return connector.Retry
}

// Classifier applies one connector's settings to its answers. The zero value has no rules.
type Classifier struct {
	rules           []Rule
	recipientLimits bool
}

// NewClassifier compiles the rules. urlNamesRecipient decides whose limits answers report, unless throttles does.
func NewClassifier(outcomes []config.Outcome, throttles config.Throttles, urlNamesRecipient bool) (Classifier, error) {
	c := Classifier{recipientLimits: throttles == config.ThrottlesRecipient || throttles == "" && urlNamesRecipient}
	for i, o := range outcomes {
		rule, err := compile(o)
		if err != nil {
			return Classifier{}, fmt.Errorf("outcomes[%d]: %w", i, err)
		}
		c.rules = append(c.rules, rule)
	}
	return c, nil
}

// Decide returns the outcome, all but its Detail, and the rule that gave its Kind. With no rule, the Kind is byDefault.
func (c *Classifier) Decide(a connector.Answer, byDefault connector.Kind, now time.Time) (out connector.Outcome, rule *Rule) {
	out = connector.Outcome{Kind: byDefault, Status: a.Status, TimedOut: a.TimedOut}
	for i := range c.rules {
		if c.rules[i].matches(a) {
			rule = &c.rules[i]
			out.Kind, out.Hold = rule.then, rule.hold
			break
		}
	}
	if left := readAllowance(a.Header, now); left.Reset > 0 {
		out.Allowance = left
	}
	if out.Kind == connector.Throttled {
		wait := retryAfter(a.Header, now)
		if wait == 0 && out.Allowance.Remaining == 0 {
			wait = out.Allowance.Reset
		}
		out.Hold = max(out.Hold, wait)
	}
	out.Recipient = c.recipientLimits && (out.Kind == connector.Throttled || out.Allowance.Known)
	return out, rule
}

// NeedsRest reports whether a rule needs more of an answer than has been read: its body, or a header that is nil.
func (c *Classifier) NeedsRest(a connector.Answer) bool {
	for i := range c.rules {
		switch r := &c.rules[i]; {
		case r.timeout || r.Status != 0 && r.Status != a.Status:
		case a.Header == nil && len(r.header) > 0:
			return true
		case r.matchesHeader(a.Header):
			return r.Body != nil
		}
	}
	return false
}
