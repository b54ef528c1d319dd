package journaltest

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

var (
	seedCount = flag.Int("seeds", 0, "how many seeds each simulation runs, in place of its quick default")
	onlySeed  = flag.Uint64("seed", 0, "the one seed that each simulation runs")
)

// Seeds runs a subtest for each of the first quick seeds, or for those that -seeds or -seed ask for.
func Seeds(t *testing.T, quick int, run func(t *testing.T, seed uint64)) {
	first, last := uint64(1), uint64(max(quick, *seedCount))
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	}
	for seed := first; seed <= last && !t.Failed(); seed++ {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) { run(t, seed) })
	}
}

// Sim plays a stage's owner. The test feeds it with Accept, moves Now, and calls Step for one event
// of the seed's choosing, Crash for a new owner, and Settle to let all finish. It performs the stage's own
// effects itself, between those calls.
type Sim struct {
	Rand *rand.Rand
	Now  time.Time
	// Skew is how far Now, the current owner's clock, is ahead of the clock that stamps the logs' entries.
	Skew           time.Duration
	Input, Journal *Log
	// Upstream is nil unless the simulation was made by [NewDownstream].
	Upstream *Log
	// Shard may be changed before the first call. Its GarbageAllowance is 0, so the cleaner runs whenever it may.
	Shard journal.Shard
	// TailKinds, if set before the first call, gives each owner a Shard.Tail with records of those kinds.
	TailKinds func(record.Kind) bool
	// Wake is what the stage's last Step returned.
	Wake time.Time
	// Quarantined counts the input entries that were set aside.
	Quarantined int

	t         testing.TB
	newStage  func(*journal.Journal) journal.Stage
	machine   *journal.Machine
	commit    *journal.Commit // in flight
	cleaning  *journal.Cleaning
	marker    journal.Log
	oldOwners []*journal.Machine
	owners    int
	number    uint64
	forwarder *journal.Machine // the stage before, if there is an Upstream
}

// New returns a simulation over empty, faulty logs. newStage is called for each new owner.
func New(t testing.TB, seed uint64, newStage func(*journal.Journal) journal.Stage) *Sim {
	r := rand.New(rand.NewPCG(seed, 0))
	s := &Sim{
		t: t, newStage: newStage, Rand: r, number: 1,
		Now: time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC),
	}
	s.Input, s.Journal = s.newLog(), s.newLog()
	s.Shard = journal.Shard{Input: s.Input, Journal: s.Journal, Leased: func() bool { return true }}
	return s
}

// NewDownstream is New for a stage whose input is the journal of another, and which cuts and cleans that
// stage's input, Upstream. The test plays the other stage, with AcceptUpstream and Forward.
func NewDownstream(t testing.TB, seed uint64, newStage func(*journal.Journal) journal.Stage) *Sim {
	s := New(t, seed, newStage)
	s.Upstream = s.newLog()
	s.Shard.Upstream = s.Upstream
	before := journal.Shard{Input: s.Upstream, Journal: s.Input, Stateless: true, Owner: "forwarder", Leased: s.Shard.Leased}
	var err error
	s.Input.Rand = nil // it has one owner, whose commits never fail
	s.forwarder, err = journal.Recover(t.Context(), before, time.Now, func(j *journal.Journal) journal.Stage { return forwarder{journal: j} })
	s.must(err)
	s.Input.Rand = s.Rand
	return s
}

// forwarder is a stateless stage that only moves its cursor. [Sim.Forward] writes its records.
type forwarder struct {
	journal.Stage
	journal *journal.Journal
}

func (forwarder) Start(time.Time) error                   { return nil }
func (forwarder) Flush(time.Time)                         {}
func (f forwarder) Consume(_ time.Time, b *journal.Batch) { f.journal.Advance(b.End()) }

func (s *Sim) newLog() *Log {
	return &Log{Rand: s.Rand, Clock: func() time.Time { return s.Now.Add(-s.Skew) }}
}

// AcceptUpstream stores records as one entry of Upstream, and returns its sequence.
func (s *Sim) AcceptUpstream(records record.Records) uint64 {
	seq, err := s.Upstream.store(record.Pack{Writer: "ingest", Records: records}.Encode(), journal.Anywhere)
	s.must(err)
	return seq
}

// Forward appends to Input a commit of the stage before, which holds records and whose cursor is past that
// entry of Upstream. No later commit may point at or before that entry.
func (s *Sim) Forward(upstreamSeq uint64, records record.Records) {
	m := s.forwarder
	m.Journal().Write(len(records)).Raw(records)
	for seq := m.NextInput(); seq <= upstreamSeq; seq++ {
		_, err := m.Consume(s.Now, journal.Entry{Seq: seq, Data: s.Upstream.entries[seq-1]})
		s.must(err)
	}
	if c, ok := m.TakeCommit(s.Now); ok {
		_, err := s.Input.store(c.Data, journal.Anywhere)
		s.must(err)
		m.Stored()
	}
}

func (s *Sim) must(err error) {
	if err != nil {
		s.t.Helper()
		s.t.Fatal(err)
	}
}

// Accept publishes records to the input as ingest does: once acknowledged, perhaps stored several times.
func (s *Sim) Accept(records record.Records) {
	_, err := journal.Publish(s.t.Context(), s.Input, record.Pack{Writer: "ingest", Number: s.number, Records: records}.Encode())
	s.must(err)
	s.number += uint64(records.Count())
}

// Crash replaces the owner. Its commit in flight is lost or lands at any time, or else the old owner
// lives on, and later tries to commit.
func (s *Sim) Crash() {
	switch {
	case s.commit != nil && s.Rand.IntN(3) == 0:
		_, _ = s.Journal.store(s.commit.Data, s.commit.Seq-1) // the owner dies before it hears
	case s.commit != nil && s.Rand.IntN(2) == 0:
		s.Journal.Delay(s.commit.Data, s.commit.Seq-1)
	case s.commit == nil && s.machine != nil:
		s.oldOwners = append(s.oldOwners, s.machine)
	}
	s.commit, s.cleaning, s.marker = nil, nil, nil
	s.owners++
	s.Shard.Owner = strconv.Itoa(s.owners)
	if s.TailKinds != nil {
		s.Shard.Tail = journal.NewTail(s.Journal, s.TailKinds)
	}
	var err error
	s.machine, err = journal.Recover(s.t.Context(), s.Shard, func() time.Time { return s.Now }, s.newStage)
	s.must(err)
	s.Tick()
}

// Yield asks the owner to stop cleanly. Once it has Drained, Crash brings its successor and loses nothing.
func (s *Sim) Yield() {
	s.Tick()
	s.machine.Yield(s.Now)
}

// Drained reports whether the owner has finished since Yield.
func (s *Sim) Drained() bool { return s.machine.Drained(s.Now) }

// Tick steps the stage, as the loop does after every event. Call it after moving Now or changing the stage.
func (s *Sim) Tick() {
	if s.machine == nil {
		s.Crash()
	}
	var err error
	s.Wake, err = s.machine.Step(s.Now)
	s.must(err)
}

// Step performs one event, if the one that it draws is possible.
func (s *Sim) Step() {
	s.Tick()
	events := s.events()
	events[s.Rand.IntN(len(events))]()
	s.Tick()
}

// Settle performs events until none is possible at this Now.
func (s *Sim) Settle() {
	for range 1_000_000 {
		busy := false
		for _, event := range s.events() {
			s.Tick()
			busy = event() || busy
		}
		if !busy {
			return
		}
	}
	s.t.Fatal("the stage never settles")
}

func (s *Sim) events() []func() bool {
	return []func() bool{s.read, s.read, s.store, s.store, s.mark, s.clean, s.cut, s.runOldOwner}
}

func (s *Sim) read() bool {
	seq := s.machine.NextInput()
	if seq > s.Input.Len() || !s.machine.WantsInput() {
		return false
	}
	e, err := s.Input.Get(s.t.Context(), seq)
	s.must(err)
	rejected, err := s.machine.Consume(s.Now, e)
	s.must(err)
	if rejected != nil {
		s.Quarantined++
	}
	return true
}

func (s *Sim) store() bool {
	if s.commit == nil {
		c, ok := s.machine.TakeCommit(s.Now)
		if ok {
			s.commit = &c
		}
		return ok
	}
	if len(s.commit.Data) > 1<<20-1024 {
		s.t.Fatalf("commit %d is %d bytes, more than NATS takes", s.commit.Seq, len(s.commit.Data))
	}
	s.must(journal.Store(s.t.Context(), s.Journal, *s.commit))
	s.commit = nil
	s.machine.Stored()
	return true
}

func (s *Sim) mark() bool {
	if s.marker == nil {
		log, ok := s.machine.TakeMarker()
		if ok {
			s.marker = log
		}
		return ok
	}
	var seq uint64
	if s.Upstream == nil {
		var err error
		seq, err = journal.PublishMarker(s.t.Context(), s.marker)
		s.must(err)
	} else {
		seq = s.AcceptUpstream(record.Marker())
		if s.forwarder.NextInput() == seq { // or else the test's next Forward has to pass it
			s.Forward(seq, nil)
		}
	}
	s.marker = nil
	s.machine.MarkerStored(seq)
	return true
}

func (s *Sim) clean() bool {
	if s.cleaning == nil {
		c, ok := s.machine.TakeCleaning()
		if ok {
			s.must(c.Fetch(s.t.Context()))
			s.cleaning = c
		}
		return ok
	}
	done, err := s.machine.Clean(s.Now, s.cleaning)
	s.must(err)
	if done {
		s.cleaning = nil
	}
	return true
}

func (s *Sim) cut() bool {
	s.cutFor(s.machine)
	return false
}

func (s *Sim) cutFor(m *journal.Machine) {
	cuts := m.Cuts()
	if s.Shard.Tail != nil {
		cuts, _ = s.Shard.Tail.Released()
	}
	s.must(s.Input.Cut(s.t.Context(), cuts.Input))
	s.must(s.Journal.Cut(s.t.Context(), cuts.Journal))
	if s.Upstream != nil {
		s.must(s.Upstream.Cut(s.t.Context(), cuts.Upstream))
	}
}

// runOldOwner lets an old owner cut the logs and try to commit.
func (s *Sim) runOldOwner() bool {
	if len(s.oldOwners) == 0 {
		return false
	}
	z := s.oldOwners[0]
	s.oldOwners = s.oldOwners[1:]
	s.cutFor(z)
	if c, ok := z.TakeCommit(s.Now); ok {
		if err := journal.Store(s.t.Context(), s.Journal, c); !errors.Is(err, journal.ErrFenced) {
			s.t.Fatalf("an old owner's commit %d was not fenced: %v", c.Seq, err)
		}
	}
	return true
}
