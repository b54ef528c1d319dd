package journal

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/clock"
)

const (
	// DrainTimeout bounds a clean stop. What is unfinished by then is recovered as after a crash. It outlasts a
	// request's default time-out, and leaves a process that has 30 s the time to close.
	DrainTimeout = 18 * time.Second
	// commitDelay follows a commit of largeCommitRecords records or largeCommitBytes. See [Shard.DelayCommits].
	commitDelay        = 8 * time.Millisecond
	largeCommitRecords = 16
	largeCommitBytes   = 1 << 10
)

// ErrStopped is what [Owner.When] returns once the owner has ended.
var ErrStopped = errors.New("the shard's owner has stopped")

// Hooks tell the process what becomes of an owner. They may be called from any goroutine.
type Hooks struct {
	// Ready is called once the stage has recovered.
	Ready func()
	// Committed is called with the size and duration of each commit.
	Committed func(bytes int, took time.Duration)
	// Quarantine keeps a copy of an input entry that made no sense.
	Quarantine func(ctx context.Context, e Entry, reason error) error
}

// Owner is the loop that runs one shard's stage: it alone touches the stage, and does its I/O.
type Owner struct {
	shard Shard
	clock clock.Clock
	hooks Hooks

	mu     sync.Mutex
	posted []func(now time.Time)
	wake   chan struct{}
	done   chan struct{}

	// The rest belongs to the loop.
	machine *Machine
	waiters []waiter
	failed  error
	workers sync.WaitGroup
}

type waiter struct {
	ctx  context.Context
	mark Mark
	try  func(now time.Time) bool
	done chan error
}

// NewOwner returns an owner that has yet to Run. Post and When may be called at once.
func NewOwner(s Shard, c clock.Clock, h Hooks) *Owner {
	return &Owner{shard: s, clock: c, hooks: h, wake: make(chan struct{}, 1), done: make(chan struct{})}
}

// Post has fn run on the loop, followed by a Step. It never blocks. Once the owner has ended, fn is dropped.
func (o *Owner) Post(fn func(now time.Time)) {
	o.mu.Lock()
	o.posted = append(o.posted, fn)
	o.mu.Unlock()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// When runs try on the loop, after each Step, until it returns true. If consistent, the stage first reads up
// to a marker. After an error try may still run once, so the caller must leave alone what try writes.
func (o *Owner) When(ctx context.Context, consistent bool, try func(now time.Time) bool) error {
	w := waiter{ctx: ctx, try: try, done: make(chan error, 1)}
	o.Post(func(time.Time) {
		if consistent {
			w.mark = o.machine.journal.Mark()
		}
		o.waiters = append(o.waiters, w)
	})
	select {
	case err := <-w.done:
		return err
	case <-o.done:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run recovers the stage and runs it. When yield closes it drains and returns nil; when ctx ends it
// returns at once, as if it had crashed.
func (o *Owner) Run(ctx context.Context, yield <-chan struct{}, newStage func(*Journal) Stage) error {
	defer close(o.done)
	defer o.workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	o.workers.Go(func() {
		select {
		case <-yield:
			_ = clock.Pause(ctx, DrainTimeout)
			cancel()
		case <-ctx.Done():
		}
	})

	m, err := Recover(ctx, o.shard, o.clock.Now, newStage)
	if err != nil {
		return err
	}
	o.machine = m
	o.hooks.Ready()
	return o.loop(ctx, yield, o.start(ctx))
}

func (o *Owner) loop(ctx context.Context, yield <-chan struct{}, io channels) error {
	m, timer := o.machine, o.clock.NewTimer()
	defer timer.Set(time.Time{})
	// The delay is real time, like the fsyncs that it saves.
	delay, delaying := time.NewTimer(0), (<-chan time.Time)(nil)
	defer delay.Stop()
	var posted []func(time.Time)
	for o.failed == nil {
		now := o.clock.Now()
		wake, err := m.Step(now)
		if err != nil {
			return err
		}
		timer.Set(wake)
		o.waiters = slices.DeleteFunc(o.waiters, func(w waiter) bool { return o.answer(now, w) })
		if m.Drained(now) {
			return nil
		}
		if c, ok := m.TakeCleaning(); ok {
			o.clean(ctx, c)
		}
		if delaying == nil || m.journal.urgent() {
			if c, ok := m.TakeCommit(now); ok {
				io.commits <- c
				delaying = nil
				if o.shard.DelayCommits && c.large {
					delay.Reset(commitDelay)
					delaying = delay.C
				}
			}
		}
		if log, ok := m.TakeMarker(); ok {
			o.mark(ctx, log)
		}
		input := io.input
		if !m.WantsInput() {
			input = nil
		}

		if len(o.wake) > 0 || !wake.IsZero() && !wake.After(now) {
			runtime.Gosched() // a loop that never blocks would keep its core for 10 ms at a time
		}
		select {
		case e := <-input:
			o.consume(ctx, e)
		case <-o.wake:
			o.mu.Lock()
			posted, o.posted = o.posted, posted[:0]
			o.mu.Unlock()
			now = o.clock.Now()
			for _, fn := range posted {
				fn(now)
			}
			clear(posted)
		case <-timer.C():
		case <-delaying:
			delaying = nil
		case <-yield:
			yield = nil
			m.Yield(o.clock.Now())
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return o.failed
}

func (o *Owner) answer(now time.Time, w waiter) (finished bool) {
	switch {
	case w.ctx.Err() != nil:
		return true
	case !o.machine.journal.Reached(w.mark) || !w.try(now):
		return false
	}
	w.done <- nil
	return true
}

func (o *Owner) consume(ctx context.Context, e Entry) {
	rejected, err := o.machine.Consume(o.clock.Now(), e)
	if rejected != nil {
		if err = o.hooks.Quarantine(ctx, e, rejected); err != nil {
			err = fmt.Errorf("setting input %d aside: %w", e.Seq, err)
		}
	}
	o.failed = err
}

// fail ends the loop with err, from any goroutine.
func (o *Owner) fail(err error) { o.Post(func(time.Time) { o.failed = errors.Join(o.failed, err) }) }
