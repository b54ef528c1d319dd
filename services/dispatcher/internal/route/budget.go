package route

import (
	"sync/atomic"
)

// Budget shares a process's sockets, and its memory for requests in flight, among the routes of all its shards.
// It is safe for concurrent use.
//
// A route may always have one request. It may have more while it holds less than is left of half the budget, or
// of three quarters if its replies are quick. So slow routes share their half evenly, and cannot crowd out the rest.
type Budget struct {
	total, least int64
	used         atomic.Int64
}

// NewBudget returns a budget of that many bytes and sockets.
func NewBudget(bytes int64, sockets int) *Budget {
	return &Budget{total: bytes, least: max(bytes/int64(sockets), 1)}
}

// weight is what a request of that size counts for: its share of the sockets, or of the bytes if that is more.
func (b *Budget) weight(bytes int64) int64 { return max(bytes, b.least) }

func (b *Budget) add(weight int64) { b.used.Add(weight) }

func (b *Budget) allows(held int64, quick bool) bool {
	limit := b.total / 2
	if quick {
		limit += b.total / 4
	}
	return held == 0 || held < limit-b.used.Load()
}
