// Package wire holds what crosses a process boundary: subjects, messages, tickets and queries.
// It does no I/O.
package wire

import (
	"hash/crc32"
	"strconv"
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

// Log names a kind of log. Each shard has one stream of each kind.
type Log string

// The logs.
const (
	LogMain     Log = "main"     // accepted messages, with their payloads, and controls; many writers
	LogBundles  Log = "bundles"  // the bundler's journal, which points into main
	LogProgress Log = "progress" // the dispatcher's journal
	LogHistory  Log = "history"  // what the dispatcher has done, for people to search
	LogCommands Log = "commands" // accepted ticket commands; many writers
	LogTickets  Log = "tickets"  // the escalator's journal
)

// Logs lists every kind of log.
func Logs() []Log {
	return []Log{LogMain, LogBundles, LogProgress, LogHistory, LogCommands, LogTickets}
}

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

// Log is the subject of one shard's log.
func (n Namespace) Log(log Log, shard int) string {
	return string(n) + ".internal." + string(log) + "." + strconv.Itoa(shard)
}

// Query is the subject on which the owner of a shard answers.
func (n Namespace) Query(service Service, shard int) string {
	return string(n) + ".internal.query." + string(service) + "." + strconv.Itoa(shard)
}

// Leases is the subject on which a service's replicas say that its leases have changed hands.
func (n Namespace) Leases(service Service) string {
	return string(n) + ".internal.leases." + string(service)
}

// Format is the subject on which the processes that read no newer format version than this one give their names.
func (n Namespace) Format(version uint64) string {
	return string(n) + ".internal.format." + strconv.FormatUint(version, 10)
}

// Health is the subject on which processes tell each other what is stuck.
func (n Namespace) Health() string { return string(n) + ".internal.health" }

// Audit is the subject of the audit log.
func (n Namespace) Audit() string { return string(n) + ".internal.audit" }

// Aside is the subject under which packs that could not be decoded are kept.
func (n Namespace) Aside() string { return string(n) + ".internal.aside" }

// Inbox prefixes the subjects on which Sluice receives replies.
func (n Namespace) Inbox() string { return string(n) + ".internal.inbox" }

// DueStream names the stream that keeps due events.
func (n Namespace) DueStream() string { return n.Name("due") }

// LogStream names the stream of one shard's log.
func (n Namespace) LogStream(log Log, shard int) string {
	return n.Name(string(log) + "_" + strconv.Itoa(shard))
}

// Name is the name of a stream, bucket or consumer within the namespace.
func (n Namespace) Name(part string) string { return strings.ToUpper(string(n) + "_" + part) }

// Shard says which of n shards holds a route, or a ticket's key. It is part of the stored format.
func Shard(name string, n int) int { return shardOfHash(shardHash(name), n) }

// A CRC is linear, so names that differ in one digit would share its low bits: mix, and take the high ones.
func shardHash(name string) uint32 { return crc32.ChecksumIEEE(textBytes(name)) * 0x9E3779B1 }

func shardOfHash(hash uint32, n int) int { return int(uint64(hash) * uint64(n) >> 32) }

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
