package journal

import (
	"context"
	"errors"
	"sync"

	"github.com/sluice/sluice/internal/record"
)

// maxTailBytes bounds what a [Tail] keeps in memory. A reader that is further behind fetches from the log.
const maxTailBytes = 4 << 20

// Tail lets one reader follow a stage's commits. The cuts that a commit allows are carried out only once the reader has
// released it. So the reader finds every commit, and all that it points to, however far behind it is and through any crash.
// It is safe for concurrent use.
type Tail struct {
	log    Log
	wanted func(record.Kind) bool
	cuts   chan Cuts
	grown  chan struct{}

	mu     sync.Mutex
	last   uint64
	recent []TailCommit // the commits up to last
	bytes  int
}

// TailCommit is a commit as the reader of a [Tail] gets it.
type TailCommit struct {
	Seq uint64
	// Records are those of the wanted kinds.
	Records record.Records
	cuts    Cuts
}

func (f TailCommit) size() int { return entryOverhead + len(f.Records) }

// NewTail returns a tail of the journal in log, for [Shard.Tail].
func NewTail(log Log, wanted func(record.Kind) bool) *Tail {
	return &Tail{log: log, wanted: wanted, cuts: make(chan Cuts, 1), grown: make(chan struct{}, 1)}
}

func (t *Tail) follow(seq uint64, records record.Records, cuts Cuts) TailCommit {
	size := 0
	for _, r := range records.From(0) {
		if t.wanted(r.Kind()) {
			size += len(r)
		}
	}
	f := TailCommit{Seq: seq, Records: make(record.Records, 0, size), cuts: cuts}
	for _, r := range records.From(0) {
		if t.wanted(r.Kind()) {
			f.Records = append(f.Records, r...)
		}
	}
	return f
}

// add takes a commit that is now on disk. It does nothing on nil.
func (t *Tail) add(c Commit) {
	if t == nil {
		return
	}
	f := t.follow(c.Seq, c.Data[len(c.Data)-c.recordBytes:], c.Cuts)
	t.mu.Lock()
	t.last, t.recent, t.bytes = c.Seq, append(t.recent, f), t.bytes+f.size()
	for t.bytes > maxTailBytes {
		t.dropOldest()
	}
	t.mu.Unlock()
	select {
	case t.grown <- struct{}{}:
	default:
	}
}

func (t *Tail) dropOldest() {
	t.bytes -= t.recent[0].size()
	t.recent[0] = TailCommit{}
	t.recent = t.recent[1:]
}

// Last is the last commit known to be on disk; 0 until the stage has recovered.
func (t *Tail) Last() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.last
}

// Grown signals the reader when Last has changed.
func (t *Tail) Grown() <-chan struct{} { return t.grown }

// Next returns the first commit that follows after, which must be less than Last. It passes over those that have been
// cut, as a reader had released them. It returns [ErrFenced] if they all have been.
func (t *Tail) Next(ctx context.Context, after uint64) (TailCommit, error) {
	for seq := after + 1; seq <= t.Last(); {
		if f, ok := t.take(seq); ok {
			return f, nil
		}
		e, err := Fetch(ctx, t.log, seq)
		if err == nil {
			h, records, err := decodeCommit(e)
			return t.follow(seq, records, h.cuts), err
		}
		if !errors.Is(err, ErrNotFound) {
			return TailCommit{}, err
		}
		x, err := Measure(ctx, t.log)
		if err != nil {
			return TailCommit{}, err
		}
		seq = max(seq+1, x.First())
	}
	return TailCommit{}, ErrFenced
}

// take returns a commit if it is in memory, and forgets it and those before it.
func (t *Tail) take(seq uint64) (f TailCommit, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.recent) > 0 && t.recent[0].Seq <= seq {
		f, ok = t.recent[0], t.recent[0].Seq == seq
		t.dropOldest()
	}
	return f, ok
}

// Release says that no reader will ever need that commit again, or any before it.
func (t *Tail) Release(f TailCommit) { offerCuts(t.cuts, f.cuts) }

// Released returns the cuts that Release has allowed since the last call. It is for a simulation that stands in for the owner.
func (t *Tail) Released() (Cuts, bool) {
	select {
	case cuts := <-t.cuts:
		return cuts, true
	default:
		return Cuts{}, false
	}
}
