package wire

import (
	"strings"
)

// Namespace prefixes every subject, stream and bucket of one deployment.
type Namespace string

// DefaultNamespace is used unless the operator names another.
const DefaultNamespace Namespace = "sluice"

// Service names one of the four services.
type Service string

// The services, in the order in which work passes through them.
const (
	Ingest     Service = "ingest"
	Escalator  Service = "escalator"
	Bundler    Service = "bundler"
	Dispatcher Service = "dispatcher"
)

// Services lists every service.
func Services() []Service { return []Service{Ingest, Escalator, Bundler, Dispatcher} }

// Send is the subject that takes messages for a route.
func (n Namespace) Send(route string) string { return string(n) + ".send." + route }

// Topic is the subject that takes events with that topic.
func (n Namespace) Topic(topic string) string { return string(n) + ".topic." + topic }

// Ticket is the subject that takes commands for a policy.
func (n Namespace) Ticket(policy string) string { return string(n) + ".ticket." + policy }

// Due is the subject of a policy's due events.
func (n Namespace) Due(policy string) string { return string(n) + ".due." + policy }

// Events is the subject on which a route's requests with that outcome are announced.
func (n Namespace) Events(outcome, route string) string {
	return string(n) + ".events." + outcome + "." + route
}

// DueStream names the stream that keeps due events.
func (n Namespace) DueStream() string { return n.Name("due") }

// Name is the name of a stream, bucket or consumer within the namespace.
func (n Namespace) Name(part string) string { return strings.ToUpper(string(n) + "_" + part) }

// ValidName reports whether s may name a route, connector, policy, calendar or namespace.
// Only such names ever go into a subject.
func ValidName(s string) bool {
	for _, c := range []byte(s) {
		if (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '_' && c != '-' {
			return false
		}
	}
	return len(s) >= 1 && len(s) <= 64
}
