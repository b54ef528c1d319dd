package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/record"
)

const (
	// maxQueued bounds the bytes that wait in an Appender. Past it, Append refuses with [ErrBusy].
	maxQueued = 64 << 20
	// confirmTimeout is how long a pack is sent again before its writers are told. It outlasts an election.
	confirmTimeout = 12 * time.Second
)

var (
	// ErrBusy means that nothing was taken, as too much is waiting to be stored.
	ErrBusy = errors.New("too much is waiting to be stored")
	// ErrClosed means that the Appender has stopped.
	ErrClosed = errors.New("shutting down")
)

// Appender writes to a log that has many writers, committing in groups: one pack is in flight, and what
// arrives meanwhile forms the next. Records are stored in the order of the calls.
type Appender struct {
	log  Log
	name string
	wake chan struct{}

	mu     sync.Mutex
	queue  []appending
	queued int
	closed bool
}

type appending struct {
	records record.Records
	done    func(seq uint64, err error)
}

// NewAppender returns an appender under a writer's name of its own. It stores nothing until it is Run.
func NewAppender(log Log) *Appender {
	return &Appender{log: log, name: rand.Text()[:13], wake: make(chan struct{}, 1)}
}

// Append queues whole records, each within [record.MaxRecords], which must not change until done is called.
// done is called once, and must not block: with the sequence of the last record's pack once all are on
// disk, or with an error, after which any of them may be stored or not.
func (a *Appender) Append(records record.Records, done func(seq uint64, err error)) {
	var err error
	a.mu.Lock()
	switch {
	case a.closed:
		err = ErrClosed
	case a.queued > 0 && a.queued+len(records) > maxQueued:
		err = ErrBusy
	default:
		a.queue = append(a.queue, appending{records, done})
		a.queued += len(records)
	}
	a.mu.Unlock()
	if err != nil {
		done(0, err)
		return
	}
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

// Run stores what is appended until ctx ends, and then fails what is left.
func (a *Appender) Run(ctx context.Context) {
	var pack record.Encoder
	var finished []appending
	for number := uint64(1); ; {
		pack.Reset(pack.Encoded())
		record.Pack{Writer: a.name, Number: number}.EncodeTo(&pack)
		var count int
		count, finished = a.fill(&pack, finished[:0])
		if count == 0 && len(finished) == 0 {
			select {
			case <-a.wake:
				continue
			case <-ctx.Done():
				a.abandon(ErrClosed, true)
				return
			}
		}
		number += uint64(count)
		attempt, cancel := context.WithTimeout(ctx, confirmTimeout)
		seq, err := Publish(attempt, a.log, pack.Encoded())
		cancel()
		for _, f := range finished {
			f.done(seq, err)
		}
		clear(finished)
		if err != nil {
			// The next in the queue may have had its first part in that pack, and the rest have waited as long.
			a.abandon(err, false)
		}
	}
}

// fill moves records from the queue to the pack, and returns their number and the appends that it emptied.
func (a *Appender) fill(pack *record.Encoder, finished []appending) (count int, _ []appending) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range a.queue {
		q, end := &a.queue[i], 0
		for _, r := range q.records.From(0) {
			// Each pack costs an fsync, so it is as large as can be.
			if count > 0 && pack.Len()+end+len(r) > record.MaxRecords {
				break
			}
			end += len(r)
			count++
		}
		pack.Raw(q.records[:end])
		a.queued -= end
		q.records = q.records[end:]
		if len(q.records) > 0 {
			break
		}
		finished = append(finished, *q)
	}
	left := copy(a.queue, a.queue[len(finished):])
	clear(a.queue[left:])
	a.queue = a.queue[:left]
	return count, finished
}

func (a *Appender) abandon(err error, closed bool) {
	a.mu.Lock()
	queue := a.queue
	a.queue, a.queued, a.closed = nil, 0, closed
	a.mu.Unlock()
	for _, q := range queue {
		q.done(0, err)
	}
}
