package journal_test

import (
	"fmt"
	"iter"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/journal/journaltest"
	"github.com/sluice/sluice/internal/record"
)

// pointer says where a name's body lies. With no size, it says that the name is finished.
type pointer struct {
	name string
	side journal.Side
	at   record.Location
}

func (p *pointer) fields(c record.Codec) {
	c.Text(&p.name)
	record.Number(c, &p.side)
	record.Number(c, &p.at.Seq)
	record.Number(c, &p.at.Offset)
	record.Number(c, &p.at.Size)
}

func (p pointer) encode(e *record.Encoder) {
	start := e.Begin(record.KindPrivate)
	p.fields(record.Writing(e))
	e.End(start)
}

func pointers(records record.Records) (list []pointer, ends []int) {
	for offset, r := range records.From(0) {
		if r.Kind() == record.KindPrivate {
			var p pointer
			p.fields(record.Reading(record.NewDecoder(r.Body())))
			list, ends = append(list, p), append(ends, offset+len(r))
		}
	}
	return list, ends
}

// index is the least stage that keeps bodies upstream: it is sent pointers, and holds what they point to.
type index struct {
	j      *journal.Journal
	bodies map[string]pointer
	homes  map[string]uint64
	// stored is the time of each commit that it restored.
	stored []time.Time
}

const pointerBytes = 20

func (s *index) apply(seq uint64, p pointer) {
	if old, ok := s.bodies[p.name]; ok {
		s.j.Space(old.side).Release(old.at.Seq, old.at.Size)
		s.j.Own.Release(s.homes[p.name], pointerBytes)
		delete(s.bodies, p.name)
	}
	if p.at.Size > 0 {
		s.bodies[p.name], s.homes[p.name] = p, seq
		s.j.Space(p.side).Hold(p.at.Seq, p.at.Size)
		s.j.Own.Hold(seq, pointerBytes)
	}
}

func (s *index) Restore(seq uint64, stored time.Time, records record.Records) error {
	s.stored = append(s.stored, stored)
	list, _ := pointers(records)
	for _, p := range list {
		s.apply(seq, p)
	}
	return nil
}

// Consume seals a commit after each pointer, so that a crash can come in the middle of an entry.
func (s *index) Consume(_ time.Time, b *journal.Batch) {
	list, ends := pointers(b.Records[b.From:])
	for i, p := range list {
		p.encode(s.j.Write(0))
		s.apply(s.j.Seq(), p)
		s.j.Advance(b.At(b.From + ends[i]))
		s.j.Seal()
	}
	s.j.Advance(b.End())
}

func (s *index) Relocate(_ time.Time, side journal.Side, seq uint64, records iter.Seq2[int, record.Record]) error {
	for _, r := range records {
		p, ok := s.bodies[record.NewDecoder(r.Body()).Text()]
		e := s.j.Write(len(r))
		switch isBody := r.Kind() == record.KindMessage; {
		case ok && isBody && p.side == side && p.at.Seq == seq:
			p.side, p.at = journal.Own, record.Location{Seq: s.j.Seq(), Offset: e.Len(), Size: len(r)}
			e.Raw(r)
		case !ok || isBody || s.homes[p.name] != seq:
			continue
		}
		p.encode(e)
		s.apply(s.j.Seq(), p)
	}
	return nil
}

func (*index) Start(time.Time) error             { return nil }
func (*index) Step(time.Time) (time.Time, error) { return time.Time{}, nil }
func (*index) Flush(time.Time)                   {}
func (*index) Drain(time.Time) bool              { return true }

func simulateIndex(t *testing.T, seed uint64) (*journaltest.Sim, func() *index) {
	var stage *index
	return journaltest.NewDownstream(t, seed, func(j *journal.Journal) journal.Stage {
		stage = &index{j: j, bodies: map[string]pointer{}, homes: map[string]uint64{}}
		return stage
	}), func() *index { return stage }
}

func TestSimulationCutsUpstreamOnlyWhereNobodyNeedsIt(t *testing.T) {
	journaltest.Seeds(t, 40, func(t *testing.T, seed uint64) {
		sim, stage := simulateIndex(t, seed)
		var unsent []pointer // the stage before has yet to forward these
		var live []string
		forward := func(n int) {
			var e record.Encoder
			for _, p := range unsent[:n] {
				p.encode(&e)
				live = append(live, p.name)
			}
			for len(live) > 0 && sim.Rand.IntN(4) > 0 {
				i := sim.Rand.IntN(len(live))
				pointer{name: live[i]}.encode(&e)
				live = append(live[:i], live[i+1:]...)
			}
			passed := sim.Upstream.Len()
			if unsent = unsent[n:]; len(unsent) > 0 {
				passed = unsent[0].at.Seq - 1
			}
			sim.Forward(passed, e.Encoded())
		}
		check := func(p pointer) {
			e, err := map[journal.Side]*journaltest.Log{journal.Own: sim.Journal, journal.Upstream: sim.Upstream}[p.side].Get(t.Context(), p.at.Seq)
			pack, _ := record.DecodePack(e.Data)
			if r, ok := pack.Records.At(p.at.Offset); !ok || record.NewDecoder(r.Body()).Text() != p.name {
				t.Fatalf("the body of %+v is gone: %v", p, err)
			}
		}
		for step := range 600 {
			switch n := sim.Rand.IntN(100); {
			case n < 8:
				var e record.Encoder
				for i := range 1 + sim.Rand.IntN(4) {
					name, start := fmt.Sprint(step, "/", i), e.Begin(record.KindMessage)
					e.Text(name)
					e.Text(strings.Repeat("x", 2000))
					unsent = append(unsent, pointer{name, journal.Upstream, record.Location{Seq: sim.Upstream.Len() + 1, Offset: start, Size: e.End(start)}})
				}
				sim.AcceptUpstream(e.Encoded())
			case n < 15:
				forward(sim.Rand.IntN(len(unsent) + 1))
			case n < 18:
				sim.Crash()
				for p := range maps.Values(stage().bodies) {
					check(p)
				}
			default:
				sim.Step()
			}
			for _, p := range unsent {
				check(p)
			}
		}
		forward(len(unsent))
		sim.Settle()
		sim.Crash()
		for _, name := range live {
			check(stage().bodies[name])
		}
		if len(stage().bodies) != len(live) {
			t.Errorf("the stage holds %d bodies, want %d", len(stage().bodies), len(live))
		}
		// An entry's size is an estimate, so allow for the largest beside the garbage that is no reason to clean.
		if x, _ := sim.Upstream.Extent(t.Context()); x.Bytes > 3*stage().j.Upstream.Live()+10_000 {
			t.Errorf("the upstream log holds %d bytes, of which %d are live", x.Bytes, stage().j.Upstream.Live())
		}
	})
}

func TestRestoreIsGivenTheStoresTimeAndEndsWithTheClaim(t *testing.T) {
	sim, stage := simulateIndex(t, 1)
	sim.Journal.Rand, sim.Shard.GarbageAllowance = nil, 1<<20
	var e record.Encoder
	pointer{"a", journal.Upstream, record.Location{Seq: sim.AcceptUpstream(names("a")), Size: 8}}.encode(&e)
	sim.Forward(1, e.Encoded())
	sim.Settle()
	written := sim.Now
	sim.Now, sim.Skew = sim.Now.Add(time.Hour), 59*time.Minute
	sim.Crash()
	if got := stage().stored; !got[0].Equal(written) || got[len(got)-1].Sub(written) != time.Minute {
		t.Errorf("restored commits of %v, having written at %v", got, written)
	}
}
