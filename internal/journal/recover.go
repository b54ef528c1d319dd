package journal

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Shard says which logs a stage works on, and for whom.
type Shard struct {
	Input, Journal Log
	// Upstream is set if Input is the journal of another stage, and is that stage's input.
	// Markers are published there, and reached when that stage's cursor has passed them. Its commits may point
	// into that log, so this stage cuts and cleans it, behind that stage's cursor.
	Upstream Log
	// Stateless means that the head of the last commit is all that the stage needs. Its journal is
	// not replayed. It cuts neither log: the next stage does, which has its input as Upstream.
	Stateless bool
	// GarbageAllowance is the garbage, in bytes, that each log may hold however little is live.
	GarbageAllowance int64
	// DelayCommits puts off the commit that follows a large one, unless it is full or [Journal.CommitNow] is called.
	// Under load that saves fsyncs, behind which the senders' own commits would have to queue.
	DelayCommits bool
	// Tail, if set, is given each commit, and its reader decides when the logs are cut. Each owner needs its own.
	Tail *Tail
	// Owner must differ from that of every other claim on this journal, ever.
	Owner string
	// Leased reports whether the owner holds the shard's lease at this moment.
	Leased func() bool
}

// ErrNoLease means that the lease lapsed before the journal could be claimed.
var ErrNoLease = errors.New("the lease has lapsed")

// Recover claims the journal, which fences every earlier owner, and rebuilds the stage from it.
func Recover(ctx context.Context, s Shard, now func() time.Time, newStage func(*Journal) Stage) (*Machine, error) {
	j, err := claim(ctx, s)
	if err != nil {
		return nil, err
	}
	m := &Machine{shard: s, journal: j, read: j.head.cursor, cuts: j.cuts(), stage: newStage(j)}
	if err := m.sizeInput(ctx); err != nil {
		return nil, err
	}
	if err := m.sizeUpstream(ctx); err != nil {
		return nil, err
	}
	if !s.Stateless {
		if err := m.replay(ctx); err != nil {
			return nil, err
		}
	}
	s.Tail.add(Commit{Seq: j.committed, Cuts: m.cuts})
	return m, m.stage.Start(now())
}

// claim appends an empty commit under the new owner's name. The lease is checked between reading the last
// commit and appending after it, so a claimant that was frozen cannot fence its successor.
func claim(ctx context.Context, s Shard) (*Journal, error) {
	for {
		last, err := FetchLast(ctx, s.Journal)
		if err != nil {
			return nil, err
		}
		h := firstHead()
		if last.Seq > 0 {
			if h, _, err = decodeCommit(last); err != nil {
				return nil, err
			}
		}
		if !s.Leased() {
			return nil, ErrNoLease
		}
		j := &Journal{owner: s.Owner, stateless: s.Stateless, head: h, committed: last.Seq + 1, inherited: last.Seq > 0}
		j.Input.first, j.Own.first, j.Upstream.first = h.cuts.Input, h.cuts.Journal, h.cuts.Upstream
		j.head.passed, j.sealedCursor = 0, h.cursor.Seq
		err = Store(ctx, s.Journal, Commit{Seq: j.committed, Data: j.pack()})
		if !errors.Is(err, ErrFenced) {
			return j, err
		}
	}
}

// maxStaleEntries is far more than a stale account of a log can lag by.
const maxStaleEntries = 1 << 20

// sizeInput notes how far the input reached at recovery. The entries behind the cursor are not read
// again, so each is taken to be of average size.
func (m *Machine) sizeInput(ctx context.Context) error {
	x, err := Measure(ctx, m.shard.Input)
	if err != nil {
		return err
	}
	j := m.journal
	if m.read.Seq > x.Last+maxStaleEntries {
		return fmt.Errorf("%w: the input ends at %d, but has been read up to %d", ErrGap, x.Last, m.read.Seq)
	}
	j.backlogEnd = x.Last
	j.caughtUp = m.read.Seq > x.Last
	j.Input.assume(x, m.read.Seq)
	return nil
}

func (m *Machine) sizeUpstream(ctx context.Context) error {
	j := m.journal
	if m.shard.Upstream == nil {
		return nil
	}
	x, err := Measure(ctx, m.shard.Upstream)
	if err != nil {
		return err
	}
	if j.head.upstream > x.Last+maxStaleEntries {
		return fmt.Errorf("%w: the upstream log ends at %d, but has been read up to %d", ErrGap, x.Last, j.head.upstream)
	}
	j.Upstream.assume(x, j.head.upstream)
	return nil
}

func (m *Machine) replay(ctx context.Context) error {
	j := m.journal
	var failed error
	err := m.shard.Journal.Read(ctx, j.Own.first, func(e Entry) bool {
		_, records, err := decodeCommit(e)
		failed = err
		if err != nil {
			return false
		}
		j.Own.stored(e.Seq, len(e.Data))
		if err := m.stage.Restore(e.Seq, e.Time, records); err != nil {
			failed = fmt.Errorf("commit %d: %w", e.Seq, err)
		}
		return failed == nil && e.Seq < j.committed
	})
	return errors.Join(err, failed)
}
