package history

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/record"
	"github.com/sluice/sluice/pkg/delayq"
)

const (
	// searchBudget bounds the bytes that one search reads, where each pack counts as minFetchCost at least.
	searchBudget = 48 << 20
	minFetchCost = 16 << 10
)

// scan goes backwards through the packs that may have all of its keys.
type scan struct {
	log      *Log
	contents *contents
	keys     []key
	// It covers the places from from up to before, as far back as since. before falls as it goes, to 0 once nothing is left.
	from, before Place
	since        delayq.Instant
	// reached is a time that nothing which is left comes after.
	reached delayq.Instant
	spent   int64
}

// run hands over records, the newest first, until visit returns false, the budget is spent, or none is left.
func (s *scan) run(ctx context.Context, visit func(Place, record.Record) bool) error {
	c := s.contents
	s.from = max(s.from, placeOf(c.first.seq, 0))
	segments := slices.DeleteFunc(append(slices.Clone(c.closed), c.open), func(g segment) bool {
		return placeOf(g.first, 0) >= s.before || placeOf(g.end, 0) <= s.from || g.to < s.since
	})
	slices.Reverse(segments)
	for _, g := range segments {
		more, err := s.readSegment(ctx, g, visit)
		if err != nil || !more && s.before > s.from {
			return err
		}
		if !more {
			break
		}
	}
	s.before = 0
	return nil
}

// readSegment reports whether the scan goes on. It reads one pack at a time: NATS loads a whole block of 8 MB for each,
// so several at once are no quicker, and slow down sending.
func (s *scan) readSegment(ctx context.Context, g segment, visit func(Place, record.Record) bool) (more bool, _ error) {
	found, err := s.candidates(ctx, g)
	if err != nil {
		return false, err
	}
	s.reached, s.spent = g.to, s.spent+found.cost
	for _, seq := range found.packs {
		p, err := s.log.fetch(ctx, seq)
		if err != nil || !s.readPack(seq, p, visit) {
			return false, err
		}
	}
	s.before = min(s.before, placeOf(g.first, 0))
	return s.spent < searchBudget, nil
}

func (s *scan) readPack(seq uint64, p pack, visit func(Place, record.Record) bool) (more bool) {
	if p.seq != 0 && p.to < s.since {
		s.before = 0
		return false
	}
	var offsets []int
	for offset := range p.records.From(0) {
		if place := placeOf(seq, offset); place >= s.from && place < s.before {
			offsets = append(offsets, offset)
		}
	}
	for _, offset := range slices.Backward(offsets) {
		rec, _ := p.records.At(offset)
		s.before = placeOf(seq, offset)
		if !visit(s.before, rec) {
			return false
		}
	}
	s.before, s.spent = min(s.before, placeOf(seq, 0)), s.spent+max(p.size, minFetchCost)
	return s.spent < searchBudget
}

// candidates are the packs of one segment that are worth reading, the newest first, and what it cost to find that out.
type candidates struct {
	packs []uint64
	cost  int64
}

// candidates may run on any goroutine, while the scan stands still.
func (s *scan) candidates(ctx context.Context, g segment) (found candidates, err error) {
	var offsets []uint16
	narrowed := false
	for _, k := range s.keys {
		postings := s.contents.index[k.page()]
		if g != s.contents.open {
			p, err := s.log.fetch(ctx, g.end+uint64(k.page()))
			if err != nil {
				return found, err
			}
			rec, ok := p.records.At(0)
			found.cost += max(p.size, minFetchCost)
			if !ok || p.page != k.page()+1 {
				continue // with its page lost, any pack may have the key
			}
			postings = rec.Body()
		}
		if have := postings.find(k); narrowed {
			offsets = slices.DeleteFunc(offsets, func(offset uint16) bool { _, ok := slices.BinarySearch(have, offset); return !ok })
		} else {
			offsets, narrowed = have, true
		}
		if len(offsets) <= 1 { // another page would cost as much as the pack
			break
		}
	}
	add := func(seq uint64) {
		if seq >= s.from.seq() && placeOf(seq, 0) < s.before {
			found.packs = append(found.packs, seq)
		}
	}
	for _, offset := range slices.Backward(offsets) {
		add(g.first + uint64(offset))
	}
	for seq := g.end - 1; !narrowed && seq >= g.first; seq-- {
		add(seq)
	}
	return found, nil
}
