package wire

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxTopicTokens is how many tokens a topic may have.
const MaxTopicTokens = 16

// AllTenants, as an event's tenant, reaches the subscribers of every tenant.
const AllTenants = "*"

// The wildcards of a topic pattern.
const (
	AnyToken  = "*"
	AnyTokens = ">" // one or more, at the end
)

// IsEvent reports whether the message goes to the subscribers of its topic, and not to one route.
func (m *Message) IsEvent() bool { return m.Route == "" && m.Topic != "" }

// CheckTopic returns nil if an event may have that topic.
func CheckTopic(topic string) error {
	if strings.ContainsAny(topic, AnyToken+AnyTokens) {
		return errors.New("cannot hold * or >, which are for a route's subscribe")
	}
	return CheckTopicPattern(topic)
}

// CheckTopicPattern returns nil if a route may subscribe to that pattern.
func CheckTopicPattern(pattern string) error {
	if len(pattern) > MaxText || strings.Count(pattern, ".") >= MaxTopicTokens {
		return fmt.Errorf("is at most %d bytes, in %d tokens", MaxText, MaxTopicTokens)
	}
	for rest, more := pattern, true; more; {
		var token string
		token, rest, more = strings.Cut(rest, ".")
		switch {
		case token == "" || !utf8.ValidString(token) || strings.ContainsFunc(token, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }):
			return errors.New("must be words joined by dots, with no spaces, such as invoice.paid")
		case len(token) > 1 && strings.ContainsAny(token, AnyToken+AnyTokens), token == AnyTokens && more:
			return errors.New("a * stands for one whole word, as in invoice.*, and a final > for all that follow")
		}
	}
	return nil
}

// checkAddress checks the route, the topic and the tenant.
func (m *Message) checkAddress() error {
	switch {
	case m.Route == "" && m.Topic == "":
		return &FieldError{"route", "is required, or topic in its place"}
	case m.Route != "" && !ValidName(m.Route):
		return CheckName("route", m.Route)
	case m.Tenant != "" && m.Tenant != AllTenants && !ValidTenant(m.Tenant):
		return &FieldError{"tenant", TenantRule}
	case m.Topic == "":
		return nil
	}
	if err := CheckTopic(m.Topic); err != nil {
		return &FieldError{"topic", err.Error()}
	}
	return nil
}

// Skipped names a copy of an event that was not accepted, as its subscriber was over its share of the store or of memory.
type Skipped struct {
	ID    string `json:"id"`
	Route string `json:"route"`
}

// SkippedReason is what history says of such a copy.
const SkippedReason = "the route had no room for it in its share of the store or of memory"
