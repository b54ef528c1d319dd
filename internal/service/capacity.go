package service

const (
	// CleanedLogs is how many of a shard's logs keep garbage: main, progress and tickets.
	CleanedLogs = 3
	// MaxCopying is about the most that the cleaners write again before the logs are next cut.
	MaxCopying = 256 << 20
)

// Capacity is the live bytes that a store of that limit can hold, when its logs together may keep that much slack.
// A log may hold as much garbage as live bytes, and cleaning it copies the live ones first. A sixteenth is kept for
// what always passes.
func Capacity(limit, allSlack int64) int64 {
	room := limit - limit/16 - min(allSlack, limit/2)
	return max(room/3, (room-MaxCopying)/2)
}

// Capacity is that of this deployment's store.
func (e *Env) Capacity() int64 {
	return Capacity(e.MaxStore, CleanedLogs*int64(e.Broker.Shards)*e.Slack())
}
