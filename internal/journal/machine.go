package journal

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/sluice/sluice/internal/record"
)

// Machine steps a stage and its journal. Its methods take events and say what I/O is wanted, and do
// none, so that an [Owner] and a simulation drive the very same logic.
type Machine struct {
	shard    Shard
	journal  *Journal
	stage    Stage
	read     Cursor // where the input is read next; the journal's cursor may lag it
	cuts     Cuts   // of the last commit on disk
	inFlight bool
	cleaning bool
	draining bool
}

// Journal is the stage's journal.
func (m *Machine) Journal() *Journal { return m.journal }

// NextInput is the entry that Consume takes next.
func (m *Machine) NextInput() uint64 { return m.read.Seq }

// Consume hands the next entry of the input to the stage. If rejected is not nil, some or all of the entry
// made no sense, and the caller keeps a copy elsewhere before it takes another commit.
func (m *Machine) Consume(now time.Time, e Entry) (rejected, err error) {
	if e.Seq != m.read.Seq {
		return nil, fmt.Errorf("%w: read input %d where %d was due", ErrGap, e.Seq, m.read.Seq)
	}
	p, err := record.DecodePack(e.Data)
	if err != nil && !errors.Is(err, record.ErrCorrupt) {
		return nil, fmt.Errorf("input %d: %w", e.Seq, err)
	}
	b := &Batch{Seq: e.Seq, Records: p.Records, Dry: e.Dry, before: m.read.writers, rejected: err}
	b.From, b.after = skipRepeats(b.before, p)
	b.From = max(b.From, m.read.Offset)

	j := m.journal
	j.Input.stored(e.Seq, len(e.Data))
	through := e.Seq + 1 // of the log on which markers are published
	if m.shard.Upstream != nil {
		through = 0
		if upstream, err := decodeHead(p.Head); err == nil {
			j.meetUpstream(e.Seq, upstream)
			through = upstream.cursor.Seq
		}
	}
	m.stage.Consume(now, b)
	m.read = b.End()
	j.caughtUp = j.caughtUp || e.Seq >= j.backlogEnd
	j.markers.pass(through)
	return b.rejected, nil
}

// Step lets the stage do what is due.
func (m *Machine) Step(now time.Time) (wake time.Time, err error) { return m.stage.Step(now) }

// WantsInput reports whether Consume may be called now.
func (m *Machine) WantsInput() bool {
	if m.draining {
		if l, ok := m.stage.(DrainReader); !ok || !l.ReadsWhileDraining() {
			return false
		}
	}
	return !m.journal.Backlogged()
}

// Yield asks the stage to finish.
func (m *Machine) Yield(now time.Time) {
	m.draining = true
	m.stage.Drain(now)
}

// Drained reports whether the stage has finished since Yield, with everything on disk. Call it after each Step.
func (m *Machine) Drained(now time.Time) bool {
	if !m.draining || !m.stage.Drain(now) || m.inFlight {
		return false
	}
	m.stage.Flush(now)
	return m.journal.Written() == m.journal.committed
}

// TakeCommit returns the next commit to [Store], unless one is in flight or there is nothing to store.
func (m *Machine) TakeCommit(now time.Time) (Commit, bool) {
	j := m.journal
	if m.inFlight {
		return Commit{}, false
	}
	if len(j.sealed) == 0 {
		m.stage.Flush(now)
		j.Seal()
	}
	if len(j.sealed) == 0 {
		return Commit{}, false
	}
	m.inFlight = true
	return j.sealed[0], true
}

// Stored reports that the commit in flight is on disk.
func (m *Machine) Stored() {
	j := m.journal
	j.committed, m.cuts, m.inFlight = j.sealed[0].Seq, j.sealed[0].Cuts, false
	m.shard.Tail.add(j.sealed[0])
	if len(j.spare) <= maxSealed {
		j.spare = append(j.spare, j.sealed[0].Data)
	}
	j.sealed = append(j.sealed[:0], j.sealed[1:]...)
	clear(j.sealed[len(j.sealed):cap(j.sealed)])
}

// Cuts says how far the logs may be cut, going by what is on disk. A [Tail] may hold that back.
func (m *Machine) Cuts() Cuts { return m.cuts }

// TakeMarker returns the log on which to [PublishMarker], if one is wanted and none is in flight.
func (m *Machine) TakeMarker() (Log, bool) {
	if m.shard.Upstream != nil {
		return m.shard.Upstream, m.journal.markers.take()
	}
	return m.shard.Input, m.journal.markers.take()
}

// MarkerStored reports where the marker in flight was stored.
func (m *Machine) MarkerStored(seq uint64) { m.journal.markers.storedAt(seq) }

// Cleaning is one step of the cleaner: some old entries, to be fetched and handed back.
type Cleaning struct {
	side    Side
	log     Log
	seqs    []uint64
	entries []Entry // those that are not done
	offset  int     // in the records of the first
}

// cleanSlice is about how many bytes one call of [Machine.Clean] looks at. An entry may have thousands of records, and others wait for the loop.
const cleanSlice = 32 << 10

// TakeCleaning returns the cleaner's next step, if one is due and none is under way.
func (m *Machine) TakeCleaning() (*Cleaning, bool) {
	j := m.journal
	if m.cleaning || m.draining || j.Backlogged() {
		return nil, false
	}
	side, log, seqs := Input, m.shard.Input, j.Input.oldest(j.head.cursor.Seq, m.shard.GarbageAllowance)
	if len(seqs) == 0 {
		side, log, seqs = Upstream, m.shard.Upstream, j.Upstream.oldest(j.head.upstream, m.shard.GarbageAllowance)
	}
	if len(seqs) == 0 {
		// The cleaner's own commit has a head too, and must not set it off again.
		head := int64(j.scratch.Len() + len(j.owner) + entryOverhead)
		side, log, seqs = Own, m.shard.Journal, j.Own.oldest(j.committed+1, m.shard.GarbageAllowance+2*head)
	}
	if len(seqs) == 0 {
		return nil, false
	}
	m.cleaning = true
	return &Cleaning{side: side, log: log, seqs: seqs}, true
}

// Fetch reads the entries. It may run on any goroutine.
func (c *Cleaning) Fetch(ctx context.Context) error {
	for _, seq := range c.seqs {
		e, err := Fetch(ctx, c.log, seq)
		if errors.Is(err, ErrNotFound) {
			e = Entry{Seq: seq} // fine if it was released and cut meanwhile, which Clean checks
		} else if err != nil {
			return err
		}
		c.entries = append(c.entries, e)
	}
	return nil
}

// Clean has the stage write again what it still needs of the fetched entries, so that they can be cut. Call it until it is done.
func (m *Machine) Clean(now time.Time, c *Cleaning) (done bool, err error) {
	space := m.journal.Space(c.side)
	for left := cleanSlice; left > 0 && len(c.entries) > 0; {
		e, finished := c.entries[0], true
		if space.held(e.Seq) {
			if e.Data == nil {
				return false, fmt.Errorf("%w: entry %d is gone, but still needed", ErrGap, e.Seq)
			}
			p, err := record.DecodePack(e.Data)
			if err == nil {
				err = m.stage.Relocate(now, c.side, e.Seq, c.take(p.Records, &left))
				finished = c.offset == len(p.Records)
			}
			if err == nil && finished && space.held(e.Seq) {
				err = errors.New("the stage still holds bytes there")
			}
			if err != nil {
				return false, fmt.Errorf("cleaning entry %d: %w", e.Seq, err)
			}
		}
		if finished {
			c.entries, c.offset = c.entries[1:], 0
		}
	}
	m.cleaning = len(c.entries) > 0
	return !m.cleaning, nil
}

// take yields an entry's records from the offset on, while any bytes are left to take, and moves the offset past them.
func (c *Cleaning) take(records record.Records, left *int) iter.Seq2[int, record.Record] {
	return func(yield func(int, record.Record) bool) {
		for offset, rec := range records.From(c.offset) {
			c.offset, *left = offset+len(rec), *left-len(rec)
			if !yield(offset, rec) || *left <= 0 {
				return
			}
		}
	}
}
