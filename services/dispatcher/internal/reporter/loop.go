package reporter

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/health"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

const (
	// storeEvery spaces the packs of history, as each costs an fsync.
	storeEvery = 100 * time.Millisecond
	// lastPassTimeout bounds passing on what is left when the shard's owner has stopped. Its successor does the rest.
	lastPassTimeout = 2 * time.Second
	// retryPause follows a pass that has failed.
	retryPause = time.Second
)

// Reporter is the loop that runs a [Reader].
type Reporter struct {
	config  Config
	clock   clock.Clock
	work    *health.Work
	syncNow chan struct{}

	mu       sync.Mutex
	progress Progress
	changed  chan struct{}
}

// Progress is how far a reporter has come.
type Progress struct {
	// Commit is the last that has been passed on and stored. Notices changes whenever any are published.
	Commit, Notices uint64
}

// New returns a reporter that has yet to Start. It sets c.Now. work is told of passes that fail.
func New(c Config, clock clock.Clock, work *health.Work) *Reporter {
	c.Now = clock.Now
	return &Reporter{config: c, clock: clock, work: work, syncNow: make(chan struct{}, 1), changed: make(chan struct{})}
}

// Start has the journal followed until ctx ends, or stop is called. stop returns once what is committed has been passed on.
func (r *Reporter) Start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() { r.run(ctx, stopped) })
	return func() {
		defer cancel()
		defer time.AfterFunc(lastPassTimeout, cancel).Stop()
		close(stopped)
		running.Wait()
	}
}

func (r *Reporter) run(ctx context.Context, stopped <-chan struct{}) {
	for {
		switch err := r.follow(ctx, stopped); {
		case err == nil, ctx.Err() != nil:
			return
		case errors.Is(err, journal.ErrFenced): // the last owner's reporter was still at work
			_ = clock.Pause(ctx, storeEvery)
		default:
			r.work.Tried(err)
			_ = clock.Pause(ctx, retryPause)
		}
	}
}

func (r *Reporter) follow(ctx context.Context, stopped <-chan struct{}) error {
	reader, err := Open(ctx, r.config)
	if err != nil {
		return err
	}
	trim, pause := r.clock.NewTimer(), time.NewTimer(0)
	defer trim.Set(time.Time{})
	defer pause.Stop()
	for last := false; ; {
		published := reader.notices.published
		stored, err := reader.CatchUp(ctx, r.config.Tail.Last())
		if err == nil {
			err = reader.writer.Trim(ctx, r.clock.Now())
		}
		if err != nil || last {
			return err
		}
		r.advance(reader.read.Seq, reader.notices.published-published)
		trim.Set(record.TimeOf(reader.writer.TrimAt()))

		grown, pauseOver := r.config.Tail.Grown(), (<-chan time.Time)(nil)
		if stored {
			pause.Reset(storeEvery)
			grown, pauseOver = nil, pause.C
		}
		select {
		case <-grown:
		case <-pauseOver:
		case <-r.syncNow:
		case <-trim.C():
		case <-stopped:
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *Reporter) advance(commit, notices uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress = Progress{commit, r.progress.Notices + notices}
	close(r.changed)
	r.changed = make(chan struct{})
}

// Progress returns how far the reporter has come.
func (r *Reporter) Progress() Progress {
	p, _ := r.watch()
	return p
}

func (r *Reporter) watch() (Progress, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.progress, r.changed
}

// Sync returns once all that has been committed is in history, or ctx has ended.
func (r *Reporter) Sync(ctx context.Context) (Progress, error) {
	for wanted := max(r.config.Tail.Last(), 1); ; {
		p, changed := r.watch()
		if p.Commit >= wanted {
			return p, nil
		}
		if r.config.Tail.Last() > 0 {
			select {
			case r.syncNow <- struct{}{}:
			default:
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return p, ctx.Err()
		}
	}
}
