package journal

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/record"
)

// head is what every commit carries beside its records, so that the last one alone says where to resume.
//
//	seq | offset | count | (writer | next)... | input cut | journal cut | state | optional fields
type head struct {
	cursor Cursor
	cuts   Cuts
	state  []byte
	// upstream is the first entry of the upstream log that the stage has not been told all of; 0 until it is told anything.
	upstream uint64
	// passed is, for a stateless stage, the size of the input entries that this commit is the first to pass.
	passed int64
}

// Cuts gives, for each log, the first entry that is still needed. 0 cuts nothing.
type Cuts struct{ Input, Journal, Upstream uint64 }

func firstHead() head { return head{cursor: Cursor{Seq: 1}, cuts: Cuts{Input: 1, Journal: 1}} }

func (h head) encode(e *record.Encoder) []byte {
	e.Reset(e.Encoded())
	e.Uint(h.cursor.Seq)
	e.Uint(uint64(h.cursor.Offset))
	e.Count(len(h.cursor.writers))
	for _, w := range h.cursor.writers {
		e.Text(w.name)
		e.Uint(w.next)
	}
	e.Uint(h.cuts.Input)
	e.Uint(h.cuts.Journal)
	e.Bytes(h.state)
	h.optionalFields(record.Writing(e))
	return e.Encoded()
}

func (h *head) optionalFields(c record.Codec) {
	record.OptionalNumber(c, 1, &h.cuts.Upstream)
	record.OptionalNumber(c, 2, &h.upstream)
	record.OptionalNumber(c, 3, &h.passed)
}

func decodeHead(data []byte) (head, error) {
	d := record.NewDecoder(data)
	h := head{cursor: Cursor{Seq: d.Uint(), Offset: int(d.Uint())}}
	for n := d.Count(); n > 0 && d.Err() == nil; n-- {
		h.cursor.writers = append(h.cursor.writers, writer{strings.Clone(d.Text()), d.Uint()})
	}
	h.cuts = Cuts{Input: d.Uint(), Journal: d.Uint()}
	h.state = bytes.Clone(d.Bytes())
	h.optionalFields(record.Reading(d))
	if h.cuts.Upstream > h.upstream || h.passed < 0 || h.cuts.Input == 0 || h.cuts.Journal == 0 || h.cuts.Input > h.cursor.Seq || h.cursor.Offset < 0 {
		d.Fail(fmt.Errorf("cuts %v with the cursor at %d", h.cuts, h.cursor.Seq))
	}
	return h, d.Err()
}

// decodeCommit reads an entry of a journal.
func decodeCommit(e Entry) (head, record.Records, error) {
	p, err := record.DecodePack(e.Data)
	var h head
	if err == nil {
		h, err = decodeHead(p.Head)
	}
	if err != nil {
		return head{}, nil, fmt.Errorf("commit %d: %w", e.Seq, err)
	}
	return h, p.Records, nil
}

// Progress is how far a stage had come at one of its commits: the first entry that it had not taken all of.
type Progress struct {
	Input uint64
	// Upstream is 0 for a stage that has none, or has been told nothing of it yet.
	Upstream uint64
}

// ProgressOf reads an entry of a journal.
func ProgressOf(commit Entry) (Progress, error) {
	h, _, err := decodeCommit(commit)
	return Progress{Input: h.cursor.Seq, Upstream: h.upstream}, err
}
