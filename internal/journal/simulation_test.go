package journal_test

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/record"
)

// tally is the least stage that shows a record taken twice, or not at all: it counts its input by name.
type tally struct {
	j      *journal.Journal
	counts map[string]uint64
	homes  map[string]uint64
}

func newTally(j *journal.Journal) *tally {
	return &tally{j: j, counts: map[string]uint64{}, homes: map[string]uint64{}}
}

func names(list ...string) record.Records {
	var e record.Encoder
	for _, name := range list {
		start := e.Begin(record.KindMessage)
		e.Text(name)
		e.End(start)
	}
	return e.Encoded()
}

func (s *tally) write(name string, count uint64) {
	e := s.j.Write(len(name))
	start := e.Begin(record.KindPrivate)
	e.Text(name)
	e.Uint(count)
	e.End(start)
	s.apply(s.j.Seq(), name, count)
}

func (s *tally) apply(seq uint64, name string, count uint64) {
	s.j.Own.Release(s.homes[name], len(name))
	s.counts[name], s.homes[name] = count, seq
	s.j.Own.Hold(seq, len(name))
}

func (s *tally) Restore(seq uint64, _ time.Time, records record.Records) error {
	for _, r := range records.From(0) {
		d := record.NewDecoder(r.Body())
		s.apply(seq, d.Text(), d.Uint())
	}
	return nil
}

func (s *tally) Consume(_ time.Time, b *journal.Batch) {
	for offset, r := range b.Records.From(b.From) {
		if r.Kind() == record.KindMessage {
			name := record.NewDecoder(r.Body()).Text()
			s.write(name, s.counts[name]+1)
			s.j.Advance(b.At(offset + len(r)))
		}
	}
	s.j.Advance(b.End())
}

func (s *tally) Relocate(_ time.Time, _ journal.Side, seq uint64, records iter.Seq2[int, record.Record]) error {
	for _, r := range records {
		if name := record.NewDecoder(r.Body()).Text(); s.homes[name] == seq {
			s.write(name, s.counts[name])
		}
	}
	return nil
}

func (*tally) Start(time.Time) error             { return nil }
func (*tally) Step(time.Time) (time.Time, error) { return time.Time{}, nil }
func (*tally) Flush(time.Time)                   {}
func (*tally) Drain(time.Time) bool              { return true }

// simulate returns a simulation of a tally, and the stage of its current owner.
func simulate(t *testing.T, seed uint64) (*journaltest.Sim, func() *tally) {
	var stage *tally
	return journaltest.New(t, seed, func(j *journal.Journal) journal.Stage {
		stage = newTally(j)
		return stage
	}), func() *tally { return stage }
}

func TestSimulationTakesEachRecordOnce(t *testing.T) {
	journaltest.Seeds(t, 40, func(t *testing.T, seed uint64) {
		sim, stage := simulate(t, seed)
		want := map[string]uint64{}
		for range 1000 {
			switch n := sim.Rand.IntN(100); {
			case n < 15:
				var list []string
				for range 1 + sim.Rand.IntN(6) {
					// A few are so long that one pack of input takes several commits.
					name := fmt.Sprint(sim.Rand.IntN(20))
					if sim.Rand.IntN(20) == 0 {
						name = strings.Repeat(name[:1], 140<<10)
					}
					list = append(list, name)
					want[name]++
				}
				sim.Accept(names(list...))
			case n < 17:
				sim.Crash()
			default:
				sim.Step()
			}
		}
		sim.Settle()
		sim.Crash()
		if !maps.Equal(stage().counts, want) {
			t.Fatal("the counts differ from what was accepted")
		}
		if x, _ := sim.Journal.Extent(t.Context()); x.Bytes > 2*stage().j.Own.Live()+record.MaxRecords {
			t.Errorf("the journal holds %d bytes, of which %d are live", x.Bytes, stage().j.Own.Live())
		}
		if x, _ := sim.Input.Extent(t.Context()); x.Entries > 3 {
			t.Errorf("the input still holds %d entries", x.Entries)
		}
	})
}

func TestASimulatedMarkIsReachedOnlyAfterAllThatCameBefore(t *testing.T) {
	journaltest.Seeds(t, 20, func(t *testing.T, seed uint64) {
		sim, stage := simulate(t, seed)
		for accepted := uint64(1); accepted <= 30; accepted++ {
			sim.Accept(names("a"))
			sim.Step()
			for mark := stage().j.Mark(); !stage().j.Reached(mark); {
				sim.Step()
			}
			if got := stage().counts["a"]; got != accepted {
				t.Fatalf("at the mark, %d of %d had been read", got, accepted)
			}
		}
	})
}

func publish(t *testing.T, log journal.Log, p record.Pack) {
	if _, err := journal.Publish(t.Context(), log, p.Encode()); err != nil {
		t.Fatal(err)
	}
}

func TestWritersAreKnownByRecordAndLastingOnesForGood(t *testing.T) {
	sim, stage := simulate(t, 1)
	sim.Input.Rand = nil
	lasting := journal.LastingWriter("outbox")
	publish(t, sim.Input, record.Pack{Writer: lasting, Number: 1, Records: names("a", "b")})
	for i := range 200 {
		publish(t, sim.Input, record.Pack{Writer: fmt.Sprint(i), Number: 1, Records: names("passing")})
	}
	sim.Settle()
	sim.Crash()
	publish(t, sim.Input, record.Pack{Writer: lasting, Number: 2, Records: names("b", "c")})
	publish(t, sim.Input, record.Pack{Writer: "199", Number: 1, Records: names("passing")})
	sim.Settle()
	if diff := cmp.Diff(map[string]uint64{"a": 1, "b": 1, "c": 1, "passing": 200}, stage().counts); diff != "" {
		t.Error(diff)
	}
	if last, _ := sim.Journal.Last(t.Context()); len(last.Data) > 1000 {
		t.Errorf("a commit takes %d bytes: the table of writers is not bounded", len(last.Data))
	}
}

func TestJunkInputIsSetAside(t *testing.T) {
	sim, stage := simulate(t, 1)
	sim.Input.Rand = nil
	for _, junk := range []string{"", "hello, world", `{"route": "r"}`} {
		_, _ = sim.Input.Append(t.Context(), []byte(junk), journal.Anywhere)
	}
	sim.Accept(names("a"))
	sim.Settle()
	if sim.Quarantined != 3 || stage().counts["a"] != 1 {
		t.Errorf("%d set aside, and the counts are %v", sim.Quarantined, stage().counts)
	}
}

func recoverTally(t *testing.T, s journal.Shard) (*journal.Machine, error) {
	s.Owner += "-next"
	return journal.Recover(t.Context(), s, time.Now, func(j *journal.Journal) journal.Stage { return newTally(j) })
}

func TestWhatCannotBeTrustedHaltsTheShard(t *testing.T) {
	newer := record.Pack{}.Encode()
	newer[0] = record.FormatVersion + 1
	isNewer := func(err error) bool { return errors.As(err, new(*record.VersionError)) }
	is := func(target error) func(error) bool { return func(err error) bool { return errors.Is(err, target) } }
	for name, c := range map[string]struct {
		spoil func(*journaltest.Sim)
		want  func(error) bool
	}{
		"a newer journal":   {func(s *journaltest.Sim) { _, _ = s.Journal.Append(t.Context(), newer, journal.Anywhere) }, isNewer},
		"a newer input":     {func(s *journaltest.Sim) { _, _ = s.Input.Append(t.Context(), newer, journal.Anywhere) }, isNewer},
		"a corrupt journal": {func(s *journaltest.Sim) { _, _ = s.Journal.Append(t.Context(), []byte("x"), journal.Anywhere) }, is(record.ErrCorrupt)},
		"a gap":             {func(s *journaltest.Sim) { _ = s.Journal.Cut(t.Context(), s.Journal.Len()) }, is(journal.ErrGap)},
		"no lease":          {func(s *journaltest.Sim) { s.Shard.Leased = func() bool { return false } }, is(journal.ErrNoLease)},
	} {
		t.Run(name, func(t *testing.T) {
			sim, _ := simulate(t, 1)
			sim.Input.Rand, sim.Journal.Rand, sim.Shard.GarbageAllowance = nil, nil, 1<<20
			for _, name := range []string{"a", "b"} {
				sim.Accept(names(name))
				sim.Settle()
			}
			c.spoil(sim)
			m, err := recoverTally(t, sim.Shard)
			if err == nil {
				e, _ := sim.Input.Last(t.Context())
				_, err = m.Consume(time.Now(), e)
			}
			if !c.want(err) {
				t.Errorf("got %v", err)
			}
		})
	}
}
