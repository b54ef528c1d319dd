package bundler

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/journal"
	"github.com/sluice/sluice/internal/record"
)

// position is where a record lies in the main log, and for an event which of its copies is meant.
type position struct {
	seq          uint64
	offset, copy int
}

func positionOf(c journal.Cursor) position { return position{seq: c.Seq, offset: c.Offset} }

func (p position) before(q position) bool {
	return p.seq < q.seq || p.seq == q.seq && p.offset < q.offset
}

func (p position) encode(e *record.Encoder) {
	e.Uint(p.seq)
	e.Uint(uint64(p.offset))
}

func decodePosition(d *record.Decoder) position {
	return position{seq: d.Uint(), offset: int(d.Uint())}
}

// encodeState writes what a commit says beside its cursor, which is nothing if no bundle is open:
//
//	how far main was read | count | where an open bundle begins... | the copy with which it begins, if that is ever not 0...
//
// That is enough, because an open bundle has every message for its destination from there on, and
// every other record that was read is in this commit or an earlier one.
func encodeState(e *record.Encoder, read journal.Cursor, open []position) []byte {
	e.Reset(e.Encoded())
	if len(open) > 0 {
		positionOf(read).encode(e)
		e.Count(len(open))
		for _, origin := range open {
			origin.encode(e)
		}
	}
	if slices.ContainsFunc(open, func(p position) bool { return p.copy != 0 }) {
		for _, origin := range open {
			e.Uint(uint64(origin.copy))
		}
	}
	return e.Encoded()
}

// replay picks, out of what the last owner had read past its cursor, the messages that it left in
// open bundles. The zero value has nothing to replay.
type replay struct {
	end      position
	begins   []position // not reached yet, in order
	reopened map[destination]bool
}

func decodeState(state []byte) (replay, error) {
	if len(state) == 0 {
		return replay{}, nil
	}
	d := record.NewDecoder(state)
	r := replay{end: decodePosition(d), reopened: map[destination]bool{}}
	for n := d.Count(); n > 0 && d.Err() == nil; n-- {
		r.begins = append(r.begins, decodePosition(d))
	}
	for i := 0; i < len(r.begins) && len(d.Rest()) > 0; i++ {
		r.begins[i].copy = int(d.Uint())
	}
	if d.Err() != nil {
		return replay{}, fmt.Errorf("the last commit's list of open bundles: %w", d.Err())
	}
	return r, nil
}

// covers reports whether the last owner had read the record at c.
func (r *replay) covers(c journal.Cursor) bool { return positionOf(c).before(r.end) }

// committed reports whether the last owner had passed on a message, or that copy of an event. It must see them all, in order.
func (r *replay) committed(to destination, origin journal.Cursor, nth int) bool {
	if !r.covers(origin) {
		return false
	}
	if len(r.begins) > 0 && r.begins[0] == (position{origin.Seq, origin.Offset, nth}) {
		r.begins, r.reopened[to] = r.begins[1:], true
	}
	return !r.reopened[to]
}
