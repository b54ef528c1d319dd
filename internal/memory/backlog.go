package memory

// What the parts of a backlog count for, in bytes, beside their text. Nothing can be refused once it is accepted, so
// each counts from the start for what it takes once it has failed, or for a ticket, once it has escalated.
const (
	PerMessage   = 376
	PerRecipient = 136
	PerTag       = 96
	PerTicket    = 640
	// DuePerTicket is the part of that which is for a due event on its way, so that a wave of tickets has room for its own.
	DuePerTicket = 256
)

// Message is the most that a message adds to the backlog, which is when no other has its recipient or its tag.
func Message(to, tag string) int64 {
	size := PerMessage
	if to != "" {
		size += PerRecipient + len(to)
	}
	if tag != "" {
		size += PerTag + len(tag)
	}
	return int64(size)
}

// Tickets is what so many tickets count for, whose records take that many bytes in all.
func Tickets(count, bytes int64) int64 { return count*PerTicket + bytes + bytes/8 }

// Of the backlog's memory that the others leave, a route or policy may fill these parts: by what senders submit, by
// tickets' repeats, and by tickets' other messages. So a route that senders have filled still takes notices.
const (
	SenderShare = 7.0 / 8
	RepeatShare = 15.0 / 16
	NoticeShare = 31.0 / 32
)

// Fits reports whether one route or policy may hold that much, when all together then hold total. However many others
// are full, each may hold a little, for which the limit is stretched by a sixteenth.
func Fits(holds, total, limit int64, share float64) bool {
	return float64(holds) <= share*float64(limit-(total-holds)) || holds <= limit/256 && total <= limit+limit/16
}
