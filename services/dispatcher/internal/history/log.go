package history

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/pkg/delayq"
)

// Limits say when the oldest entries go.
type Limits struct {
	For   time.Duration
	Bytes int64
}

// Log is one shard's history. One goroutine writes to it, through its [Writer], and any may search.
type Log struct {
	log     journal.Log
	limits  Limits
	current atomic.Pointer[contents] // nil until a writer has been opened
	opened  chan struct{}            // closed once one has
}

// New returns the history that lies in log.
func New(log journal.Log, limits Limits) *Log {
	return &Log{log: log, limits: limits, opened: make(chan struct{})}
}

// await returns what the log holds, once a writer has found that out. Until then, "nothing" would be a wrong answer.
func (l *Log) await(ctx context.Context) (*contents, error) {
	select {
	case <-l.opened:
		return l.current.Load(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// contents is what the log holds at one moment. It never changes once searches can see it.
type contents struct {
	// first and last have no records. last.seq is 0 in a new log.
	first, last pack
	// closed are the segments whose indexes are stored, oldest first, and open is the one after them.
	closed []segment
	open   segment
	index  index
}

// segment is the packs from first up to end. If it is closed, its pages start at end.
type segment struct {
	first, end uint64
	// to is the time of its last entry.
	to delayq.Instant
}

// bytesFrom is what the log holds from that pack on.
func (c *contents) bytesFrom(p *pack) int64 { return c.last.total + c.last.size - p.total }

// fetch returns a pack, or the zero pack if it is gone or damaged.
func (l *Log) fetch(ctx context.Context, seq uint64) (pack, error) {
	e, err := journal.Fetch(ctx, l.log, seq)
	if errors.Is(err, journal.ErrNotFound) {
		err = nil
	}
	return decodePack(e), err
}

// fetchFrom returns the head of the first pack from seq on that can be read, or else c's last.
func (l *Log) fetchFrom(ctx context.Context, c *contents, seq uint64) (pack, error) {
	for ; seq < c.last.seq; seq++ {
		if p, err := l.fetch(ctx, seq); p.seq != 0 || err != nil {
			p.records = nil
			return p, err
		}
	}
	return c.last, nil
}

// firstWhere returns the first pack that passes a test, which all that follow it pass too; or else the last pack.
func (l *Log) firstWhere(ctx context.Context, c *contents, passes func(*pack) bool) (pack, error) {
	found := c.last
	for low, high := c.first.seq, c.last.seq; low < high; {
		middle := low + (high-low)/2
		switch p, err := l.fetchFrom(ctx, c, middle); {
		case err != nil:
			return found, err
		case passes(&p):
			found, high = p, middle
		default:
			low = p.seq + 1
		}
	}
	return found, nil
}

// readLayout finds a log's last pack and its segments. It leaves the index empty.
func (l *Log) readLayout(ctx context.Context) (*contents, error) {
	x, err := journal.Measure(ctx, l.log)
	if err != nil {
		return nil, err
	}
	c := &contents{open: segment{first: x.Last + 1, end: x.Last + 1}}
	// lastBefore passes over what is damaged.
	lastBefore := func(end uint64) (p pack, err error) {
		for seq := end - 1; seq >= x.First() && p.seq == 0 && err == nil; seq-- {
			p, err = l.fetch(ctx, seq)
		}
		p.records = nil
		return p, err
	}
	c.last, err = lastBefore(x.Last + 1)
	if err != nil {
		return nil, err
	}
	if c.last.seq != 0 && c.last.page != pages {
		c.open.first, c.open.to = c.last.segment, c.last.to
	}
	for end := c.open.first; ; {
		p, err := lastBefore(end)
		if err != nil {
			return nil, err
		}
		if p.seq == 0 {
			break
		}
		c.closed, end = append(c.closed, segment{first: p.segment, end: end - min(pages, end), to: p.to}), p.segment
	}
	slices.Reverse(c.closed)
	c.last.seq = x.Last
	c.first, err = l.fetchFrom(ctx, c, x.First())
	return c, err
}
