// Package record is how Sluice stores things: packs, the records in them, and the layouts of the records that
// pass between services. It does no I/O.
package record

import (
	"encoding/binary"
	"fmt"
	"iter"
)

// FormatVersion is the version in which this program writes packs and config entries, and the newest that it reads.
// A field that older readers may pass over needs no new version: see [Codec].
const FormatVersion = 2

// Sizes of packs, in bytes.
const (
	// PackTarget is where a journal starts another commit.
	PackTarget = 256 << 10
	// MaxRecords bounds a pack's records. With its head, that fits NATS's default 1 MiB message.
	MaxRecords = 900 << 10
	// RecordOverhead is what a record takes beyond its body.
	RecordOverhead = 6
)

// Kind says what a record holds. Kinds from KindPrivate up belong to the one service whose journal holds them.
type Kind uint8

// The kinds that pass between services. A kind says a layout, so that a record can be copied as it is into a
// pack of any later version. 1 and 4 are format 1's message and bundle.
const (
	KindControl    Kind = 2 // a [Control]
	KindMarker     Kind = 3 // empty; a reader that has reached it has seen all that was accepted before
	KindCommand    Kind = 5 // a ticket command
	KindMessage    Kind = 6 // a message with its payload
	KindBundle     Kind = 7 // a [Bundle]
	KindTopicEvent Kind = 8 // a [TopicEvent]

	KindPrivate Kind = 32
)

// Pack is one stream message: a run of msgpack values.
//
//	+---------+--------+--------+------+--------+--------+-
//	| version | writer | number | head | record | record | ...
//	|  uint   |  str   |  uint  | bin  | ext32  | ext32  |
//	+---------+--------+--------+------+--------+--------+-
//
// A record's extension type is its [Kind], and its body is a run of msgpack values in turn.
type Pack struct {
	// Writer is unique to whoever published the pack.
	Writer string
	// Number is the writer's number for the first record; the rest follow on. It is 0 in a journal.
	Number uint64
	// Head is set in a journal, where it says how far the input had been read.
	Head    []byte
	Records Records
}

// VersionError reports a pack that a newer Sluice wrote.
type VersionError struct{ Version uint64 }

func (e *VersionError) Error() string {
	return fmt.Sprintf("stored in format version %d, but this Sluice reads up to %d: upgrade it", e.Version, FormatVersion)
}

// Encode returns the pack's bytes, in storage of their own.
func (p Pack) Encode() []byte {
	var e Encoder
	e.Reset(make([]byte, 0, 24+len(p.Writer)+len(p.Head)+len(p.Records)))
	p.EncodeTo(&e)
	return e.Encoded()
}

// EncodeTo writes the pack to an empty encoder, to which more records may then be appended.
func (p Pack) EncodeTo(e *Encoder) {
	e.Uint(FormatVersion)
	e.Text(p.Writer)
	e.Uint(p.Number)
	e.Bytes(p.Head)
	e.Raw(p.Records)
}

// DecodePack reads a pack, and checks the framing of its records. The result is made of slices of data.
// An error is a [*VersionError], or wraps [ErrCorrupt].
func DecodePack(data []byte) (Pack, error) {
	d := NewDecoder(data)
	version := d.Uint()
	p := Pack{Writer: d.Text(), Number: d.Uint(), Head: d.Bytes()}
	// Every version starts with these four values. Without that check, stray text would pass for
	// a newer format, since its first letter is a small msgpack number.
	if d.Err() != nil {
		return Pack{}, d.Err()
	}
	if version > FormatVersion {
		return Pack{}, &VersionError{Version: version}
	}
	if version == 0 {
		return Pack{}, fmt.Errorf("%w: version 0", ErrCorrupt)
	}
	p.Records = d.Rest()
	for offset := 0; offset < len(p.Records); {
		r, ok := p.Records.At(offset)
		if !ok {
			return Pack{}, fmt.Errorf("%w: no whole record at offset %d of %d", ErrCorrupt, offset, len(p.Records))
		}
		offset += len(r)
	}
	return p, nil
}

// Records is a run of encoded records.
type Records []byte

// Record is one encoded record, framing included.
type Record []byte

// At returns the record that starts at offset, if a whole one does.
func (rs Records) At(offset int) (Record, bool) {
	if offset < 0 || len(rs)-offset < RecordOverhead || rs[offset] != codeExt32 {
		return nil, false
	}
	size := uint64(binary.BigEndian.Uint32(rs[offset+1:])) + RecordOverhead
	if size > uint64(len(rs)-offset) {
		return nil, false
	}
	end := offset + int(size)
	return Record(rs[offset:end:end]), true
}

// From yields each record from offset on, with its own offset.
func (rs Records) From(offset int) iter.Seq2[int, Record] {
	return func(yield func(int, Record) bool) {
		for {
			r, ok := rs.At(offset)
			if !ok || !yield(offset, r) {
				return
			}
			offset += len(r)
		}
	}
}

// Count is the number of records.
func (rs Records) Count() int {
	n := 0
	for range rs.From(0) {
		n++
	}
	return n
}

// Kind says what the record holds.
func (r Record) Kind() Kind { return Kind(r[RecordOverhead-1]) }

// Body is the record without its framing: what a [Decoder] reads.
func (r Record) Body() []byte { return r[RecordOverhead:] }

// Marker returns a record of [KindMarker].
func Marker() Records {
	var e Encoder
	e.End(e.Begin(KindMarker))
	return e.Encoded()
}
