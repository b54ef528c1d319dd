package record

import (
	"encoding/binary"
	"time"

	"github.com/tinylib/msgp/msgp"
)

// These are the first bytes of the msgpack values that this package looks at, or writes, itself.
const (
	codeBin32  = 0xc6
	codeExt32  = 0xc9
	codeUint64 = 0xcf
)

// Encoder appends msgpack values to a buffer. The zero value is ready.
type Encoder struct{ buf []byte }

// Reset empties the encoder, and has it write into buf's storage.
func (e *Encoder) Reset(buf []byte) { e.buf = buf[:0] }

// Encoded returns what has been written. It is valid until Reset hands the same storage back.
func (e *Encoder) Encoded() []byte { return e.buf }

// Len is the number of bytes written.
func (e *Encoder) Len() int { return len(e.buf) }

// Uint writes an unsigned number.
func (e *Encoder) Uint(v uint64) { e.buf = msgp.AppendUint64(e.buf, v) }

// Int writes a signed number.
func (e *Encoder) Int(v int64) {
	if v >= 0 {
		e.Uint(uint64(v)) // which may be shorter
	} else {
		e.buf = msgp.AppendInt64(e.buf, v)
	}
}

// Count writes the length of a list, to be read by [Decoder.Count].
func (e *Encoder) Count(n int) { e.Uint(uint64(n)) }

// Bool writes a truth value.
func (e *Encoder) Bool(v bool) { e.buf = msgp.AppendBool(e.buf, v) }

// Text writes a string.
func (e *Encoder) Text(s string) { e.buf = msgp.AppendString(e.buf, s) }

// Bytes writes opaque bytes.
func (e *Encoder) Bytes(b []byte) {
	e.buf = msgp.AppendBytesHeader(e.buf, uint32(len(b)))
	e.Raw(b)
}

// beginBytes starts opaque bytes whose length is not known yet, and returns the offset to pass to endBytes.
func (e *Encoder) beginBytes() int {
	e.buf = append(e.buf, codeBin32, 0, 0, 0, 0)
	return e.Len()
}

// endBytes finishes the bytes that began at start, and returns their length.
func (e *Encoder) endBytes(start int) int {
	binary.BigEndian.PutUint32(e.buf[start-4:], uint32(e.Len()-start))
	return e.Len() - start
}

// Time writes Unix nanoseconds, with 0 for the zero time.
func (e *Encoder) Time(t time.Time) { e.Int(Nanos(t)) }

// Raw copies bytes that are already encoded, such as a whole [Record].
func (e *Encoder) Raw(b []byte) {
	// append grows a large buffer by only a quarter, which would copy each payload four more times.
	if buf := e.buf; len(b) > cap(buf)-len(buf) {
		e.buf = append(make([]byte, 0, 2*len(buf)+len(b)), buf...)
	}
	e.buf = append(e.buf, b...)
}

// Begin starts a record, and returns the offset to pass to End once its fields are written.
func (e *Encoder) Begin(kind Kind) int {
	start := e.Len()
	e.buf = append(e.buf, codeExt32, 0, 0, 0, 0, byte(kind))
	return start
}

// End finishes the record that began at start, and returns its whole size.
func (e *Encoder) End(start int) int {
	size := e.Len() - start
	binary.BigEndian.PutUint32(e.buf[start+1:], uint32(size-RecordOverhead))
	return size
}

// Nanos is t as Unix nanoseconds, with 0 for the zero time.
func Nanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

// FromNanos is the inverse of [Nanos], in UTC.
func FromNanos(n int64) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.Unix(0, n).UTC()
}
