package protocol

import (
	"strconv"

	"github.com/sluice/sluice/pkg/wire"
)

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

// LogSubject is the subject of one shard's log.
func LogSubject(n wire.Namespace, log Log, shard int) string {
	return string(n) + ".internal." + string(log) + "." + strconv.Itoa(shard)
}

// QuerySubject is the subject on which the owner of a shard answers.
func QuerySubject(n wire.Namespace, service wire.Service, shard int) string {
	return string(n) + ".internal.query." + string(service) + "." + strconv.Itoa(shard)
}

// LeasesSubject is the subject on which a service's replicas say that its leases have changed hands,
// and are asked whether they are alive.
func LeasesSubject(n wire.Namespace, service wire.Service) string {
	return string(n) + ".internal.leases." + string(service)
}

// FormatSubject is the subject on which the processes that read no newer format version than this one give their names.
func FormatSubject(n wire.Namespace, version uint64) string {
	return string(n) + ".internal.format." + strconv.FormatUint(version, 10)
}

// HealthSubject is the subject on which processes tell each other what is stuck.
func HealthSubject(n wire.Namespace) string { return string(n) + ".internal.health" }

// AuditSubject is the subject of the audit log.
func AuditSubject(n wire.Namespace) string { return string(n) + ".internal.audit" }

// QuarantineSubject is the subject under which packs that could not be decoded are kept.
func QuarantineSubject(n wire.Namespace) string { return string(n) + ".internal.aside" }

// InboxPrefix prefixes the subjects on which Sluice receives replies.
func InboxPrefix(n wire.Namespace) string { return string(n) + ".internal.inbox" }

// LogStream names the stream of one shard's log.
func LogStream(n wire.Namespace, log Log, shard int) string {
	return n.Name(string(log) + "_" + strconv.Itoa(shard))
}
