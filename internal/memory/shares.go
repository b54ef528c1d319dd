package memory

import (
	"math"
	"slices"

	"github.com/sluice/sluice/pkg/wire"
)

const mib = 1 << 20

// Shares is how a process divides its memory, in bytes.
type Shares struct {
	Limit int64
	// NATS is for the blocks of streams that an embedded NATS has in use, and 0 without one. See [Backpressure].
	NATS int64

	// MediumBodies and LargeBodies are for the bodies of HTTP requests. Their items take up to twice as much again.
	MediumBodies, LargeBodies int64
	// Published is for what has been published to ingest and is not yet answered, and Unstored for all that it is writing.
	Published, Unstored int64

	// Clients is how many connections the HTTP server may hold. Most are idle, and take little.
	Clients int

	// Packs is for the cache of payloads, and Requests for those on their way to receivers.
	Packs, Requests int64
	// RememberedIDs is for ended messages, and Answers for the text of the failures of waiting and dead ones.
	RememberedIDs, Answers int64

	// These are for due events that wait for their stream, the outcomes of forgotten tickets, and the commands for
	// tickets that have not been opened.
	DueBacklog, Outcomes, Unopened int64

	// Backlog is what is left for waiting messages, dead letters and tickets.
	Backlog int64
	// BacklogShared says that the process keeps both messages and tickets there.
	BacklogShared bool
}

// Divide shares out a limit for a process that runs those services, or all for none, and perhaps a NATS server.
func Divide(limit int64, services []wire.Service, embedsNATS bool) Shares {
	runs := func(s wire.Service) bool { return len(services) == 0 || slices.Contains(services, s) }
	var nats int64
	if embedsNATS {
		nats = min(limit/16, 256*mib)
	}
	left := limit - runtimeBytes - limit/garbagePart - nats
	// take gives a service one part in so many of the limit, but within bounds.
	take := func(s wire.Service, parts, least, most int64) int64 {
		share := min(max(limit/parts, least), most)
		if runs(s) {
			left -= share
		}
		return share
	}
	s := Shares{
		Limit:        limit,
		NATS:         nats,
		MediumBodies: take(wire.Ingest, 64, 2*mib, 32*mib),
		LargeBodies:  take(wire.Ingest, 32, wire.MaxRequest+1, 64*mib+4),
		Published:    take(wire.Ingest, 32, 4*mib, 512*mib),
		Unstored:     take(wire.Ingest, 64, 2*mib, 48*mib),
		Clients:      int(min(max(limit/(128<<10), 256), math.MaxInt32)),

		Packs:         take(wire.Dispatcher, 32, 4*mib, 128*mib),
		Requests:      take(wire.Dispatcher, 16, 4*mib, 256*mib),
		RememberedIDs: take(wire.Dispatcher, 24, 0, 160_000_000),
		Answers:       take(wire.Dispatcher, 64, 0, Unlimited),

		DueBacklog: take(wire.Escalator, 64, 0, 1024*mib),
		Outcomes:   take(wire.Escalator, 128, 0, 1024*mib),
		Unopened:   take(wire.Escalator, 512, 0, 128*mib),

		BacklogShared: runs(wire.Dispatcher) && runs(wire.Escalator),
	}
	s.Backlog = max(left, limit/16)
	return s
}

// What no share counts: Go's runtime, the config and what is being read from the logs; and garbage between collections.
const (
	runtimeBytes = 8 * mib
	garbagePart  = 16
)
