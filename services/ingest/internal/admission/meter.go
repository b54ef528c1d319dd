package admission

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/broker"
	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/protocol"
	"github.com/sluice/sluice/internal/query"
)

const (
	infoTimeout = 2 * time.Second
	// An owner that missed the last question is given less time, so that readings stay quick while it is down.
	usageTimeout       = 500 * time.Millisecond
	silentUsageTimeout = 100 * time.Millisecond
	// fewBytes is the size of a shard's logs that is not worth asking their owner about.
	fewBytes = 64 << 10
)

// meter takes readings, one at a time.
type meter struct {
	broker   *broker.Broker
	freeDisk func() (int64, error)
	shards   []shardMeter
}

// shardMeter is what is remembered of a shard from one reading to the next.
type shardMeter struct {
	main                logSizes
	bundler, dispatcher stageProgress
	silent              bool // its dispatcher did not answer last time
	escalatorSilent     bool
}

// stageProgress is how far a stage has read, going by the last commit of its journal.
type stageProgress struct {
	journal.Progress
	last uint64 // that commit; it is not read again
	want uint64 // the last that the journal is known to have
}

func (p *stageProgress) update(ctx context.Context, log journal.Log) error {
	if p.want == p.last {
		return nil
	}
	commit, err := log.Last(ctx)
	if errors.Is(err, journal.ErrNotFound) {
		return nil // an emptied journal halts its shard, which says so
	} else if err != nil {
		return err
	}
	p.last = commit.Seq
	if progress, err := journal.ProgressOf(commit); err == nil { // so does one that cannot be decoded
		p.Progress = progress
	}
	return nil
}

// read fills in r.
func (m *meter) read(ctx context.Context, r *reading) error {
	r.shards, r.freeDisk = make([]shardReading, m.broker.Shards), math.MaxInt64
	if m.freeDisk != nil {
		var err error
		if r.freeDisk, err = m.freeDisk(); err != nil {
			return err
		}
	}
	bounded, cancel := context.WithTimeout(ctx, infoTimeout)
	defer cancel()
	var group errgroup.Group
	for shard := range r.shards {
		group.Go(func() error { return m.readShard(bounded, shard, &r.shards[shard]) })
	}
	group.Go(func() error { return m.readRest(bounded, r) })
	if err := group.Wait(); err != nil {
		return err
	}
	var asking sync.WaitGroup
	for shard := range r.shards {
		s := &r.shards[shard]
		s.dispatcherAsked = r.askDispatchers || s.main+s.messages > fewBytes
		if s.dispatcherAsked {
			asking.Go(func() { m.askDispatcher(ctx, shard, s) })
		}
		s.escalatorAsked = r.askEscalators || s.tickets > fewBytes
		if s.escalatorAsked {
			asking.Go(func() { m.askEscalator(ctx, shard, s) })
		}
	}
	asking.Wait()
	return nil
}

// readShard reads the logs in the order in which work passes through them, so that what moves meanwhile
// is counted twice rather than missed.
func (m *meter) readShard(ctx context.Context, shard int, s *shardReading) error {
	extents := map[protocol.Log]journal.Extent{}
	for _, log := range []protocol.Log{protocol.LogCommands, protocol.LogTickets, protocol.LogMain, protocol.LogBundles, protocol.LogProgress} {
		x, err := m.broker.Log(log, shard).Extent(ctx)
		if err != nil {
			return err
		}
		extents[log] = x
	}
	known, main, commands := &m.shards[shard], extents[protocol.LogMain], extents[protocol.LogCommands]
	known.bundler.want, known.dispatcher.want = extents[protocol.LogBundles].Last, extents[protocol.LogProgress].Last
	if err := known.bundler.update(ctx, m.broker.Log(protocol.LogBundles, shard)); err != nil {
		return err
	}
	known.main.observe(main)
	s.commands, s.tickets, s.main = commands.Bytes, extents[protocol.LogTickets].Bytes, known.main.from(known.bundler.Input)
	s.progress = extents[protocol.LogProgress].Bytes
	s.messages = main.Bytes - s.main + extents[protocol.LogBundles].Bytes + s.progress
	s.moved = known.bundler.Input + known.dispatcher.Upstream + main.Last - main.Entries + commands.Last - commands.Entries
	return nil
}

func (m *meter) readRest(ctx context.Context, r *reading) error {
	due, err := m.broker.Due.Info(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", m.broker.Namespace.DueStream(), err)
	}
	r.streams = int64(due.State.Bytes)
	for shard := range m.shards {
		history, err := m.broker.Log(protocol.LogHistory, shard).Extent(ctx)
		if err != nil {
			return err
		}
		r.streams += history.Bytes
	}
	quarantine, err := m.broker.Quarantine.Extent(ctx)
	r.quarantine = quarantine.Bytes
	return err
}

func withUsageTimeout(ctx context.Context, wasSilent bool) (context.Context, context.CancelFunc) {
	if wasSilent {
		return context.WithTimeout(ctx, silentUsageTimeout)
	}
	return context.WithTimeout(ctx, usageTimeout)
}

// askDispatcher sets the shard's usage, and what that does not show yet, if the dispatcher answers.
func (m *meter) askDispatcher(ctx context.Context, shard int, s *shardReading) {
	known := &m.shards[shard]
	ctx, cancel := withUsageTimeout(ctx, known.silent)
	defer cancel()
	// Its progress is read before its usage, so that what it takes meanwhile is counted twice rather than missed.
	var usage protocol.Usage
	err := known.dispatcher.update(ctx, m.broker.Log(protocol.LogProgress, shard))
	if err == nil {
		usage, err = query.Ask(ctx, m.broker, protocol.QueryUsage, shard, protocol.None{})
	}
	s.undispatched = known.main.from(known.dispatcher.Upstream)
	known.silent = err != nil
	if err == nil {
		s.usage, s.bundled = &usage, max(s.undispatched-s.main, 0)
	}
}

// askEscalator finds out how much of the tickets log is live. Levels that repeat make garbage faster than it is cut.
func (m *meter) askEscalator(ctx context.Context, shard int, s *shardReading) {
	known := &m.shards[shard]
	ctx, cancel := withUsageTimeout(ctx, known.escalatorSilent)
	defer cancel()
	status, err := query.Ask(ctx, m.broker, protocol.QueryEscalatorStatus, shard, protocol.None{})
	known.escalatorSilent = err != nil
	if err == nil {
		s.escalator = &status
	}
}
