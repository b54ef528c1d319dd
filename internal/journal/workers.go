package journal

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/clock"
)

// cutInterval spaces the cuts of a log, as each costs the store an fsync or more.
const cutInterval = 500 * time.Millisecond

// channels join the loop to the goroutines that do its I/O.
type channels struct {
	input   <-chan Entry
	commits chan<- Commit
}

func (o *Owner) start(ctx context.Context) channels {
	input, commits, cuts := make(chan Entry), make(chan Commit, 1), make(chan Cuts, 1)
	from := o.machine.NextInput()
	cuts <- o.machine.Cuts()
	allowed := cuts
	if o.shard.Tail != nil {
		allowed = o.shard.Tail.cuts
	}
	o.workers.Go(func() { o.read(ctx, from, input) })
	o.workers.Go(func() { o.commit(ctx, commits, cuts) })
	o.workers.Go(func() { o.cut(ctx, allowed) })
	return channels{input, commits}
}

func (o *Owner) read(ctx context.Context, from uint64, input chan<- Entry) {
	err := o.shard.Input.Read(ctx, from, func(e Entry) bool {
		select {
		case input <- e:
			return true
		case <-ctx.Done():
			return false
		}
	})
	if err != nil {
		o.fail(fmt.Errorf("reading the input: %w", err))
	}
}

func (o *Owner) commit(ctx context.Context, commits <-chan Commit, cuts chan Cuts) {
	stored := func(time.Time) { o.machine.Stored() }
	for {
		select {
		case <-ctx.Done():
			return
		case c := <-commits:
			began := time.Now()
			if err := Store(ctx, o.shard.Journal, c); err != nil {
				o.fail(err)
				return
			}
			o.Post(stored)
			o.hooks.Committed(len(c.Data), time.Since(began))
			offerCuts(cuts, c.Cuts)
		}
	}
}

// offerCuts replaces what a channel of one sender holds, as only the newest cuts matter.
func offerCuts(to chan Cuts, cuts Cuts) {
	select {
	case <-to:
	default:
	}
	to <- cuts
}

// cut carries out the cuts that commits on disk allow, so it is safe even for an owner that has been fenced.
func (o *Owner) cut(ctx context.Context, cuts <-chan Cuts) {
	var done, want Cuts
	for {
		if done == want || len(cuts) > 0 {
			select {
			case want = <-cuts:
			case <-ctx.Done():
				return
			}
			continue
		}
		if want.Input != done.Input && o.shard.Input.Cut(ctx, want.Input) == nil {
			done.Input = want.Input
		}
		if want.Journal != done.Journal && o.shard.Journal.Cut(ctx, want.Journal) == nil {
			done.Journal = want.Journal
		}
		if want.Upstream != done.Upstream && o.shard.Upstream.Cut(ctx, want.Upstream) == nil {
			done.Upstream = want.Upstream
		}
		if clock.Pause(ctx, cutInterval) != nil {
			return
		}
	}
}

func (o *Owner) mark(ctx context.Context, log Log) {
	o.workers.Go(func() {
		if seq, err := PublishMarker(ctx, log); err == nil {
			o.Post(func(time.Time) { o.machine.MarkerStored(seq) })
		}
	})
}

func (o *Owner) clean(ctx context.Context, c *Cleaning) {
	o.workers.Go(func() {
		if c.Fetch(ctx) == nil {
			o.cleanSome(c)
		}
	})
}

// cleanSome has the loop do a part of c, and then ask for the next.
func (o *Owner) cleanSome(c *Cleaning) {
	o.Post(func(now time.Time) {
		if done, err := o.machine.Clean(now, c); err != nil {
			o.failed = err
		} else if !done {
			o.cleanSome(c)
		}
	})
}
