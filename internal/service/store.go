package service

// MaxCopying is about the most that the cleaners write again before the logs are next cut.
const MaxCopying = 256 << 20

// cleanedLogs is how many of a shard's logs keep garbage: main, progress and tickets.
const cleanedLogs = 3

const minGarbageAllowance = 256 << 10

// StoreShares is how a deployment divides --max-store, in bytes, over all of its shards.
type StoreShares struct {
	Limit int64

	// These are for the streams that drop their oldest: due events, and the shards' history.
	Due, History int64
	// Logs is what those leave. All that follows lies in the logs.
	Logs int64

	// Audit is for the audit log, which drops its oldest too. It comes out of the reserve for writes that are never refused.
	Audit int64

	// GarbageAllowance is the garbage that one log may hold before it is worth cleaning: little beside the limit, but enough
	// that work which is about to finish is seldom copied. TotalGarbageAllowance is that of all the logs.
	GarbageAllowance, TotalGarbageAllowance int64
	// RememberedIDs is for ended messages.
	RememberedIDs int64
	// Capacity is the live bytes that the logs can hold beside those: waiting messages, dead letters and tickets.
	Capacity int64

	// These are the most that some things may take of the capacity: the text of failures, due events that wait for their
	// stream, the outcomes of forgotten tickets, and the commands for tickets that have not been opened.
	Answers, DueBacklog, Outcomes, Unopened int64
}

// DivideStore shares out a limit.
func DivideStore(limit int64, shards int) StoreShares {
	s := StoreShares{Limit: limit, Due: limit / 16, History: limit / 10, DueBacklog: limit / 16, Outcomes: limit / 32, Unopened: limit / 64}
	s.Audit = limit / 128
	s.Logs = limit - s.Due - s.History

	s.GarbageAllowance = min(max(limit/int64(32*shards), minGarbageAllowance), 32<<20)
	s.TotalGarbageAllowance = cleanedLogs * int64(shards) * s.GarbageAllowance
	s.RememberedIDs = min(limit/16, 160_000_000)
	// A sixteenth is reserved for writes that are never refused, such as acks. A log may hold as much garbage as live
	// bytes, and cleaning it copies the live ones first.
	room := s.Logs - limit/16 - min(s.TotalGarbageAllowance, limit/2) - s.RememberedIDs
	s.Capacity = max(room/3, (room-MaxCopying)/2)
	s.Answers = s.Capacity / 8
	return s
}

// Store is how this deployment divides its store.
func (e *Env) Store() StoreShares { return DivideStore(e.MaxStore, e.Broker.Shards) }

// garbageAllowance is the garbage that this process leaves in one log. Recovery holds a record in memory until it reads the
// one that made it garbage, so this must be small beside the memory too.
func (e *Env) garbageAllowance() int64 {
	return min(e.Store().GarbageAllowance, max(e.Memory.Backlog/int64(32*e.Broker.Shards), minGarbageAllowance))
}
