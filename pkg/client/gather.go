package client

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/pkg/wire"
)

const (
	// A batch takes no line that would put it over these. The server gives larger bodies less of its memory.
	maxBatchLines = 1000
	maxBatchBytes = 1 << 20
	// maxRequests is how many batches are in flight at once. With one, a request that hangs would hold up every caller.
	maxRequests = 2
)

// gatherer has concurrent callers' lines share requests. No line waits for others to come: one leaves at once if a
// request may start, and otherwise with all that have come by the time one may. Each caller blocks, so what waits is
// bounded by their number. Its goroutines end when nothing waits.
type gatherer struct {
	post func(ctx context.Context, lines []byte, count int) batchAnswer

	mu      sync.Mutex
	queue   []*batch // not started, oldest first; only the last takes more lines
	senders int
}

// batchAnswer has either a result for each line, or the failure of the request as a whole.
type batchAnswer struct {
	results    []wire.Result
	retryAfter time.Duration
	failure    *failure
}

// batch is one request. The gatherer's mutex guards it until it starts; then only callers changes.
type batch struct {
	lines   []*line
	bytes   int
	callers int                // that still wait for it
	cancel  context.CancelFunc // set when it starts

	done   chan struct{}
	answer batchAnswer // set before done is closed
}

// line is one caller's message.
type line struct {
	data  []byte
	index int // among its batch's results; set when that starts
}

// add queues a line. The caller then waits for the batch's done, or calls leave.
func (g *gatherer) add(l *line) *batch {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n := len(g.queue); n == 0 || len(g.queue[n-1].lines) == maxBatchLines || g.queue[n-1].bytes+len(l.data) > maxBatchBytes {
		g.queue = append(g.queue, &batch{done: make(chan struct{})})
		if g.senders < maxRequests {
			g.senders++
			go g.sendQueued()
		}
	}
	b := g.queue[len(g.queue)-1]
	b.lines, b.bytes, b.callers = append(b.lines, l), b.bytes+len(l.data), b.callers+1
	return b
}

// leave gives up on a line, and reports whether its request had started. If not, the line is never sent.
// A request goes on for as long as anyone waits for it.
func (g *gatherer) leave(b *batch, l *line) (started bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	b.callers--
	if b.cancel != nil {
		if b.callers == 0 {
			b.cancel()
		}
		return true
	}
	b.lines, b.bytes = slices.DeleteFunc(b.lines, func(other *line) bool { return other == l }), b.bytes-len(l.data)
	if b.callers == 0 {
		g.queue = slices.DeleteFunc(g.queue, func(other *batch) bool { return other == b })
	}
	return false
}

func (g *gatherer) sendQueued() {
	for {
		ctx, b := g.start()
		if b == nil {
			return
		}
		body := make([]byte, 0, b.bytes)
		for i, l := range b.lines {
			body, l.index = append(body, l.data...), i
		}
		b.answer = g.post(ctx, body, len(b.lines))
		b.cancel()
		close(b.done)
		runtime.Gosched() // so that those who were answered, and have more to send, can join the next batch
	}
}

// start takes the oldest batch. If there is none, the sender that asked must end.
func (g *gatherer) start() (ctx context.Context, b *batch) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.queue) == 0 {
		g.senders--
		return nil, nil
	}
	b = g.queue[0]
	g.queue = slices.Delete(g.queue, 0, 1)
	ctx, b.cancel = context.WithCancel(context.Background()) // it is no one caller's
	return ctx, b
}
